"""What can go wrong in one case. Corpora store these enums' values and IDs hash them, so none may ever change."""

from dataclasses import dataclass, field

from fuzzer.portable import StrEnum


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


class Stage(StrEnum):
    """How far a kernel has come on its way to a card."""

    TRITON_IR = "triton-ir"
    FRONT_END = "front-end"
    LATER_PASSES = "later-passes"
    CARD = "card"


class Artifact(StrEnum):
    """The names of the texts that a finding of the later passes keeps."""

    LAST_STAGE = "last-stage"
    BEFORE_PASS = "before-pass"
    AFTER_PASS = "after-pass"
    CHANGE = "change"


# Starts the signature of a fault that was seen at the compiler's last stage, and must be looked for there.
LAST_STAGE = "last stage: "
# Starts that of a fault that only a second backward pass over the same graph shows.
SECOND_PASS = "second backward pass: "
# Among the details of an error from Triton: a newer release of the language may accept the kernel.
MAY_BE_NEWER = "may_be_newer"
LOST_MASK = "the front end loads this mask's discarded lanes too"  # In the summary of such a read.
RAISED_KINDS = (Kind.COMPILE_ERROR, Kind.EXCEPTION)  # The launcher or the compiler raised an error.


class Hang(StrEnum):
    """The signature of a hang that no back end has traced to a loop."""

    TIME_LIMIT = "time limit"


class Manner(StrEnum):
    """How an output is wrong: the end of a signature, as in "result[1]: shape"."""

    VALUES = "values"
    SHAPE = "shape"
    DTYPE = "dtype"
    STRUCTURE = "structure"
    FORM = "form"  # `compare` cannot take it.
    SAMPLE = "sample"  # It is no sample of the reference's distribution.


class Rival(StrEnum):
    """What a result with no reference disagrees with: the start of its signature."""

    STAGE = "between stages"
    LAYOUT = "between layouts"
    CONFIG = "between configs"
    TRIALS = "between calls"
    PASSES = "between backward passes"


class CompileFailure(StrEnum):
    """Our own words in the signature of a compile error."""

    CRASH = "compiler crash"
    REFUSED = "refused"
    SIGNAL = "a fatal signal, with no message"
    NO_REASON = "no reason given"
    NO_END = "no end"
    TOO_SLOW = "compiler does not finish"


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
    stage: Stage | None = None  # Set when the fault alone tells where it arose.

    @property
    def is_at_last_stage(self) -> bool:
        return self.signature.startswith(LAST_STAGE)

    @property
    def manner(self) -> Manner | None:
        return next((each for each in Manner if self.signature.endswith(f": {each}")), None)

    def __post_init__(self) -> None:
        """An error about a file's name may hold lone surrogates, which SQLite cannot store."""
        object.__setattr__(self, "signature", _encodable(self.signature))
        object.__setattr__(self, "summary", _encodable(self.summary))
        object.__setattr__(self, "artifacts", {name: _encodable(text) for name, text in self.artifacts.items()})


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
