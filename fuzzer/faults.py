"""What can go wrong in one case, as back ends and the oracle report it."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    MISMATCH = "mismatch"
    IMPRECISE = "imprecise"
    OUT_OF_BOUNDS = "out-of-bounds"
    UNINITIALIZED = "uninitialized"
    RACE = "race"
    INPUT_MODIFIED = "input-modified"
    NONDETERMINISTIC = "nondeterministic"
    CONTRACT = "contract"
    EXCEPTION = "exception"
    CRASH = "crash"
    HANG = "hang"
    COMPILE_ERROR = "compile-error"
    LIMIT = "limit"


class Blame(StrEnum):
    KERNEL = "kernel"
    COMPILER = "compiler"
    DEVICE = "device"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Site:
    """A line of a kernel or launcher."""

    function: str
    file: str
    line: int
    text: str  # The line's source, stripped.


@dataclass(frozen=True)
class Fault:
    kind: Kind
    # What stays the same whenever this bug shows: no sizes, dtypes, values, addresses, paths or line numbers.
    signature: str
    # One line for the reader, with this occurrence's particulars.
    summary: str
    site: Site | None = None
    # The particulars again as JSON values: argument, index, program, got, expected, needed, available ...
    details: dict[str, object] = field(default_factory=dict)
    # Long texts worth keeping with a finding, by name: "ttir", "ttadapter", "log", "traceback".
    artifacts: dict[str, str] = field(default_factory=dict)
    # Set when the fault alone settles it, with the reason. Otherwise the engine asks for a cross-check.
    blame: Blame = Blame.UNKNOWN
    evidence: str = ""
    # The process cannot be trusted afterwards, as after any device error.
    fatal: bool = False

    def __post_init__(self) -> None:
        """An error about a file's name may hold lone surrogates, which SQLite cannot store."""
        object.__setattr__(self, "signature", _encodable(self.signature))
        object.__setattr__(self, "summary", _encodable(self.summary))
        object.__setattr__(self, "artifacts", {name: _encodable(text) for name, text in self.artifacts.items()})


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
