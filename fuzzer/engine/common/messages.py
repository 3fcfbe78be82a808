"""What the supervisor asks of a worker, and the answers. All of it is plain data."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from fuzzer.backends.interface import GuiltyPass, LastStage, Launch
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import Cell, Explanation, Picture
from fuzzer.dtypes import Array
from fuzzer.engine.common.effort import NO_EFFORT, Effort
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.faults import Fault, Kind

Answer = TypeVar("Answer")
VARIES = "varies"  # Among the details of a wrong result, if the launcher then gave another for the same case.
LATER = "later"  # Among the details of a shadowed fault, if it is only that a further output is wrong too.
PICK_SHIFT = "pick shift"  # Among a fault's details, as in `Execution`: another stage may refuse no config.
BY_GUESS = "by guess"  # Among the details of a fault at the last stage, if it takes an unlikely answer to get it.
FELL_BACK = "the launcher launched no Triton kernel, as when it falls back to torch"
NO_CREDIT = -math.inf  # Nothing at all is to run at the last stage.
SLOW_COMPILE = "a compile was slow, and was put off so that other targets could go first"
REFUSED_CALL = "the launcher refuses them on purpose"


class Request(Generic[Answer]):
    """Its type names that of its answer."""

    compile_seconds: float | None = None  # In place of the supervisor's own limit. So is the next.
    wait_seconds: float | None = None  # For the later passes and the last stage.

    @property
    def file(self) -> Path | None:
        """The one that a worker must have to answer."""
        return getattr(getattr(self, "target", self), "path", None)

    def with_file(self: Any, path: Path) -> Any:
        return (
            replace(self, target=self.target._replace(path=path))
            if hasattr(self, "target")
            else replace(self, path=path)
        )


@dataclass(frozen=True)
class GlobalState(Request[str]):
    """Imports the file, and answers with all that has been changed for the whole process, or "" if nothing has."""

    path: Path


class BecomeParent(Request[None]):
    """From now on the worker only forks others, which start with all that it has imported."""


class Address(NamedTuple):
    """Where a worker finds a target."""

    path: Path
    name: str


class Symptom(NamedTuple):
    """What two faults share when they look like one bug, before either is investigated."""

    kind: Kind
    signature: str

    @classmethod
    def of(cls, fault: Fault) -> "Symptom":
        return cls(fault.kind, fault.signature)


class Bucket(NamedTuple):
    """Failing cases that are alike in all that is cheap to see. A few of each bucket are investigated."""

    symptom: Symptom
    traits: frozenset[str]  # What the failure might need: see traits.py.
    manner: tuple[object, ...] = ()  # Other differences that hint at a second bug.


@dataclass(frozen=True)
class Description:
    name: str
    outline: Outline
    notes: tuple[str, ...]
    landmarks: Landmarks


@dataclass
class Outcome:
    """Of one case. With no faults, it passed unless it was skipped."""

    faults: list[Fault] = field(default_factory=list)
    # Faults that may be mere consequences of those above.
    shadowed: list[Fault] = field(default_factory=list)
    skipped: str = ""  # Why the case could not be judged.
    refused: bool = False  # It was skipped since the compiler refuses it, as the vendor says it will.
    is_unsupported: bool = False  # It was skipped since the back end cannot run it.
    reference_error: str = ""  # It was skipped since the reference raised this.
    spoils_worker: bool = False
    lacks_reference: bool = False
    results: dict[str, Array] = field(default_factory=dict)  # Its outputs, if it lacks one and they are asked for.
    draws_numbers: bool = False
    is_idle: bool = False  # The launcher was given work, and launched no kernel.
    caveats: frozenset[str] = frozenset()  # What was left unchecked, though a user would think it checked.
    outputs: int = 0
    judged: int = 0
    equals_torch: bool = False  # Only if it tried the oracle's first tier.
    worst_ulp: float = 0.0
    launches: list[Launch] = field(default_factory=list)
    tuner_configs: int = 1  # As in `Execution`.
    artifacts: dict[str, str] = field(default_factory=dict)
    picture: Picture | None = None  # Only when asked for, as is the next.
    guilty: GuiltyPass | None = None
    obstacle: str | None = None  # For a generated kernel: why it did not get to the last stage, or "" if it did.
    wrong: dict[str, Array] = field(default_factory=dict)  # The wrong places of each output. Only at the last stage.
    pooled: Array | None = None  # What its samples add to the sums of the target's other cases.
    samples: int = 0
    out_of_reach: str = ""  # Of a large case: why its values were not judged.
    is_partial: bool = False  # Some of its work was left out, so state that the launcher keeps may be wrong.

    @property
    def tiles(self) -> tuple[int, ...]:
        """The constexpr integers of its launches."""
        return tuple(value for each in self.launches for value in each.constants.values() if type(value) is int)


@dataclass
class Tally:
    cases: int = 0
    elements: int = 0
    outputs: int = 0
    judged: int = 0
    unreferenced: int = 0  # Of the cases, those that had no reference.
    # By dtype, those that did not fail in their own run. A cell's count also turns on when a background check ends.
    sound: Counter[str] = field(default_factory=Counter)
    # By dtype: the cases that went through both of the oracle's tiers, those that passed the first, and the sum of
    # their judged shares in millionths.
    measured: Counter[str] = field(default_factory=Counter)
    equal: Counter[str] = field(default_factory=Counter)
    equal_judged: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)  # Recipes that made no valid case, by reason.
    oversized: int = 0  # Of those, the ones over the memory limit.
    skipped: Counter[str] = field(default_factory=Counter)  # Valid cases that could not be run, by reason.
    refused: Counter[tuple[str, str]] = field(default_factory=Counter)  # As documented, by dtype and reason.
    # Cases that passed and tested nothing, by reason. Others are run in their place.
    untested: Counter[str] = field(default_factory=Counter)
    excused: int = 0  # Of the skipped and refused cases, those that the target itself calls unsupported.
    kernels: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # That define the kernels.
    caveats: set[str] = field(default_factory=set)
    tuner_configs: set[int] = field(default_factory=set)  # Those of its outcomes.
    cells: defaultdict[str, Cell] = field(default_factory=lambda: defaultdict(Cell))  # By dtype.
    spent: dict[Phase, float] = field(default_factory=dict)  # The workers' CPU seconds.
    pooled: Array | None = None  # The sums of its outcomes.
    samples: int = 0  # In those.
    traced_turns: int = 0  # At the kernels' decision points.

    @property
    def attempts(self) -> int:
        return self.cases + self.skipped.total() + self.refused.total()

    @property
    def judged_share(self) -> float:
        """Rounded down, so that only all of it reads as 1."""
        return math.floor(1e4 * self.judged / self.outputs) / 1e4 if self.outputs else 0.0

    def pool(self, sums: Array | None) -> None:
        if sums is not None:
            self.pooled = sums if self.pooled is None else self.pooled + sums

    def add(self, other: "Tally") -> None:
        for name, amount in vars(other).items():
            if isinstance(amount, int | Counter):
                setattr(self, name, getattr(self, name) + amount)
        self.spent = {phase: self.spent.get(phase, 0) + other.spent.get(phase, 0) for phase in Phase}
        self.pool(other.pooled)
        self.kernels |= other.kernels
        self.modules |= other.modules
        self.caveats |= other.caveats
        self.tuner_configs |= other.tuner_configs
        for dtypes, cell in other.cells.items():
            self.cells[dtypes].add(cell)


@dataclass
class Sampling:
    """What ran at the compiler's last stage."""

    variants: set[int] = field(default_factory=set)  # All that were launched.
    reached: set[int] = field(default_factory=set)
    cases: int = 0
    seconds: float = 0.0  # Of CPU time.
    obstacles: Counter[str] = field(default_factory=Counter)  # The cases that could not run there, by reason.
    advice: dict[str, str] = field(default_factory=dict)  # Each with the case that first gave it.

    def add(self, other: "Sampling") -> None:
        self.variants |= other.variants
        self.reached |= other.reached
        self.cases, self.seconds = self.cases + other.cases, self.seconds + other.seconds
        self.obstacles, self.advice = self.obstacles + other.obstacles, other.advice | self.advice


@dataclass
class Knowledge:
    """What the search has learnt of a target. The supervisor holds it, so that it outlives any worker."""

    landmarks: Landmarks = field(default_factory=Landmarks)
    coverage: set[int] = field(default_factory=set)
    kept: list[Recipe] = field(default_factory=list)  # Each reached something new.
    variants: int = 0
    sampled: set[int] = field(default_factory=set)  # The behaviours that some case has shown at the last stage.


class Failure(NamedTuple):
    bucket: Bucket
    fault: Fault
    case: Case


@dataclass
class BatchReport:
    tally: Tally = field(default_factory=Tally)
    learnt: Knowledge = field(default_factory=Knowledge)  # Only what is new, but for the landmarks.
    sampling: Sampling = field(default_factory=Sampling)
    hits: Counter[Bucket] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    earlier_calls: list[Recipe] = field(default_factory=list)  # Some of what the worker ran before its last failure.
    inherited_used: int = 0
    to_compare: list[Recipe] = field(default_factory=list)  # Cases with no reference, to run at an earlier stage too.
    # By their seeds: the cases whose kernels have newly gone for a background check, and those that are back.
    awaited: dict[int, Recipe] = field(default_factory=dict)
    answered: set[int] = field(default_factory=set)
    fatal: bool = False  # The worker must be replaced.


@dataclass(frozen=True)
class Load(Request[list[Description]]):
    path: Path


@dataclass(frozen=True)
class FindSeeds(Request[dict[str, str]]):
    """Gathers the valid calls of these operators. Answered with why not, for each that has none."""

    path: Path
    names: list[str]


@dataclass(frozen=True)
class Batch(Request[BatchReport]):
    """Some cases of the search. It ends early with a failure, so that a failure is stored at once."""

    target: Address
    seed: int
    cases: int
    seconds: float
    so_far: Tally = field(default_factory=Tally)
    knowledge: Knowledge = field(default_factory=Knowledge)
    hits: Counter[Bucket] = field(default_factory=Counter)
    inherited: list[Recipe] = field(default_factory=list)  # Kept by earlier runs, and run first.
    transparent: frozenset[Symptom] = frozenset()  # These shadow nothing.
    masked: frozenset[Symptom] = frozenset()  # Only the last stage can judge a case that shows one of these.
    credit: float = 1.0  # The CPU seconds that the last stage has in hand.
    compile_seconds: float | None = None
    wait_seconds: float | None = None


@dataclass(frozen=True)
class AwaitChecks(Request[BatchReport]):
    """Waits for the target's background checks."""

    target: Address
    awaited: dict[int, Recipe]  # A worker that has since died took their checks with it.
    deadline: float  # As time.time() gives it.
    credit: float  # As in `Batch`.


@dataclass(frozen=True)
class Expand(Request[Case]):
    target: Address
    recipe: Recipe


@dataclass(frozen=True)
class DrawSmall(Request[Case | str]):
    """The same small case for the same seed and specs. Answered with the reason when there is none."""

    target: Address
    seed: int


@dataclass(frozen=True)
class Fit(Request[Case | str]):
    """Answered with the reason when no valid case comes of it."""

    target: Address
    case: Case
    edit: Edit


@dataclass(frozen=True)
class Run(Request[Outcome]):
    target: Address
    case: Case
    wait: bool = False  # For the background checks.
    last_stage: LastStage | None = None
    # At the last stage a failure must hold under every guess. With this, a pass is tried under each instead.
    to_clear: bool = False
    name_pass: Symptom | None = None  # Asks which of the later passes brings this in.
    artifacts: bool = False
    picture: bool = False  # Of where the output is wrong.
    pick_shift: int = 0
    effort: Effort = NO_EFFORT
    results: bool = False
    first_stage: dict[str, Array] | None = None  # The outputs there, which a case with no reference must agree with.
    compile_seconds: float | None = None
    wait_seconds: float | None = None


LineValues = dict[tuple[str, int], list[Array]]  # By file and line.


@dataclass(frozen=True)
class Watch(Request[LineValues]):
    """Asks for all that the compiled kernels compute: at the last stage, or as the front end leaves them."""

    target: Address
    case: Case
    is_early: bool
    pick_shift: int


class Compiled(NamedTuple):
    case: Case
    fault: Fault
    values: LineValues
    keeps_tiles: bool  # Whether a tile there has the lanes that it has in Triton IR.


@dataclass(frozen=True)
class Explain(Request[Explanation]):
    """For the interpreter."""

    target: Address
    case: Case
    fault: Fault
    effort: Effort
    pick_shift: int
    seconds: float
    others: Sequence[Case] = ()
    compiled: Sequence[Compiled] = ()  # For a bug of the compiler's.
