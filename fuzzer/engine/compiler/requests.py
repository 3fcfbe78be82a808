"""What a hunt asks of a worker."""

from dataclasses import dataclass

from fuzzer.engine.messages import Outcome, Request
from fuzzer.programs.drawing import Drawn
from fuzzer.programs.evaluation import Evaluation
from fuzzer.programs.traits import Traits
from fuzzer.programs.tree import Program


@dataclass(frozen=True)
class Draw(Request[Drawn]):
    seed: int
    is_ascend: bool
    avoided: list[Traits]


@dataclass(frozen=True)
class Try(Request[list[Outcome]]):
    """Compiles a program afresh and runs it on each set of inputs, up to the first that fails gravely."""

    program: Program
    evaluations: list[Evaluation]
    later_passes: bool = False
    compile_seconds: float | None = None  # In place of the supervisor's own limit.
