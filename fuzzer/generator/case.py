"""A kernel with one set of inputs."""

import itertools
from dataclasses import dataclass, replace

from fuzzer.generator.evaluation import Inputs
from fuzzer.generator.tree import Body, Expr, Kernel, Statement, rewritten, substituted


@dataclass(frozen=True)
class KernelCase:
    kernel: Kernel
    inputs: Inputs
    slack: int = 0

    def is_same(self, other: "KernelCase") -> bool:
        """Plainly so, as after an edit that found nothing to change."""
        same_inputs = all(self.inputs.get(name) is values for name, values in other.inputs.items())
        return same_inputs and (self.kernel, self.slack) == (other.kernel, other.slack)

    def with_inputs(self, changes: Inputs) -> "KernelCase":
        return replace(self, inputs={**self.inputs, **changes})

    def with_body(self, body: Body, **inputs: object) -> "KernelCase":
        return replace(self, kernel=replace(self.kernel, body=body), inputs={**self.inputs, **inputs})

    def with_statement(self, old: Statement, *new: Statement, **inputs: object) -> "KernelCase":
        """`old` may be among the new."""
        pending = [old]
        body = rewritten(self.kernel.body, lambda each: new if each in pending and pending.pop() else (each,))
        return self.with_body(body, **inputs)

    def with_expression(self, old: Expr, new: Expr, **inputs: object) -> "KernelCase":
        """Wherever it stands."""
        return self.with_body(substituted(self.kernel.body, {old: new}.get), **inputs)

    def fresh(self, stem: str) -> str:
        names = (f"{stem}_{count}" for count in itertools.count(len(self.inputs)))
        return next(name for name in names if name not in self.inputs)
