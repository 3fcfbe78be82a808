"""Describes to the native checks which bytes a launch may touch, and gives them shadow memory to find races with."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from fuzzer.backends.emulator.runtime.records import Region
from fuzzer.backends.host import Bounds
from fuzzer.cases.periodic import untouched_pages

_REGION = struct.Struct(f"{len(Region.__annotations__)}q")
_STAMP_BYTES = 4
# Shadow memory beyond this goes back to the system after the launch that needed it.
_KEPT_SHADOW_BYTES = 1 << 26


class Pages:
    """Zeroed memory at an address that native code can be given."""

    def __init__(self, size: int) -> None:
        self.memory = untouched_pages(size)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))


class _Layout:
    """A view's bytes as the Layout and Levels that the library reads."""

    def __init__(self, itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        run = 0 if 0 in shape else itemsize
        axes = [(stride * itemsize, size) for size, stride in zip(shape, strides, strict=True) if size > 1 and stride]
        levels: list[tuple[int, int]] = []  # Innermost first.
        span = run
        for stride, size in sorted(axes) if run else ():
            reach = span + (size - 1) * stride
            if levels and stride % levels[-1][0] == 0 and stride <= levels[-1][0] * levels[-1][1]:
                inner, count = levels.pop()
                levels.append((inner, count + (size - 1) * (stride // inner)))
            elif stride > span or (levels and stride == span):
                levels.append((stride, size))
            else:  # Contiguous, or axes that interleave: these get all that they span, and so no false alarm.
                run, levels = reach, []
            span = reach
        words: list[int] = []
        self.packed_bytes = run
        for stride, count in levels:
            words = [stride, count, self.packed_bytes, *words]
            self.packed_bytes *= count
        self._words = (ctypes.c_int64 * (2 + len(words)))(run, len(levels), *words)
        self.address = ctypes.addressof(self._words)


_cached_layout = functools.lru_cache(maxsize=1024)(_Layout)
_Form = tuple[int, tuple[int, ...], tuple[int, ...]]  # A view without its address.


class _Plan(NamedTuple):
    """What launches share if only their addresses differ."""

    layouts: list[tuple[_Layout, _Layout]]  # Readable and writable, for each region.
    shadows: list[tuple[int, int, int] | None]  # The offsets of writers and readers, and the granule's shift.
    shadow_bytes: int


@functools.lru_cache(maxsize=256)
def _plan(
    regions: tuple[tuple[int, _Form, _Form], ...], written: tuple[int, ...], programs: int, cast_size: int
) -> _Plan:
    """Each region begins with the number of the first that has the same storage."""
    layouts = [(_cached_layout(*readable), _cached_layout(*writable)) for _, readable, writable in regions]
    places, end = {}, programs * _STAMP_BYTES
    for storage in {regions[number][0] for number in written}:
        sharers = [number for number, each in enumerate(regions) if each[0] == storage]
        granule = min(cast_size, *(regions[number][1][0] for number in sharers))
        size = (max(layouts[number][0].packed_bytes for number in sharers) // granule + 1) * _STAMP_BYTES
        places[storage] = (end, end + size, granule.bit_length() - 1)
        end += 2 * size
    return _Plan(layouts, [places.get(each[0]) for each in regions], end if places else 0)


class RegionTable:
    """The Region records of one launch after another."""

    def __init__(self) -> None:
        self.records = b""
        self.last_stamps = 0  # As in State.
        self._plan: _Plan | None = None  # Kept alive for the launch.
        self._shadow = Pages(_KEPT_SHADOW_BYTES)

    def describe(self, bounds: Sequence[Bounds], written: Sequence[int], programs: int, cast_size: int) -> None:
        """`written` numbers the bounds that the kernel may write through. Views of one storage share a shadow."""
        firsts: dict[int, int] = {}
        regions = [
            (firsts.setdefault(each.readable.address, number), each.readable[1:], each.writable[1:])
            for number, each in enumerate(bounds)
        ]
        self._plan = plan = _plan(tuple(regions), tuple(written) if programs > 1 else (), programs, cast_size)
        if plan.shadow_bytes > len(self._shadow.memory):
            self._shadow = Pages(plan.shadow_bytes)
        base = self._shadow.address
        self.last_stamps = base if plan.shadow_bytes else 0
        self.records = b"".join(
            _REGION.pack(
                each.readable.address,
                readable.address,
                each.writable.address,
                writable.address,
                each.read_only,
                each.input_name is None,
                *((base + shadow[0], base + shadow[1], shadow[2]) if shadow else (0, 0, 0)),
            )
            for each, (readable, writable), shadow in zip(bounds, plan.layouts, plan.shadows, strict=True)
        )

    def trim(self) -> None:
        if len(self._shadow.memory) > _KEPT_SHADOW_BYTES:
            self.forget()

    def forget(self) -> None:
        """Drops all stamps."""
        self._shadow = Pages(_KEPT_SHADOW_BYTES)
