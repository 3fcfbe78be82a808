"""What a compiler run asks of a worker."""

from dataclasses import dataclass

from fuzzer.engine.common.messages import Outcome, Request
from fuzzer.generator.drawing import Drawn
from fuzzer.generator.evaluation import Evaluation
from fuzzer.generator.traits import Traits
from fuzzer.generator.tree import Kernel


@dataclass(frozen=True)
class Draw(Request[Drawn]):
    seed: int
    is_ascend: bool
    avoided: list[Traits]


@dataclass(frozen=True)
class Try(Request[list[Outcome]]):
    """Compiles a kernel afresh and runs it on each set of inputs, up to the first that fails gravely."""

    kernel: Kernel
    evaluations: list[Evaluation]
    later_passes: bool = False
    compile_seconds: float | None = None  # In place of the supervisor's own limit.
