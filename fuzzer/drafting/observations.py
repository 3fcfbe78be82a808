"""What the tests expected of the calls and how they ended, and all that a watcher saw. It is plain data too."""

from dataclasses import dataclass, field

from fuzzer.drafting.records import Call, Callee, Launch, Origin


@dataclass(frozen=True)
class Given:
    """A value in a test that is one of the launcher's tensors, or a copy."""

    view: tuple[object, ...]
    is_itself: bool
    dtype: str = ""  # If it has another. So is the next.
    shape: tuple[int, ...] | None = None
    is_array: bool = False


@dataclass(frozen=True)
class Hole:
    """A name that a test's statements need from outside."""

    name: str
    value: object  # Plain, or a Given, Dtype, Device or Origin.
    feeds: bool = False  # The launcher's arguments were made from it.


@dataclass(frozen=True)
class Excerpt:
    """Statements of a test, and the expressions that they lead up to."""

    statements: tuple[str, ...]
    results: tuple[str, ...]
    holes: tuple[Hole, ...]
    imports: tuple[tuple[str, Origin], ...]


@dataclass(frozen=True)
class Output:
    """A part of the launcher's result, or an input that it wrote, that a test compared."""

    path: str | tuple[object, ...]  # Subscripts and attributes from the result, or the input's view.
    selection: str  # What the test took of it.
    is_flattened: bool  # The two sides had other shapes.
    is_rough: bool  # Integers that may be off by one.
    is_detached: bool


@dataclass(frozen=True)
class Comparison:
    """What one function of the tests expected of one call."""

    serial: int  # Of the call.
    scene: int
    test: str
    outputs: tuple[Output, ...]
    expected: Excerpt  # With a result for each output.
    selecting: Excerpt  # What the selections need.
    literals: frozenset[float]  # In the code that gives the expected values.
    uses_numpy: bool
    tolerance: tuple[float, float]  # The largest rtol and atol that it stated.
    has_failed: bool  # By more than rounding.
    branches: bool = False  # It gives integers, and takes numbers out of tensors to decide which.


@dataclass(frozen=True)
class Stage:
    """The watcher begins to collect a file, or to run a test function."""

    name: str
    progress: tuple[int, int] | None = None  # The test functions that are done, and all of them.


@dataclass(frozen=True)
class Failed:
    """A test that did not pass, or a file that could not be collected."""

    name: str
    error: str
    serials: tuple[int, ...] = ()  # Of the calls that raised that error.
    is_file: bool = False


@dataclass(frozen=True)
class Ending:
    """How the script or the tests ended."""

    trouble: str  # Empty if all went well.


@dataclass
class Observation:
    calls: list[Call] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    failures: list[Failed] = field(default_factory=list)
    reference: Callee | None = None  # The one that the job names, if it was found.
    trouble: str = ""
    output: str = ""  # The end of what the run printed.
