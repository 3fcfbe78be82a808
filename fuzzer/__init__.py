"""A differential fuzzer for Triton kernels on Huawei Ascend NPUs.

These names and the `npufuzz` command are the public interface. Everything in the subpackages is internal.
"""

from fuzzer.layout import Layout
from fuzzer.targets.declare import target
from fuzzer.targets.specs import Choice, Derived, Float, Int, Layouts, Tensor

__all__ = ["Choice", "Derived", "Float", "Int", "Layout", "Layouts", "Tensor", "target"]
