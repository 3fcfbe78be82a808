"""Describes to the native checks which bytes a launch may touch, and gives them shadow memory to find races with."""

import ctypes
import functools
import struct
from collections.abc import Sequence

from fuzzer.backends.emulator.runtime.records import Region
from fuzzer.backends.host import Bounds, View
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


def _layout(view: View) -> _Layout:
    return _cached_layout(view.itemsize, view.shape, view.strides)


class RegionTable:
    """The Region records of one launch after another."""

    def __init__(self) -> None:
        self.records = b""
        self.last_stamps = 0  # As in State.
        self._layouts: list[tuple[_Layout, _Layout]] = []  # Kept alive for the launch.
        self._shadow = Pages(_KEPT_SHADOW_BYTES)

    def describe(self, bounds: Sequence[Bounds], written: Sequence[int], programs: int, cast_size: int) -> None:
        """`written` numbers the bounds that the kernel may write through. Views of one storage share a shadow."""
        self._layouts = [(_layout(each.readable), _layout(each.writable)) for each in bounds]
        shadows = self._place_shadows(bounds, written if programs > 1 else (), programs, cast_size)
        self.records = b"".join(
            _REGION.pack(
                each.readable.address,
                readable.address,
                each.writable.address,
                writable.address,
                each.read_only,
                each.input_name is None,
                *shadows.get(each.readable.address, (0, 0, 0)),
            )
            for each, (readable, writable) in zip(bounds, self._layouts, strict=True)
        )

    def _place_shadows(
        self, bounds: Sequence[Bounds], written: Sequence[int], programs: int, cast_size: int
    ) -> dict[int, tuple[int, int, int]]:
        """Writers, readers and granule shift, by the start of the storage."""
        places, end = {}, programs * _STAMP_BYTES
        for start in {bounds[number].readable.address for number in written}:
            sharers = [number for number, each in enumerate(bounds) if each.readable.address == start]
            granule = min(cast_size, *(bounds[number].readable.itemsize for number in sharers))
            size = (max(self._layouts[number][0].packed_bytes for number in sharers) // granule + 1) * _STAMP_BYTES
            places[start] = (end, end + size, granule.bit_length() - 1)
            end += 2 * size
        if end > len(self._shadow.memory):
            self._shadow = Pages(end)
        base = self._shadow.address
        self.last_stamps = base if places else 0
        return {start: (base + writers, base + readers, shift) for start, (writers, readers, shift) in places.items()}

    def trim(self) -> None:
        if len(self._shadow.memory) > _KEPT_SHADOW_BYTES:
            self.forget()

    def forget(self) -> None:
        """Drops all stamps."""
        self._shadow = Pages(_KEPT_SHADOW_BYTES)
