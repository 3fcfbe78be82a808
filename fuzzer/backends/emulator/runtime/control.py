"""Runs a grid's programs in turn, stops those that would never end, and does the odd jobs of kernels. Native code."""

from fuzzer.backends.emulator.runtime.primitives import (
    call_kernel,
    load,
    load8,
    load64,
    same_bytes,
    store32,
    store64,
    thread_nanoseconds,
)
from fuzzer.backends.emulator.runtime.races import STAMP_STEP
from fuzzer.backends.emulator.runtime.records import (
    ASSERTION,
    CONCURRENT,
    FINISHED,
    HANG,
    NOBODY,
    OVER_BUDGET,
    STOPPED,
    State,
)
from fuzzer.backends.emulator.runtime.reports import report

# A loop's back edge costs about as many units as its body has elements, so the clock is read every millisecond or so.
FUEL = 1 << 22
# In milliseconds of this thread's CPU time. A loop is judged by what it did in each period but its first, and goes on
# if something that it compares nears its bound fast enough to end within this, or the launcher's time limit.
LONGEST_LOOP = 60_000
LONGEST_UNSUPERVISED_LOOP = 600_000
# Once a check has fired, the bound may well be poison, and the report must get out before the case's time limit.
SUSPECT_PERIODS = 5
PERIOD = 750
# For a kernel that has hung before, since a search and its shrinking make it hang many times more.
SHORT_PERIOD = 75
# With fewer trips the time went into the loops inside, which are judged themselves.
FEWEST_TRIPS = 64
# Time between two readings beyond this was not spent in a loop.
LONGEST_TICK = 100_000_000
MILLISECOND = 1_000_000

EMPTY, PARTIAL, FULL = range(3)


def run_grid(state: State) -> None:
    state.reported = 0
    state.overran = 0
    state.stalled = 0
    started = state.clock
    state.outcome = FINISHED
    state.awaited = 0
    state.fuel = FUEL
    state.last_tick = 0
    state.launch_stamp = state.stamp + STAMP_STEP
    plane = state.grid_x * state.grid_y
    state.spent = 0
    for done in range(state.program_count):
        program = state.first_program + done
        state.program = program
        state.acquired = 0
        state.stamp += STAMP_STEP
        state.program_stamp = state.stamp
        x = program % state.grid_x
        call_kernel(
            state.kernel, state, state.arena, state.arguments, x, program % plane // state.grid_x, program // plane
        )
        if state.last_stamps:
            store32(state.last_stamps, program, state.stamp)
        if state.awaited and load(state.awaited, 0, state.awaited_size) != state.awaited_value:
            state.outcome = CONCURRENT
        if state.overran and state.clock - started > SUSPECT_PERIODS * state.period * MILLISECOND:
            state.outcome = STOPPED
        state.spent += state.program_cost
        if state.budget and state.outcome == FINISHED and done + 1 < state.program_count:
            spent = state.spent + FUEL - state.fuel
            if spent > state.budget or spent // (done + 1) > 2 * state.budget // state.program_count:
                state.outcome = OVER_BUDGET
        if state.outcome != FINISHED:
            return
    if state.awaited:
        state.outcome = STOPPED


def refuel(state: State) -> bool:
    """Returns whether the budget is spent."""
    now = thread_nanoseconds()
    if state.last_tick:
        state.clock += min(now - state.last_tick, LONGEST_TICK)
    state.last_tick = now
    state.spent += FUEL - state.fuel
    state.fuel = FUEL
    if state.budget and state.spent > state.budget:
        state.outcome = OVER_BUDGET
        return True
    return False


def is_due(state: State, since: int, trips_then: int, trips: int) -> bool:
    """Whether a period of a loop is over. One without a whole trip would show nothing."""
    return state.clock - since >= state.period * MILLISECOND and trips > trips_then


def is_closing(state: State, since: int, gap_then: int, gap: int) -> bool:
    """Whether a gap between two compared numbers will soon be gone, at the rate of the last period."""
    progress = gap_then - gap
    longest = max(LONGEST_LOOP, state.time_limit) if state.time_limit else LONGEST_UNSUPERVISED_LOOP
    if state.reported:
        longest = max(SUSPECT_PERIODS * state.period, 0 if state.overran else patience(state) - 2 * PERIOD)
    return gap >= 0 and progress > 0 and gap // progress < longest * MILLISECOND // (state.clock - since)


def is_endless(state: State, site: int, trips_then: int, trips: int, closing: int, is_counted: int) -> bool:
    """A loop that gets no nearer to an end may still come to one, unless it only counts, or may be fed poison."""
    if closing or not trips_then or trips < FEWEST_TRIPS:
        return False
    state.stalled = 1
    if is_counted or state.overran:
        return stop_if_stalled(state, site, trips)
    return False


def patience(state: State) -> int:
    """The milliseconds after which one more period would come too near to the launcher's time limit."""
    return (state.time_limit if state.time_limit else LONGEST_LOOP) * 9 // 10 - PERIOD


def is_out_of_time(state: State, site: int, trips: int, entered: int, has_timed_out: int) -> bool:
    """Stops a loop just before the supervisor would, which could not name its line, and sooner the next time."""
    allowed = patience(state) * (SHORT_PERIOD if load64(has_timed_out, 0) else PERIOD) // PERIOD
    if state.clock - entered < allowed * MILLISECOND or not stop_if_stalled(state, site, trips):
        return False
    store64(has_timed_out, 0, 1)
    return True


def stop_if_stalled(state: State, site: int, trips: int) -> bool:
    if state.stalled:
        stop(state, site, HANG, trips)
    return state.stalled != 0


def is_same(state: State, one: int, other: int, size: int) -> int:
    return same_bytes(state.arena + one, state.arena + other, size)


def give_up_waiting(state: State, site: int, reads_then: int, trips_then: int, trips: int) -> None:
    """A loop is back where it was, so only another program can end it. The rest run, to see whether one would."""
    where = NOBODY if trips == trips_then + 1 else trips
    if state.reads == reads_then:
        stop(state, site, HANG, where)
    elif not state.awaited:
        report(state, site, HANG, NOBODY, where, 1, NOBODY)
        state.awaited = state.last_read
        state.awaited_size = state.last_read_size
        state.awaited_value = load(state.awaited, 0, state.awaited_size)


def stop(state: State, site: int, check: int, where: int) -> None:
    report(state, site, check, NOBODY, where, 1, NOBODY)
    state.outcome = STOPPED


def fails_assertion(state: State, site: int, conditions: int, count: int) -> bool:
    for index in range(count):
        if not load8(state.arena + conditions, index):
            stop(state, site, ASSERTION, index)
            return True
    return False


def mask_shape(state: State, mask: int, count: int) -> int:
    start = state.arena + mask
    some = 0
    every = 1
    for index in range(count):
        some = 1 if load8(start, index) else some
        every = every if load8(start, index) else 0
    return FULL if every else PARTIAL if some else EMPTY


def integer_power(base: int, exponent: int) -> int:
    if exponent < 0 and abs(base) != 1:
        return 0
    result = 1
    for bit in range(64):
        if exponent >> bit & 1:
            result *= base
        base *= base
    return result
