"""What a corpus holds."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fuzzer.faults import Blame, Fault, Kind, Site, Stage
from fuzzer.portable import StrEnum

if TYPE_CHECKING:  # Findings are listed without NumPy.
    from fuzzer.cases.case import Case

# In place of a file, for the findings of `npufuzz compiler`. Their reproducer's source is all that there is of them.
GENERATED = "<generated>"
MOST_SUSPECTS = 3
MOST_KEPT_CASES = 256  # For one target.


class Status(StrEnum):
    NEW = "new"
    CONFIRMED = "confirmed"
    WONTFIX = "wontfix"
    DUPLICATE = "duplicate"
    FIXED = "fixed"
    REGRESSED = "regressed"


class RunState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"  # Its process ended before it had finished.


class Ending(StrEnum):
    """What ended a target's search."""

    TIME = "--time"
    CASES = "--cases"
    FAIL_FAST = "--fail-fast"
    INTERRUPT = "an interrupt"
    ERROR = "an error"
    NO_CASE = "no case could be run"
    REMOVED = "an edit that removed it"


# Worst first. `wontfix` and `duplicate` are decisions, which a return of the bug should not turn into an alarm.
OPEN = (Status.REGRESSED, Status.NEW, Status.CONFIRMED)
DECIDED = (Status.CONFIRMED, Status.WONTFIX, Status.DUPLICATE)  # A run that hits one of these still passes.


@dataclass(frozen=True)
class Finding:
    id: str
    target: str
    file: str
    kind: Kind
    blame: Blame
    summary: str
    elements: int
    backend: str
    # With the target, the kind and the blame, these two make the ID: see docs/findings.md.
    signature: str
    needs: list[str] = field(default_factory=list)
    evidence: str = ""
    conditions: list[str] = field(default_factory=list)
    # False from the moment that a failure is stored until its investigation gives it its true ID.
    investigated: bool = True
    status: Status = Status.NEW
    note: str = ""
    hits: int = 0
    duplicate_of: str | None = None
    # Its hit rate: how often its case was run again when it was investigated, and how often the failure came back.
    reruns: int = 0
    returns: int = 0
    stage: Stage | None = None  # The first at which it shows, if that is known.
    guilty_pass: str | None = None  # "pass" in JSON and in SQL.
    cann: list[str] = field(default_factory=list)  # For one of the compiler's: the releases whose last stage shows it.
    masked: bool = False  # The front end's output shows it, and the last stage of the latest run's release does not.
    cause: str = ""  # In a library: what other targets' failures must have in common with it to be the same bug.
    also: list[str] = field(default_factory=list)  # The names of those that do.

    @property
    def is_failure(self) -> bool:
        """It is no advice, and a card would show it."""
        return self.kind is not Kind.IMPRECISE and not self.masked

    @property
    def is_news(self) -> bool:
        """Nobody has triaged it as it stands. It may be only advice."""
        return self.status in (Status.NEW, Status.REGRESSED) and not self.masked

    @property
    def is_alarming(self) -> bool:
        return self.is_news and self.is_failure

    def to_json(self) -> dict[str, Any]:
        return {"pass" if name == "guilty_pass" else name: value for name, value in asdict(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Finding":
        typed = {"kind": Kind(fields["kind"]), "blame": Blame(fields["blame"]), "status": Status(fields["status"])}
        stage = None if fields.get("stage") is None else Stage(fields["stage"])
        known = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        flags = {"investigated": bool(fields["investigated"]), "masked": bool(fields.get("masked"))}
        return cls(**{**known, **typed, **flags, "stage": stage, "guilty_pass": fields.get("pass")})


@dataclass(frozen=True)
class Picture:
    """Where an output is wrong. Its last axis runs across, and all the others down."""

    output: str
    shape: list[int]
    sizes: dict[str, int]  # The case's integers. It may be larger than the reproducer, so that a pattern shows.
    cell: list[int]  # The rows and columns of the output that one character stands for.
    rows: list[str]  # "x" where any element of the cell is wrong, else ".".
    tiles: list[int]  # The constexpr integers of the case's launches.


@dataclass(frozen=True)
class SizeGrid:
    """Which sizes pass and fail, with all else as in the reproducer."""

    axes: dict[str, list[int]]  # One or two. The first runs across, and the second down.
    rows: list[str]  # "x" fails, "." passes, "?" is no valid case, fails in another way, or was not tried.


@dataclass(frozen=True)
class Survey:
    picture: Picture | None = None
    grid: SizeGrid | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Survey":
        picture, grid = fields.get("picture"), fields.get("grid")
        return cls(Picture(**picture) if picture else None, SizeGrid(**grid) if grid else None)


@dataclass(frozen=True)
class Remark:
    """About one line of a kernel or a launcher."""

    file: str
    line: int
    text: str  # The line's source, stripped.
    said: str


@dataclass(frozen=True)
class Explanation:
    suspects: list[Remark] = field(default_factory=list)  # The likeliest first.
    trace: list[Remark] = field(default_factory=list)  # How the wrong value or address came about, in order.
    # Those that hold suspects: their whole text, and their names.
    functions: list[Remark] = field(default_factory=list)

    def with_files(self, rename: Callable[[str], str]) -> "Explanation":
        return Explanation(*([replace(each, file=rename(each.file)) for each in part] for part in vars(self).values()))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Explanation":
        parts = [[Remark(**each) for each in fields.get(name, ())] for name in cls.__dataclass_fields__]
        if any(list(map(type, vars(each).values())) != [str, int, str, str] for part in parts for each in part):
            raise TypeError("a suspect or a step of the trace is of the wrong type")
        return cls(*parts)


@dataclass(frozen=True)
class Reproducer:
    case: "Case"
    fault: Fault
    path: Path  # Where the target's file was.
    source: str  # That file's text at the time.
    soc: str
    environment: dict[str, str]  # The device, and the version of each part.
    survey: Survey = field(default_factory=Survey)
    # What the target did on some fixed cases while it had this bug: see engine/investigation/profile.py.
    profile: dict[str, str] = field(default_factory=dict)
    decided: float = 0  # When a person last made a decision about this very reproducer, as a Unix time.
    explanation: Explanation | None = None  # None until it has been looked for.


@dataclass(frozen=True)
class Occasion:
    """What changed a finding's status, and on which source and toolchain."""

    by: str  # "run 7", "replay", "triage" or "import".
    source: str  # The start of the SHA-256 of the target's file.
    backend: str
    environment: dict[str, str]


@dataclass(frozen=True)
class Change:
    at: str
    status: Status
    note: str
    occasion: Occasion


@dataclass(frozen=True)
class Sample:
    """A run's totals at one moment."""

    seconds: float  # Since it started.
    cases: int
    coverage: int
    findings: int


@dataclass(frozen=True)
class Run:
    id: int
    started: str
    finished: str | None  # None while it goes on, and if it was killed.
    backend: str
    seed: int
    environment: dict[str, str]
    state: RunState


@dataclass
class Cell:
    """How one target's cases of one dtype ended."""

    passed: int = 0
    wrong: int = 0
    refused: int = 0  # By the compiler.
    unrunnable: int = 0  # On this back end.
    worst_ulp: float = 0.0  # Of those that passed.
    imprecise: int = 0  # Of those that passed too.

    def count(self, kinds: set[Kind]) -> None:
        """One case, by the kinds of its faults."""
        if kinds & {Kind.COMPILE_ERROR, Kind.LIMIT}:
            self.refused += 1
        elif kinds - {Kind.IMPRECISE}:
            self.wrong += 1
        else:
            self.passed += 1
            self.imprecise += bool(kinds)

    def add(self, other: "Cell") -> None:
        self.passed += other.passed
        self.imprecise += other.imprecise
        self.wrong += other.wrong
        self.refused += other.refused
        self.unrunnable += other.unrunnable
        self.worst_ulp = max(self.worst_ulp, other.worst_ulp)


@dataclass(frozen=True)
class LastStageResult:
    """How much of a target ran at the compiler's last stage."""

    variants: int = 0  # All that were launched.
    reached: int = 0  # Of those, the ones that ran there.
    cases: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # The cases that could not run there, by reason.


@dataclass(frozen=True)
class TargetResult:
    name: str
    file: str
    cases: int
    elements: int
    judged: float
    seconds: float
    rejected: dict[str, int]  # Drawn cases that were not valid, by reason.
    skipped: dict[str, int]  # Valid cases that could not be run or judged, by reason.
    unchecked: int  # Compiled kernels that the vendor's later passes had not seen when the run ended.
    kernels: list[str]
    dtypes: dict[str, Cell]
    ended_by: str
    error: str | None
    oversized: int = 0  # Of the rejected cases, those over the memory limit.
    last_stage: LastStageResult = field(default_factory=LastStageResult)
    advice: list[str] = field(default_factory=list)  # From the later passes.
    has_reference: bool = True
    out_of_reach: list[str] = field(default_factory=list)  # The parts of its domain that were not tested in full.


def source_hash(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:12] if source else ""


def finding_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def fault_to_json(fault: Fault) -> dict[str, Any]:
    """Less its artifacts, which are kept apart, and with NaN and the infinities as text, which JSON lacks."""
    details = json.loads(json.dumps(fault.details, default=str), parse_constant=lambda name: str(float(name)))
    site = fault.site and vars(fault.site)
    return {
        "kind": fault.kind,
        "signature": fault.signature,
        "summary": fault.summary,
        "site": site,
        "details": details,
    }


def fault_from_json(fields: dict[str, Any], artifacts: dict[str, str]) -> Fault:
    site = fields["site"] and Site(**fields["site"])
    return Fault(Kind(fields["kind"]), fields["signature"], fields["summary"], site, fields["details"], artifacts)
