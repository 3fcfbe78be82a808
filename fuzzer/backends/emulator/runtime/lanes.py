"""Accesses through a tile of pointers, as Triton IR makes them. Native code.

A pointer is its address plus a tag: the number of its region, counted from 1, in the top bits. One that was made from
an integer has no tag.
"""

from fuzzer.backends.emulator.native.subset import inlined
from fuzzer.backends.emulator.runtime.primitives import load8, load64
from fuzzer.backends.emulator.runtime.records import BY_ADDRESS, Move, State
from fuzzer.backends.emulator.runtime.transfers import LONGEST_STEP, access_row, axis_of

TAG_SHIFT = 54
HALF_TAG = 1 << TAG_SHIFT - 1
# No address has more than 48 bits, so a pointer that moves this far has left every tensor.
FARTHEST = 1 << 49


@inlined
def is_active(state: State, mask: int, lane: int) -> bool:
    return not mask or load8(state.arena + mask, lane) != 0


def transfer_lanes(state: State, move: Move, values: int, pointers: int, mask: int, lane: int, end: int) -> None:
    """Moves the active lanes, in rows of equal steps. The three tiles are places in the arena, and `mask` may be 0."""
    axis = axis_of(move, 0)
    axis.near_step = move.size
    addresses = state.arena + pointers
    while lane < end:
        count = 1
        if is_active(state, mask, lane):
            first = load64(addresses, lane)
            step = load64(addresses, lane + 1) - first
            if not 0 <= step < LONGEST_STEP:
                step = move.size
            while (
                lane + count < end
                and load64(addresses, lane + count) == first + count * step
                and is_active(state, mask, lane + count)
            ):
                count += 1
            tag = first + HALF_TAG >> TAG_SHIFT
            tag = tag if 0 < tag <= state.region_count else 0
            move.region = tag - 1 if tag else BY_ADDRESS
            axis.count = count
            axis.far_step = step
            access_row(state, move, axis, state.arena + values + lane * move.size, first - (tag << TAG_SHIFT))
        lane += count
