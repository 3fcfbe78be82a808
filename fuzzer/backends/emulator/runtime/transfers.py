"""Every copy that a kernel makes, checked a contiguous run at a time. Native code.

A read outside a tensor gives poison and a write outside it is dropped, so the case goes on and the process is safe.
"""

from typing import cast

from fuzzer.backends.emulator.native.subset import inlined
from fuzzer.backends.emulator.runtime.primitives import load, load8, move_bytes, store, within32
from fuzzer.backends.emulator.runtime.races import note_reads, note_writes, release
from fuzzer.backends.emulator.runtime.records import (
    ATOMIC,
    AXIS_BYTES,
    BOUNDS,
    BY_ADDRESS,
    LAYOUT_BYTES,
    LEVEL_BYTES,
    LOCAL,
    MODIFIED,
    MOVE_BYTES,
    NOBODY,
    PEEK,
    POISON,
    REGION_BYTES,
    SURVEY,
    WRITE,
    Axis,
    Layout,
    Level,
    Move,
    Region,
    State,
)
from fuzzer.backends.emulator.runtime.reports import report, report_of, report_scratch

# Sixteen times Triton's largest block. With the next bound it keeps count * step from wrapping.
MOST_ELEMENTS = 1 << 24
LONGEST_STEP = 1 << 38


@inlined
def axis_of(move: Move, depth: int) -> Axis:
    return cast(Axis, cast(int, move) + MOVE_BYTES + depth * AXIS_BYTES)


@inlined
def level_of(layout: Layout, depth: int) -> Level:
    return cast(Level, cast(int, layout) + LAYOUT_BYTES + depth * LEVEL_BYTES)


@inlined
def region_of(state: State, index: int) -> Region:
    return cast(Region, state.regions + index * REGION_BYTES)


def transfer(state: State, move: Move) -> None:
    total = 1
    for depth in range(move.rank):
        count = axis_of(move, depth).count
        if count <= 0:
            return
        total = min(total * min(count, MOST_ELEMENTS + 1), MOST_ELEMENTS + 1)
    if total > MOST_ELEMENTS:
        report_scratch(state, move.site, MOST_ELEMENTS)
    else:
        walk(state, move, 0, move.near, move.far)
    if move.mode == ATOMIC:
        release(state)


def walk(state: State, move: Move, depth: int, near: int, far: int) -> None:
    axis = axis_of(move, depth)
    if depth + 1 < move.rank:
        for index in range(axis.count):
            walk(state, move, depth + 1, near + index * axis.near_step, far + index * axis.far_step)
    elif in_scratch(state, move, near - move.near_start, axis.near_step, axis.count, move.near_bytes):
        if move.mode != LOCAL:
            access_row(state, move, axis, state.arena + near, far)
        elif in_scratch(state, move, far - move.far_start, axis.far_step, axis.count, move.far_bytes):
            copy(state.arena + near, axis.near_step, state.arena + far, axis.far_step, axis.count, move.size)


@inlined
def in_scratch(state: State, move: Move, first: int, step: int, count: int, length: int) -> bool:
    last = first + (count - 1) * max(-LONGEST_STEP, min(step, LONGEST_STEP))
    if 0 <= first < length and 0 <= last < length:
        return True
    report_scratch(state, move.site, (last if 0 <= first < length else first) // move.size)
    return False


@inlined
def access_row(state: State, move: Move, axis: Axis, near: int, far: int) -> None:
    left = axis.count
    while left > 0:
        index = find_region(state, far) if move.region == BY_ADDRESS else move.region
        count = 0 if index == NOBODY else allowed(region_of(state, index), move, far, axis.far_step, left)
        if not count:
            count = 1
            refuse(state, move, index, near, far)
        elif move.mode >= WRITE:
            write(state, move, axis, index, near, far, count)
        elif move.mode == SURVEY:
            survey(state, move, axis, index, near, far, count)
        else:
            read(state, move, axis, index, near, far, count)
        near += count * axis.near_step
        far += count * axis.far_step
        left -= count


def find_region(state: State, address: int) -> int:
    for index in range(state.region_count):
        region = region_of(state, index)
        if room(region.readable, address - region.read_start):
            return index
    return NOBODY


@inlined
def room(layout: Layout, offset: int) -> int:
    """How many bytes from this offset on belong to the layout without a gap."""
    if offset < 0:
        return 0
    for depth in range(layout.rank):
        level = level_of(layout, depth)
        if offset // level.stride >= level.count:
            return 0
        offset %= level.stride
    return max(layout.run - offset, 0)


def packed_offset(region: Region, address: int) -> int:
    offset = address - region.read_start
    packed = 0
    for depth in range(region.readable.rank):
        level = level_of(region.readable, depth)
        packed += offset // level.stride * level.packed
        offset %= level.stride
    return packed + offset


@inlined
def allowed(region: Region, move: Move, address: int, step: int, count: int) -> int:
    """How many of the elements, from the first on, lie in one run of the region."""
    if move.mode >= WRITE:
        spare = room(region.writable, address - region.write_start) - move.size
    else:
        spare = room(region.readable, address - region.read_start) - move.size
    if spare < 0:
        return 0
    if not 0 <= step <= min(spare, LONGEST_STEP):
        return 1
    return count if (count - 1) * step <= spare else spare // step + 1


def refuse(state: State, move: Move, index: int, near: int, far: int) -> None:
    if move.mode != SURVEY:
        report(state, move.site, BOUNDS, index, far, move.size, NOBODY)
    if move.mode < SURVEY:
        store(near, 0, move.size, state.poison)


@inlined
def read(state: State, move: Move, axis: Axis, index: int, near: int, far: int, count: int) -> None:
    region = region_of(state, index)
    size = move.size
    copy(near, axis.near_step, far, axis.far_step, count, size)
    state.reads += 1
    state.last_read = far
    state.last_read_size = size
    if region.fresh and not report_of(state, move.site, POISON).fired:
        find_poison(state, move, index, far, axis.far_step, count)
    if region.writers and move.mode != PEEK:
        packed = packed_offset(region, far)
        if axis.far_step == size:
            note_reads(state, move, index, region, packed, far, count * size)
        else:
            for each in range(count):
                note_reads(state, move, index, region, packed + each * axis.far_step, far + each * axis.far_step, size)


def survey(state: State, move: Move, axis: Axis, index: int, mask: int, far: int, count: int) -> None:
    region = region_of(state, index)
    if region.writers:
        packed = packed_offset(region, far)
        for each in range(count):
            distance = each * axis.far_step
            if load8(mask, each * axis.near_step):
                note_reads(state, move, index, region, packed + distance, far + distance, move.size)


@inlined
def write(state: State, move: Move, axis: Axis, index: int, near: int, far: int, count: int) -> None:
    region = region_of(state, index)
    size = move.size
    # A failed attempt to take a lock changes nothing, which tells a spinning program from a working one.
    is_compared = region.read_only or move.mode == ATOMIC or state.stalled
    changed = first_change(axis, near, far, count, size) if is_compared else 0
    if changed < count:
        state.changes += 1
        if region.read_only:
            report(state, move.site, MODIFIED, index, far + changed * axis.far_step, size, NOBODY)
    if region.writers:
        packed = packed_offset(region, far)
        if axis.far_step == size and axis.near_step == size:
            note_writes(state, move, index, region, packed, far, near, count * size)
        else:
            for each in range(count):
                distance = each * axis.far_step
                note_writes(
                    state, move, index, region, packed + distance, far + distance, near + each * axis.near_step, size
                )
    copy(far, axis.far_step, near, axis.near_step, count, size)


def first_change(axis: Axis, near: int, far: int, count: int, size: int) -> int:
    for each in range(count):
        if load(near + each * axis.near_step, 0, size) != load(far + each * axis.far_step, 0, size):
            return each
    return count


def find_poison(state: State, move: Move, index: int, far: int, step: int, count: int) -> None:
    size = move.size
    poison = state.poison if size == 8 else state.poison & ((1 << size * 8) - 1)
    if step == size == 4 and not holds(far, count, 4, poison):
        return
    if step == size == 2 and not holds(far, count, 2, poison):
        return
    for each in range(count):
        if load(far + each * step, 0, size) == poison:
            report(state, move.site, POISON, index, far + each * step, size, NOBODY)
            return


@inlined
def holds(address: int, count: int, size: int, value: int) -> int:
    found = 0
    for each in range(count):
        found = 1 if within32(value, 1, load(address, each, size)) else found
    return found


def copy(target: int, target_step: int, source: int, source_step: int, count: int, size: int) -> None:
    if count > 1 and target_step == size and source_step == size:
        move_bytes(target, source, count * size)
    elif size == 4:
        copy_elements(target, target_step, source, source_step, count, 4)
    elif size == 2:
        copy_elements(target, target_step, source, source_step, count, 2)
    elif size == 1:
        copy_elements(target, target_step, source, source_step, count, 1)
    else:
        copy_elements(target, target_step, source, source_step, count, 8)


@inlined
def copy_elements(target: int, target_step: int, source: int, source_step: int, count: int, size: int) -> None:
    if source_step == 0 and target_step == size:
        value = load(source, 0, size)
        for each in range(count):
            store(target, each, size, value)
    else:
        for each in range(count):
            store(target + each * target_step, 0, size, load(source + each * source_step, 0, size))
