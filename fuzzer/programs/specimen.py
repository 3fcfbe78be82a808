"""A program with one set of inputs."""

import itertools
from dataclasses import dataclass, replace

from fuzzer.programs.evaluation import Inputs
from fuzzer.programs.tree import (
    Body,
    Expr,
    Program,
    Statement,
    rewritten,
    substituted,
)


@dataclass(frozen=True)
class Specimen:
    program: Program
    inputs: Inputs
    slack: int = 0

    def is_same(self, other: "Specimen") -> bool:
        """Plainly so, as after an edit that found nothing to change."""
        same_inputs = all(self.inputs.get(name) is values for name, values in other.inputs.items())
        return same_inputs and (self.program, self.slack) == (other.program, other.slack)

    def with_body(self, body: Body, **inputs: object) -> "Specimen":
        return replace(self, program=replace(self.program, body=body), inputs={**self.inputs, **inputs})

    def with_statement(self, old: Statement, *new: Statement, **inputs: object) -> "Specimen":
        """`old` may be among the new."""
        pending = [old]
        body = rewritten(self.program.body, lambda each: new if each in pending and pending.pop() else (each,))
        return self.with_body(body, **inputs)

    def with_expression(self, old: Expr, new: Expr, **inputs: object) -> "Specimen":
        """Wherever it stands."""
        return self.with_body(substituted(self.program.body, {old: new}.get), **inputs)

    def fresh(self, stem: str) -> str:
        return next(
            name for count in itertools.count(len(self.inputs)) if (name := f"{stem}_{count}") not in self.inputs
        )
