"""What the engine asks of a back end, and what it gets back. Nothing here imports torch."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fuzzer.backends import registry, releases, socs
from fuzzer.dtypes import Array
from fuzzer.faults import Fault, Kind, Stage

# Names a file to which the emulator adds the name of each kernel that it runs, in whichever process.
LAUNCH_LOG_VARIABLE = "NPUFUZZ_LAUNCH_LOG"
_DRAWS = re.compile(r"\brand(?:n|int)?(?:4x)?\(|philox")


@lru_cache(maxsize=256)
def _draws_numbers(source: str) -> bool:
    return bool(_DRAWS.search(source))


def _ignore(has_begun: bool) -> None:
    """Not a lambda, so that settings can be sent to a worker."""


@dataclass(frozen=True)
class Settings:
    """How a worker sets its back end up."""

    name: str
    soc: str = socs.DEFAULT  # The chip that the emulator and the interpreter stand for.
    device: int = 0
    cann: str = field(default_factory=releases.default)  # The release whose later passes the emulator runs.
    all_blocks: str = ""  # For TRITON_ALL_BLOCKS_PARALLEL, if that is not set: a replay takes its finding's.
    upstream: bool = False  # For the interpreter: take the IR from upstream Triton, even if the vendor's is there.
    as_gpu: bool = False  # Or from the environment's own upstream Triton, for a card that is called "cuda".
    cold: bool = False  # Whether each start of the worker gets a new, empty compile cache.
    temporary_cache: bool = False  # Whether the workers of one machine share a cache that ends with the command.
    cache: Path | None = None  # In place of the user's. The supervisor sets it for those two.
    launcher_seconds: float = 0  # After which the supervisor stops a launcher. 0 where there is no supervisor.
    # Called with True when a compile starts and False when it ends, so that compiling is not taken for a hang.
    on_compile: Callable[[bool], None] = field(default=_ignore, compare=False)
    # The same for work that has a limit of its own, such as running the last stage.
    on_wait: Callable[[bool], None] = field(default=_ignore, compare=False)

    @property
    def spec(self) -> registry.BackendSpec:
        return registry.find(self.name)


@dataclass(frozen=True)
class LastStage:
    """Asks the emulator to run what the later passes make of each kernel, in place of the front end's output."""

    cann: str = ""  # In place of the worker's own release.
    most_steps: int = 400_000  # For the whole call. A step is about 10 microseconds.
    fill: int = 0x7F  # Of on-chip memory. Unlike poison it stays the same in a case's reruns: no launcher could set it.
    guesses: Mapping[str, int] = field(default_factory=dict)  # The answers to the executor's open questions.
    # A variant and an index into its `passes`. It runs as it is after that pass, and the others as in the front end.
    only: tuple[int, int] | None = None
    watched: Stage | None = None  # Runs every kernel as that stage leaves it, and fills `Execution.values`.


# A test suite's launches are larger than a fuzzer's, and each has a budget of its own.
FOR_TESTS = LastStage(most_steps=3_000_000)


class GuiltyPass(NamedTuple):
    name: str
    texts: dict[str, str]  # Artifacts: the IR before it and after it, and the lines that it changed.


class Variant(Protocol):
    """What the later passes make of one compiled kernel."""

    def last_stage(self) -> str: ...

    def passes(self) -> list[str]:
        """The names of those that change it, in order."""

    def describe_pass(self, index: int) -> GuiltyPass: ...

    def refusing_pass(self) -> GuiltyPass | None: ...


class Check(Future[Fault | None]):
    """Why the later passes refuse a kernel, or None. It may still be running in the background."""

    advice = ""  # Once it is done.


@dataclass(frozen=True)
class Call:
    """One run of a launcher."""

    # Takes all of `inputs`, with the tensors on the back end's device.
    launcher: Callable[[dict[str, Any]], object]
    # TensorData, Alias (after its base) and plain values, by name.
    inputs: Mapping[str, object]
    # The tensors that the launcher may change. An alias and its base are both here or both not.
    writable: frozenset[str] = frozenset()
    # Every byte of fresh allocations, guard bands, gaps and on-chip scratch: one of poison.POISONS.
    poison: int = 0xFF
    # Autotuners forget their choices before every call, so a case never depends on the ones before it. Their trials
    # really run, and this number's digits pick the winners: each tuner takes one, in the base of its number of configs.
    tuner_pick: int = 0
    # An `Execution.winners`, to make this a later call, in which the tuners have chosen and run no trials.
    winners: Mapping[object, object] = field(default_factory=dict)
    last_stage: LastStage | None = None
    most_bytes: float = math.inf  # Of one tensor that the launcher allocates without a card.
    is_large: bool = False  # Then it runs within `cases.budget`, and work beyond that is left out.
    traced: int | None = None  # Without a card: has the kernels note their decisions, with so many operands kept.


# For launches that are made outside any case, as a test's or a script's are.
NO_CALL = Call(lambda inputs: None, {})


class Decision(NamedTuple):
    """An op whose result jumps, or ceases to be finite, at some value of its operand."""

    variant: int
    number: int
    jumps_at: str  # "zero", "whole", "half", or the narrower float type that it rounds to.


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, ...]
    constants: Mapping[str, object]  # The `constexpr` arguments.
    source: str  # Of the kernel's own function.
    module: str = ""  # That defines it.
    has_run: bool = True  # False if it raised, which a launcher may catch.
    floats: tuple[float, ...] = ()  # Among its arguments.
    extents: tuple[int, ...] = ()  # For a large call: the number of elements of each tensor among them.


@dataclass
class Execution:
    """What came of a call."""

    # False when the launcher raised or was stopped; a fault then says why, and `result` and `after` mean nothing.
    completed: bool = False
    # What the launcher returned, with every tensor on the CPU.
    result: object = None
    # The values of every tensor input afterwards, read-only ones too, aliases too.
    after: dict[str, Array] = field(default_factory=dict)
    # At most one per signature. `input-modified` and `uninitialized` are never here: the engine decides those.
    faults: list[Fault] = field(default_factory=list)
    # Leads for the engine, kept only if it confirms them. Kind `uninitialized`: a load of poison from memory that the
    # launcher allocated. Kind `input-modified`: a store that changed a read-only input, named in details["input"].
    leads: list[Fault] = field(default_factory=list)
    # Checks of the launched kernels that run in the background, finished or not.
    deferred: list[Check] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    # The picks below this number give each combination of the autotuners' configs its turn.
    tuner_configs: int = 1
    # What to add to the pick so that it names the winners, where a tuner passed over configs that were refused.
    pick_shift: int = 0
    winners: dict[Any, Any] = field(default_factory=dict)  # What the autotuners chose, in their own terms.
    # The behaviours reached (branches, loop counts, mask shapes, variants), as numbers that hold across processes.
    coverage: set[int] = field(default_factory=set)
    # The emulator's compiled kernels that were launched, by such a number, and those that ran at the last stage.
    variants: dict[int, Variant] = field(default_factory=dict)
    reached: set[int] = field(default_factory=set)
    uneven: set[int] = field(default_factory=set)  # Those whose cores loop over a grid that they cannot share evenly.
    steps: int = 0  # As in `LastStage`.
    guesses: dict[str, int] = field(default_factory=dict)  # The open questions met, with their numbers of answers.
    advice: set[str] = field(default_factory=set)
    out_of_reach: str = ""  # Why some of a large call's work was left out.
    sure_faults: int = 0  # Then only so many of the faults came before that, and the rest may be its effect.
    has_drawn: bool = False  # Without a card: whether a kernel drew random numbers.
    spent: int = 0  # Of a large call's budget for kernels.
    # For a traced call, by kernel and place in it: the operands, and on which sides of zero any of them fell.
    decisions: dict[Decision, Array] = field(default_factory=dict)
    sides: set[tuple[Decision, int]] = field(default_factory=set)
    values: dict[tuple[str, int], list[Array]] = field(default_factory=dict)  # What was computed, by file and line.
    # Returns the compiler's texts ("ttir", "ttadapter") for the launched kernels. Called only for a failure.
    artifacts: Callable[[], dict[str, str]] = dict

    @property
    def has_launched(self) -> bool:
        return any(launch.has_run for launch in self.launches)

    @property
    def draws_numbers(self) -> bool:
        return self.has_drawn or any(_draws_numbers(launch.source) for launch in self.launches)

    def leave_out(self, reason: str) -> None:
        if not self.out_of_reach:
            self.out_of_reach, self.sure_faults = reason, len(self.faults)

    def report(self, fault: Fault) -> None:
        """Adds it to the faults or to the leads, unless its like is there."""
        known = self.leads if fault.kind in (Kind.UNINITIALIZED, Kind.INPUT_MODIFIED) else self.faults
        if not any((each.kind, each.signature) == (fault.kind, fault.signature) for each in known):
            known.append(fault)


class Backend(Protocol):
    settings: Settings

    def environment(self) -> dict[str, str]:
        """The device under "device", and the version of each piece of the toolchain under its name."""

    def execute(self, call: Call) -> Execution:
        """Runs the launcher and waits for the device. Raises only `Unsupported`: all else is a fault."""

    def repeat_on_device(self, reference: Callable[[], object]) -> None:
        """If a reference asked for the device and got the host, runs it as a card would, to see what it launches."""


checks_are_eager = ContextVar("checks_are_eager", default=True)


@contextmanager
def only_when_awaited() -> Iterator[None]:
    """Launches within this block start no background check: one is made only if somebody asks for its result."""
    token = checks_are_eager.set(False)
    try:
        yield
    finally:
        checks_are_eager.reset(token)
