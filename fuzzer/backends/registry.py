"""Each back end and each stage, described once. Other code asks for their properties, and never compares a name."""

from typing import NamedTuple

from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, Stage

AUTO = "auto"


class StageSpec(NamedTuple):
    stage: Stage
    executor: str  # The back end that runs a kernel as it is at this stage.
    blame: Blame  # If this is the first stage at which a case fails.
    place: str  # For messages.
    # A pass here clears the stage only if these parts have the versions that they had where the case failed.
    toolchain: tuple[str, ...] = ()
    is_sampled: bool = False  # Its executor runs a case here only when asked, with an `interface.LastStage`.


class BackendSpec(NamedTuple):
    stages: tuple[StageSpec, ...]  # Those that blame walks, in order. The last is its own.
    card: str = ""  # What it needs, for messages.
    visible_cards: str = ""  # The environment variable that lists them.
    ray_resource: str = "CPU"
    is_ascend: bool = True  # Otherwise it compiles with upstream Triton.

    @property
    def name(self) -> str:
        return self.stages[-1].executor

    @property
    def last_stage(self) -> StageSpec | None:
        """The compiler's last stage, if some back end can run it."""
        return next((each for each in self.stages if each.is_sampled), None)

    @property
    def samples_last_stage(self) -> bool:
        """Whether its search runs at an earlier stage, whose failures the last one may mask."""
        return self.stages[-1].is_sampled

    @property
    def compilers(self) -> list[str]:
        """The back ends that run a part of its compiler, so that their compiler bugs are its own too."""
        return [each.executor for each in self.stages if each.blame is Blame.COMPILER]


_TRITON_IR = StageSpec(Stage.TRITON_IR, "interpreter", Blame.KERNEL, "in Triton IR")
_FRONT_END = StageSpec(Stage.FRONT_END, "emulator", Blame.COMPILER, "in the front end's output", ("triton-ascend",))
_LAST_STAGE = StageSpec(
    Stage.LATER_PASSES, "emulator", Blame.COMPILER, "at the compiler's last stage", ("triton-ascend",), is_sampled=True
)
_ASCEND_CARD = StageSpec(Stage.CARD, "npu", Blame.DEVICE, "on the card")
_GPU = StageSpec(Stage.CARD, "cuda", Blame.UNKNOWN, "on the GPU, where nothing tells the compiler from the device")

NPU = BackendSpec(
    (_TRITON_IR, _FRONT_END, _LAST_STAGE, _ASCEND_CARD), "an Ascend card", "ASCEND_RT_VISIBLE_DEVICES", "NPU"
)
EMULATOR = BackendSpec((_TRITON_IR, _FRONT_END, _LAST_STAGE))
CUDA = BackendSpec((_TRITON_IR, _GPU), "an NVIDIA GPU", "CUDA_VISIBLE_DEVICES", "GPU", is_ascend=False)
INTERPRETER = BackendSpec((_TRITON_IR,))
BACKENDS = {each.name: each for each in (NPU, EMULATOR, CUDA, INTERPRETER)}


def find(name: str) -> BackendSpec:
    if name not in BACKENDS:
        raise BackendUnavailable(f"there is no back end {name!r}: choose from {', '.join([AUTO, *BACKENDS])}")
    return BACKENDS[name]


def require_known(name: str) -> None:
    if name != AUTO:
        find(name)
