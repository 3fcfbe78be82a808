"""Finds elements that two programs touch with nothing to order them. Native code.

Programs run in turn, and each leaves its stamp in the shadow of what it reads and writes. Stamps only grow, so those
of earlier launches are told by their size and the shadow is never cleared.

In a kernel that looks at what an atomic returns, every atomic ends a stamp and so releases the accesses before it. A
program whose atomic returns what another program wrote has acquired all that was released up to that write. That
covers locks, flags and counters of finished programs.
"""

from fuzzer.backends.emulator.native.subset import inlined
from fuzzer.backends.emulator.runtime.primitives import load, load32, store32, within32
from fuzzer.backends.emulator.runtime.records import ACQUIRE, ATOMIC, NOBODY, RACE, Move, Region, State
from fuzzer.backends.emulator.runtime.reports import report, report_of

# The low bits of a writer's stamp.
ATOMICALLY = 1
CHANGED = 2  # Some write of this launch gave the element a new value.
SHARED = 4  # Another program wrote it too, harmlessly so far.
STAMP_STEP = 8
STAMP_MASK = -STAMP_STEP

# Python starts afresh between launches past the first. Atomics stop at the second, which leaves room for the programs.
STAMP_RESET = 1 << 30
STAMP_LIMIT = 1 << 31
MOST_PROGRAMS = 1 << 26


@inlined
def is_foreign(state: State, stamp: int) -> bool:
    return state.launch_stamp <= stamp < state.program_stamp


def program_of(state: State, stamp: int) -> int:
    low = 0
    high = state.program
    while low < high:
        middle = (low + high) >> 1
        if load32(state.last_stamps, middle) < stamp & STAMP_MASK:
            low = middle + 1
        else:
            high = middle
    return low


def is_unordered(state: State, stamp: int) -> bool:
    """Whether the stamp is another program's, and that access may as well come after the present one."""
    if not is_foreign(state, stamp):
        return False
    return stamp >= state.acquired or load32(state.last_stamps, program_of(state, stamp)) == stamp & STAMP_MASK


def has_rival(state: State, writer: int) -> bool:
    """Whether this program's own stamp covers that of another writer."""
    return writer >= state.program_stamp and writer & SHARED != 0 and not state.acquired


def release(state: State) -> None:
    if state.synchronises and state.stamp < STAMP_LIMIT:
        state.stamp += STAMP_STEP


def report_race(state: State, move: Move, index: int, address: int, stamp: int) -> None:
    if not report_of(state, move.site, RACE).fired:
        other = program_of(state, stamp) if is_foreign(state, stamp) else NOBODY
        report(state, move.site, RACE, index, address, move.size, other)


def note_reads(state: State, move: Move, index: int, region: Region, packed: int, address: int, length: int) -> None:
    """Checks and stamps `length` contiguous bytes, which are `packed` bytes into the region without its gaps."""
    shift = region.granule_shift
    writers = region.writers + (packed >> shift) * 4
    readers = region.readers + (packed >> shift) * 4
    count = length >> shift
    if any_within(writers, count, state.launch_stamp, STAMP_LIMIT * 2 - 1):
        for granule in range(count):
            check_read(state, move, index, address + (granule << shift), load32(writers, granule))
    if move.mode != ACQUIRE:
        # An earlier reader stays, or this program's next write would seem to have no rival.
        first = state.launch_stamp
        kept = 0 if state.acquired else state.program_stamp - first
        stamp = state.stamp
        for granule in range(count):
            reader = load32(readers, granule)
            store32(readers, granule, reader if within32(first, kept, reader) else stamp)


@inlined
def check_read(state: State, move: Move, index: int, address: int, writer: int) -> None:
    if move.mode == ACQUIRE and (writer & ATOMICALLY or state.acquired):
        if is_foreign(state, writer) and writer & ATOMICALLY:
            state.acquired = max(state.acquired, (writer & STAMP_MASK) + STAMP_STEP)
        elif writer >= state.launch_stamp and (state.acquired or writer & SHARED):
            state.acquired = state.program_stamp  # The stamp of the release is lost, so it may be any.
    elif writer & CHANGED and (is_unordered(state, writer) or (writer & ATOMICALLY and has_rival(state, writer))):
        report_race(state, move, index, address, writer)


def note_writes(
    state: State, move: Move, index: int, region: Region, packed: int, address: int, source: int, length: int
) -> None:
    """As `note_reads`, before the bytes at `source` replace those at `address`."""
    shift = region.granule_shift
    size = 1 << shift
    writers = region.writers + (packed >> shift) * 4
    readers = region.readers + (packed >> shift) * 4
    count = length >> shift
    stamp = state.stamp | (ATOMICALLY if move.mode == ATOMIC else 0)
    written = any_within(writers, count, state.launch_stamp, STAMP_LIMIT * 2 - 1)
    if written or any_within(readers, count, state.launch_stamp, state.program_stamp):
        for granule in range(count):
            changed = load(address, granule, size) != load(source, granule, size)
            writer = load32(writers, granule)
            rival = rival_of_write(state, stamp, writer, load32(readers, granule)) if changed else 0
            if rival:
                report_race(state, move, index, address + (granule << shift), rival)
            store32(writers, granule, next_writer(state, stamp, writer) | (CHANGED if changed else 0))
    elif size == 4:
        stamp_first_writes(writers, count, stamp, address, source, 4)
    elif size == 2:
        stamp_first_writes(writers, count, stamp, address, source, 2)
    else:
        stamp_first_writes(writers, count, stamp, address, source, size)


@inlined
def rival_of_write(state: State, stamp: int, writer: int, reader: int) -> int:
    """The stamp of an access that races with a write of a new value, or 0."""
    if not stamp & writer & ATOMICALLY and (is_unordered(state, writer) or has_rival(state, writer)):
        return writer
    return reader if is_unordered(state, reader) else 0


@inlined
def next_writer(state: State, stamp: int, writer: int) -> int:
    if writer < state.launch_stamp:
        return stamp
    if writer < state.program_stamp:
        return stamp | (writer & CHANGED) | (SHARED if is_unordered(state, writer) else 0)
    # A program's atomic does not make its earlier plain write safe.
    if stamp & ATOMICALLY and not writer & ATOMICALLY:
        return writer
    return stamp | (writer & (CHANGED | SHARED))


@inlined
def stamp_first_writes(writers: int, count: int, stamp: int, address: int, source: int, size: int) -> None:
    for granule in range(count):
        changed = load(address, granule, size) != load(source, granule, size)
        store32(writers, granule, stamp | (CHANGED if changed else 0))


def any_within(stamps: int, count: int, first: int, end: int) -> int:
    found = 0
    for granule in range(count):
        found = 1 if within32(first, end - first, load32(stamps, granule)) else found
    return found
