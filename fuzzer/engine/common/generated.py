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
    """Compiles a kernel afresh and runs it on each set of inputs, up to the first that fails gravely.

    With `later_passes`, a kernel that passes goes through those too, and each set then runs at the last stage.
    """

    kernel: Kernel
    evaluations: list[Evaluation]
    later_passes: bool = False
    name_pass: bool = False  # Of a failure at the last stage.
    must_show: bool = False  # A failure of the front end's output counts only if the last stage fails alike.
    compile_seconds: float | None = None  # In place of the supervisor's own limit.
