"""The memory that Python, the kernels and the run-time library share. All sizes and strides count bytes."""

from enum import IntEnum

from fuzzer.backends.emulator.native.subset import Record


class Layout(Record):
    """Which bytes belong to a tensor: equal contiguous runs, repeated by the `rank` Levels that follow this record."""

    run: int
    rank: int


class Level(Record):
    """One axis of a Layout, outermost first."""

    stride: int
    count: int
    packed: int  # The stride if there were no gaps.


class Region(Record):
    """What may be touched through one pointer."""

    read_start: int
    readable: Layout
    write_start: int
    writable: Layout
    read_only: int  # A drawn input that the launcher must not change.
    fresh: int  # Allocated by the launcher, so it may hold poison.
    writers: int  # Shadow memory, 32 bits for each granule; 0 when no race is possible.
    readers: int
    granule_shift: int


class Move(Record):
    """A copy between scratch (`near`) and a tensor or more scratch (`far`), along the `rank` Axes that follow.

    Scratch addresses are offsets into the arena.
    """

    mode: int
    site: int
    size: int  # Of one element.
    rank: int
    near: int
    near_start: int
    near_bytes: int
    far: int
    far_start: int
    far_bytes: int
    region: int  # An index into State.regions, or BY_ADDRESS.


class Axis(Record):
    count: int
    near_step: int
    far_step: int


class Report(Record):
    """The first time that one check fired at one site."""

    fired: int
    program: int
    region: int
    where: int  # An address in a tensor; an index in scratch.
    size: int
    other: int  # For a race: the other program, or NOBODY.


class State(Record):
    # Set by Python.
    kernel: int
    arena: int
    arguments: int
    regions: int
    region_count: int
    reports: int
    callback: int
    poison: int  # The poison byte, eight times.
    grid_x: int
    grid_y: int
    grid_z: int
    last_stamps: int  # Each finished program's last stamp, in 32 bits; 0 when no race is possible.
    synchronises: int  # Whether the kernel looks at what an atomic returns.
    period: int  # How often a long loop is judged, in milliseconds.
    time_limit: int  # The launcher's, in milliseconds; 0 where there is no supervisor.
    first_program: int
    program_count: int
    budget: int  # In units of fuel; 0 for none.
    program_cost: int  # Of its ops, each counted once.
    record: int  # Where a traced kernel notes its next decision.
    last_record: int
    sides: int  # A byte for each of its decisions.
    # Read by Python.
    spent: int
    reported: int
    outcome: int
    stamp: int
    # The library's own.
    overran: int  # Whether an access of this launch has left its tensor.
    stalled: int  # Whether a loop of this launch has gone a period without nearing an end.
    program: int
    launch_stamp: int
    program_stamp: int
    acquired: int  # What was released with a stamp below this comes before the running program's accesses.
    changes: int
    reads: int
    last_read: int
    last_read_size: int
    awaited: int
    awaited_size: int
    awaited_value: int
    fuel: int
    clock: int
    last_tick: int


class Check(IntEnum):
    BOUNDS = 0
    SCRATCH = 1
    RACE = 2
    MODIFIED = 3
    POISON = 4
    HANG = 5
    ASSERTION = 6


class Outcome(IntEnum):
    FINISHED = 0
    STOPPED = 1  # By a hang or a failed assertion.
    CONCURRENT = 2  # A program waited for a later one, which running them in turn cannot model.
    OVER_BUDGET = 3


# Move.mode. From WRITE on, data flows from near to far.
LOCAL = 0  # From scratch to scratch.
READ = 1
PEEK = 2  # A read that takes no part in races: the first half of an atomic, or one that a later SURVEY covers.
ACQUIRE = 3  # The read that gives an atomic its result.
SURVEY = 4  # Moves nothing: counts as a read of those elements whose byte in `near` is set.
WRITE = 5
ATOMIC = 6

BY_ADDRESS = -1  # The pointer was made from an integer, so its region is whichever holds the address.
NOBODY = -1

BOUNDS, SCRATCH, RACE, MODIFIED, POISON, HANG, ASSERTION = Check
FINISHED, STOPPED, CONCURRENT, OVER_BUDGET = Outcome
CHECKS = len(Check)
LAYOUT_BYTES, LEVEL_BYTES, REGION_BYTES = Layout.length(), Level.length(), Region.length()
MOVE_BYTES, AXIS_BYTES, REPORT_BYTES = Move.length(), Axis.length(), Report.length()

# One vector holds this many elements of any type. LLVM splits it on hosts with narrower registers.
LANES = 16
# The arena begins with one byte for each coverage feature. These are address space, touched only as far as needed.
MOST_FEATURES = 1 << 16
MOST_SITES = 1 << 14
ARENA_BYTES = 1 << 30
