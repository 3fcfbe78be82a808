"""How each size reaches the kernels, which says whether it may vary and how far."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from fuzzer.drafting.inference.sizes import TILE, Reach, Shapes, Size, agree, varies
from fuzzer.drafting.records import Call, Number

_HEAD = re.compile("head_?(size|dim)", re.IGNORECASE)
_PARTS = (8, 4, 2)
# A tile that grows with its size overflows the chip's buffer at some point, which no test promised to go past.
_SAFE_TILE = 2048
_LARGEST_TILE = 16384
_LIMITS = range(128, 8193)  # A power of two in a launcher's code may be where it starts to split a row.
_TILES = {1 << power for power in range(4, 15)}
_LEAST_DOT = 16


def _numbers(call: Call) -> list[Number]:
    return [each for launch in call.launches for each in launch.numbers if "stride" not in each.name.lower()]


def _is_tile(number: Number, call: Call) -> bool:
    """Whatever its name, if the launcher has it written in and the kernel masks it."""
    return number.is_constant and (
        bool(TILE.search(number.name)) or (number.is_masked and number.value in call.literals)
    )


def _at_run_time(call: Call) -> set[int]:
    grids = {size for launch in call.launches for size in launch.grid}
    return grids | {each.value for each in _numbers(call) if not (each.is_constant or TILE.search(each.name))}


def _as_bound(call: Call) -> set[int]:
    return {each.value for each in _numbers(call) if each.is_bound and not TILE.search(each.name)}


def _count_in_grid(value: int, call: Call) -> int:
    """Its count of tiles, if a grid has that, or else 0."""
    found = [0]
    for launch in call.launches:
        tiles = {each.value for each in launch.numbers if _is_tile(each, call)} | {
            n for n in call.literals if n in _TILES
        }
        found += {-(-value // tile) for tile in tiles if tile > 1} & set(launch.grid)
    return max(found)


def _counts_of_heads(width: int, call: Call) -> set[int]:
    """That a row holds side by side, unless something else may account for that number."""
    heads = {each for name, each in call.arguments.items() if type(each) is int and each > 1 and _HEAD.search(name)}
    others = {size for each in call.tensors for size in each.shape} | {e.value for e in _numbers(call) if e.is_constant}
    others |= {each for each in call.arguments.values() if type(each) is int}
    return {width // each for each in heads if not width % each} - others - {1}


def assess(shapes: Shapes, calls: Sequence[Call]) -> None:
    for size in shapes.sizes:
        _Assessment(size, shapes, calls).settle()


class _Assessment:
    def __init__(self, size: Size, shapes: Shapes, calls: Sequence[Call]) -> None:
        self._size, self._shapes = size, shapes
        self._is_last = any(words[-1:] == [size] for words in shapes.of.values())
        self._seen = [(i, value, calls[i]) for i, value in size.series.items() if value > 1 and calls[i].launches]

    def _always(self, holds: Callable[[int, Call], bool]) -> bool:
        return bool(self._seen) and all(holds(value, call) for _, value, call in self._seen)

    def settle(self) -> None:
        size = self._size
        size.step = self._step()
        size.is_direct = self._always(lambda value, call: value in _at_run_time(call))
        is_bound = self._always(lambda value, call: value in _as_bound(call))
        is_constant = self._always(lambda v, call: any(e.value == v and not _is_tile(e, call) for e in _numbers(call)))
        # A launcher may have a kernel for round sizes, and one for all others.
        has_fallback = any(v.bit_count() > 1 and v in _at_run_time(call) | _as_bound(call) for _, v, call in self._seen)
        if size.is_direct or is_bound or (is_constant and has_fallback):
            size.reach = Reach.FREELY
        elif is_constant:
            size.reach = Reach.AS_CONSTANT
        elif self._is_part_of_a_number() or not self._touches_a_kernel():
            size.reach = Reach.FREELY
        else:
            size.reach = Reach.NEVER
        self._set_range(is_compiled_in=is_bound and not size.is_direct)

    def _products(self, index: int) -> Iterator[int]:
        """Of it and any of the other axes of a tensor that has it."""
        for column, words in self._shapes.of.items():
            if self._size in words and index in column.tensors:
                others = list(column.tensors[index].shape)
                own = others.pop(len(others) - 1 - words[::-1].index(self._size))
                for count in range(len(others) + 1):
                    yield from (own * math.prod(each) for each in itertools.combinations(others, count))

    def _is_part_of_a_number(self) -> bool:
        counts = []
        for index, value, call in self._seen:
            groups = {
                each for name, each in call.arguments.items() if type(each) is int and each > 1 and "group" in name
            }
            products = set(self._products(index))
            values = {each // part for each in products for part in (1, self._size.step, *groups) if not each % part}
            values |= _counts_of_heads(value, call) if self._is_last else set()
            is_told = values & (_at_run_time(call) | _as_bound(call))
            counts.append(2 if is_told else max((_count_in_grid(value, call) for value in values), default=0))
        return all(counts) and max(counts, default=2) > 1

    def _touches_a_kernel(self) -> bool:
        """Otherwise it is torch's business alone."""
        columns = [column for column, words in self._shapes.of.items() if self._size in words]
        for index, _, call in self._seen:
            storages = {each.tensors[index].storage for each in columns if index in each.tensors}
            if any(each.storage in storages for launch in call.launches for each in launch.pointers):
                return True
        return self._always(lambda v, call: any(v in each.shape for one in call.launches for each in one.pointers))

    def _step(self) -> int:
        """Whoever takes a half of it, or a quarter, needs it to have one."""
        common = math.gcd(*self._size.series.values())
        named = (e for _, v, call in self._seen for e in _numbers(call) if e.value == v and not _is_tile(e, call))
        parts = {divisor for each in named for divisor in each.divisors if divisor in _PARTS}
        for _, value, call in self._seen[:1]:
            widths = {value // width for width in _widths(call) if 1 < width < value}
            parts |= {part for part in {*_PARTS, *widths} if part > 1 and not common % part and self._is_divided(part)}
        return math.lcm(*(part for part in parts if not common % part))

    def _is_divided(self, part: int) -> bool:
        """Whether that share of it went to a kernel, or is the width of a result, and is no size of its own."""
        series = {index: value // part for index, value, _ in self._seen}
        is_telling = self._is_last or varies(series)
        if not is_telling or set(series.values()) == {1} or any(agree(e.series, series) for e in self._shapes.sizes):
            return False

        def is_passed(value: int, call: Call) -> bool:
            return any(
                each.value * part == value and (varies(series) or not _is_tile(each, call)) for each in _numbers(call)
            )

        is_returned = self._is_last and self._always(lambda value, call: value // part in _widths(call))
        return is_returned or (part in _PARTS and self._always(is_passed))

    def _is_in_tile(self) -> bool:
        """Whether some tile seems to grow with it."""
        tiles: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for _, value, call in self._seen:
            for name, tile in {each.name: each.value for each in _numbers(call) if each.is_constant}.items():
                tiles[name].append((value // self._size.step, tile))
        for pairs in (each for each in tiles.values() if len(each) == len(self._seen)):
            if any(all(tile == _rounded(value * times) for value, tile in pairs) for times in (1, self._size.step)):
                return True
            if self._is_last and len({tile for _, tile in pairs}) > 1 and all(value <= tile for value, tile in pairs):
                return True
        return False

    def _set_range(self, is_compiled_in: bool) -> None:
        """Far enough for a second tile."""
        size, most = self._size, max(self._size.series.values())
        calls = [call for _, _, call in self._seen]
        tiles = {each.value for call in calls for each in _numbers(call) if each.is_constant}
        limits = {each for call in calls for each in call.literals if each in _LIMITS and each.bit_count() == 1}
        is_in_tile = self._is_in_tile()
        is_passed = self._always(lambda v, call: any(each.value == v for each in _numbers(call)))
        if is_in_tile or is_compiled_in:
            cap = max((each for each in limits if each >= most and is_in_tile), default=0)
            size.most = max(_rounded(most), min(max(2 * most, 64), _SAFE_TILE), 2 * cap)
            size.at_least = 2 * cap
            if any(launch.has_dot for call in calls for launch in call.launches) and is_in_tile:
                size.least = min(_LEAST_DOT, *size.series.values())
        elif is_passed or self._is_last:
            tile = max((each for each in (*tiles, *limits) if each <= _LARGEST_TILE), default=0)
            size.at_least = tile * (4 if tile <= 512 else 2)


def _widths(call: Call) -> set[int]:
    return {width for each in call.results for width in each.shape[-1:]}


def _rounded(value: int) -> int:
    return 1 << (value - 1).bit_length()
