"""A kernel with one set of inputs as an ordinary target file, which does not need the generator."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.dtypes import Array, is_float
from fuzzer.generator.evaluation import Evaluation, is_approximate
from fuzzer.generator.rendering import KERNEL, kernel_source
from fuzzer.generator.slicing import bases, definitions, outputs
from fuzzer.generator.tree import ACCESSES, Kernel, Loop, statements
from fuzzer.generator.vetting import IMPORTS, TARGET

# Well above any device's error in the approximate functions, on the arguments that the evaluator allows them.
_APPROXIMATELY = 2.0**-10
_WIDTH = 112


def target_source(kernel: Kernel, evaluation: Evaluation, with_values: bool = True) -> str:
    """Without values, it only declares what a caller with values of its own needs."""

    def tensor(values: Array) -> str:
        return _tensor(values if with_values else values[:0])

    arguments, expected = evaluation.arguments, evaluation.expected
    names, tolerance = ", ".join(arguments), _APPROXIMATELY * is_approximate(kernel)
    specs = [
        f"{name}=Derived(lambda: {tensor(value)})," if isinstance(value, np.ndarray) else f"{name}=Choice({value!r}),"
        for name, value in arguments.items()
    ]
    results = "\n".join(f"{name}.copy_({tensor(values)})" for name, values in expected.items())
    return f"""\
{IMPORTS}

{kernel_source(kernel)}


def reference({", ".join(expected)}):
{textwrap.indent(results, "    ")}


@target(
    reference=reference,
    inputs=dict(
{textwrap.indent(chr(10).join(specs), "        ")}
    ),
    writes={tuple(expected)!r},
    tolerance=dict(rtol={tolerance}, atol={tolerance}),
)
def {TARGET}({names}):
    {KERNEL}[{kernel.grid}]({names}{", num_warps=1" * _needs_order(kernel)})
"""


def _needs_order(kernel: Kernel) -> bool:
    """Ascend takes a program's accesses in order. A GPU does so only within a warp."""
    defined, written = definitions(kernel), outputs(kernel)
    uses = [name for node in kernel.nodes() if node.op in ACCESSES for name in bases(node.args[0], defined)]
    has_loop = any(isinstance(each, Loop) for each in statements(kernel.body))
    return has_loop or any(uses.count(name) > 1 for name in written)


def case_of(arguments: Mapping[str, Any]) -> Case:
    tensors = {name: TensorData.dense(each) for name, each in arguments.items() if isinstance(each, np.ndarray)}
    return Case({**arguments, **tensors}, derived=frozenset(tensors))


def _tensor(values: Array) -> str:
    with np.errstate(invalid="ignore"):
        numbers = ", ".join(map(repr, (values.astype(np.float64) if is_float(values.dtype) else values).tolist()))
    if len(numbers) > _WIDTH // 2:
        numbers = f"\n{textwrap.indent(textwrap.fill(numbers, _WIDTH - 12), '    ')}\n"
    return f"torch.tensor([{numbers}], dtype=torch.{values.dtype.name})"
