"""A differential fuzzer for Triton kernels on Huawei Ascend NPUs.

docs/commands.md lists the public interface: these names, the command, and what drafts import. All else is internal.
"""

from fuzzer.layout import Layout
from fuzzer.targets.declare import target
from fuzzer.targets.specs import Choice, Derived, Float, Int, Layouts, Tensor

__all__ = ["Choice", "Derived", "Float", "Int", "Layout", "Layouts", "Tensor", "target"]
