"""Makes a failing case as simple as it can be: sizes first, then layouts and options, then single elements.

It knows a target only through `fit` and `fails`, so it shrinks any case, stored or mutated, and outlives crashes.
Every step keeps the case failing and makes it simpler, so stopping at any moment leaves a valid reproducer.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.domain import PLAIN_VALUES
from fuzzer.cases.edits import Cut, Edit, Outline
from fuzzer.cases.layouts import Arrangement, with_values
from fuzzer.cases.simplicity import rounded, simplicity, value_cost
from fuzzer.dtypes import Array, bits, widened
from fuzzer.engine.common.traits import SHORT_SIZE, drawn_tensors, integers
from fuzzer.layout import Layout, simpler_layouts
from fuzzer.steps import STEPS, split_step

Value = TypeVar("Value")

_PLACES_TO_CUT = 6  # Besides an axis's two ends.
_MOST_PIECES = 64  # A tensor's values are simplified in up to this many runs, and as many distinct values.
# Where no value can be spared, as in a long sum's rounding error, trying them all takes thousands of cases.
MOST_VALUE_TRIES = 500
_BISECTION_SECONDS = 8  # For all the sizes of a large case.


class Shrinker:
    def __init__(
        self,
        case: Case,
        outline: Outline,
        fit: Callable[[Case, Edit], Case | None],
        fails: Callable[[Case], bool],
        has_time: Callable[[], bool],
        wary: bool = False,
        value_tries: int = MOST_VALUE_TRIES,
    ) -> None:
        """A `wary` shrinker does not leap over sizes that pass, where a different bug of the same look may wait."""
        self.case, self.outline, self.wary = case, outline, wary
        self._fit, self._fails, self._has_time = fit, fails, has_time
        self._key, self._value_tries = simplicity(case, outline.choices), value_tries
        self._bisection_ends = time.monotonic() + _BISECTION_SECONDS

    def shrink(self) -> Case:
        self._until_stuck(self._sizes, self._layouts, self._options, self._periods, self._values, self._floats)
        return self.case

    def shrink_layouts(self) -> Case:
        self._until_stuck(self._layouts)
        return self.case

    def shrink_sizes(self) -> Case:
        self._until_stuck(self._sizes)
        return self.case

    def is_threshold(self, name: str) -> bool:
        """Whether the failure stays as this size grows, as opposed to coming and going with its remainder."""
        size = self.case.inputs[name]
        assert isinstance(size, int)
        grown = (self._fit(self.case, Edit({name: larger})) for larger in (size + 1, size * 4 // 3, size * 3 // 2 + 1))
        return all(self._fails(case) for case in grown if case)

    def _until_stuck(self, *passes: Callable[[], None]) -> None:
        before = None
        while before is not self.case and self._has_time():
            before = self.case
            for one_pass in passes:
                one_pass()

    def _take(self, edits: Iterable[Edit]) -> bool:
        """Takes the first edit that gives a simpler case that still fails."""
        for edit in itertools.takewhile(lambda _: self._has_time(), edits):
            case = self._fit(self.case, edit)
            if case and (key := simplicity(case, self.outline.choices)) < self._key and self._fails(case):
                self.case, self._key = case, key
                return True
        return False

    def _drawn(self, case: Case, kind: type[Value]) -> dict[str, Value]:
        drawn = {name: value for name, value in case.inputs.items() if name not in case.derived}
        return {
            name: value for name, value in drawn.items() if isinstance(value, kind) and name not in self.outline.choices
        }

    def _batches(self, case: Case) -> dict[str, tuple[int, ...]]:
        return self._drawn(case, tuple)

    def _steps(self) -> None:
        """Drops stretches of steps, the longest first."""
        while isinstance(count := self.case.inputs.get(STEPS), int):
            stretches = (
                (start, length) for length in range(count - 1, 0, -1) for start in range(count - length, -1, -1)
            )
            if not self._take(Edit({STEPS: count - length}, Cut(start, count)) for start, length in stretches):
                return

    def _sizes(self) -> None:
        self._steps()
        self._take(Edit({name: None}) for name in sorted(self.outline.optional))
        for name in self._batches(self.case):
            while self._take(_smaller_batches(name, self._batches(self.case)[name])):
                pass
        for name in self._drawn(self.case, Layout):
            while self._take(Edit({name: each}) for each in simpler_layouts(self._drawn(self.case, Layout)[name])):
                pass
        sizes = integers(self.case, self.outline)
        for name in sorted(sizes, key=lambda name: -abs(sizes[name])):
            self._size((name,))
        for names in itertools.combinations(sizes, 2):  # For an `assume` that ties two sizes together.
            one, other = (self.case.inputs[name] for name in names)
            if one == other != 1:
                self._size(names)
        if STEPS in self.case.inputs:  # Several steps may have to name the same slot.
            for value in sorted(set(integers(self.case, self.outline).values())):
                now = integers(self.case, self.outline)
                if len(alike := tuple(name for name in now if now[name] == value and split_step(name)[0])) > 2:
                    self._size(alike)

    def _size(self, names: tuple[str, ...]) -> None:
        def current() -> int:
            return integers(self.case, self.outline)[names[0]]

        def leap() -> None:
            small = [size for size in ((1, 8) if self.case.is_large else (0, 1, 2, 3, 4, 8)) if size < abs(current())]
            self._take(edit for size in small for edit in _cuts(names, current(), abs(current()) - size, places=0))

        if not self.wary:
            leap()
        if self.case.is_large:
            self._bisect(names)
            return
        removed = 1 << abs(current()).bit_length()
        while removed:
            # Powers of two keep a size's remainder, which is what many bugs turn on.
            if removed > (abs(current()) + 1) // 2 or not self._take(_cuts(names, current(), removed, _PLACES_TO_CUT)):
                removed //= 2
        if self.wary and self._has_time() and (abs(current()) <= SHORT_SIZE or not self.is_threshold(names[0])):
            leap()

    def _bisect(self, names: tuple[str, ...]) -> None:
        """A try of a large case is slow, and as a rule it was aimed at its threshold, so one less is tried first."""

        def takes(size: int) -> bool:
            return time.monotonic() < self._bisection_ends and self._take([Edit(dict.fromkeys(names, size))])

        passing, size = 0, integers(self.case, self.outline)[names[0]]
        if size > 1 and (takes(size - 1) or takes(size // 2)):
            while (size := integers(self.case, self.outline)[names[0]]) - passing > 1:
                passing = passing if takes(middle := (passing + size) // 2) else middle

    def _periods(self) -> None:
        for name, tensor in drawn_tensors(self.case).items():
            if tensor.repeated_to and tensor.values.size > 1:
                periods = [*(np.full(1, each, tensor.values.dtype) for each in (0, 1)), tensor.values[:1]]
                self._take(Edit({name: with_values(tensor, each)}) for each in periods)

    def shift_to(self, index: list[int]) -> None:
        """An integer such as a seed may be added to each element's place, which then needs no elements before it."""
        tensors, numbers = drawn_tensors(self.case), integers(self.case, self.outline)
        shapes = [each.shape for each in tensors.values() if len(each.shape) == len(index) and not each.repeated_to]
        if index and shapes and all(at < size for at, size in zip(index, shapes[0], strict=True)):
            place, ones = (
                int(np.ravel_multi_index(index, shapes[0])),
                dict.fromkeys(numbers.keys() & self.outline.sizes, 1),
            )
            alone = {
                name: TensorData.dense(each.values.flat[[place]])
                for name, each in tensors.items()
                if each.shape == shapes[0]
            }
            self._take(Edit({**alone, **ones, name: numbers[name] + place}) for name in numbers if name not in ones)

    def _layouts(self) -> None:
        for name in drawn_tensors(self.case):
            while (tensor := self.case.tensors[name]) and not tensor.is_dense:
                if not self._take(
                    Edit({name: each.arrange(tensor.values)}) for each in Arrangement.of(tensor).simpler()
                ):
                    break

    def _options(self) -> None:
        for name, options in self.outline.choices_among(self.case.inputs).items():
            self._take(Edit({name: option}) for option in options)
            sizes = integers(self.case, self.outline).values()
            if max(sizes, default=0) > 2 and all(isinstance(option, int) for option in options):
                for option in options:
                    self._try_smaller_with(name, option)

    def _try_smaller_with(self, name: str, option: object) -> None:
        """Under another tile size, the same bug may need fewer elements."""
        case = self._fit(self.case, Edit({name: option})) if option != self.case.inputs[name] else None
        if case and self._has_time() and self._fails(case):
            rival = Shrinker(case, self.outline, self._fit, self._fails, self._has_time, self.wary)
            rival.shrink_sizes()
            if rival._key < self._key:
                self.case, self._key = rival.case, rival._key

    def _values(self) -> None:
        """Coarse steps on every tensor come before fine ones on any, since the tries may run out."""
        sizes = {name: tensor.values.size for name, tensor in drawn_tensors(self.case).items()}
        for pieces in (1 << power for power in range(_MOST_PIECES.bit_length())):
            for name, size in sizes.items():
                for run in np.array_split(np.arange(size), min(pieces, size)) if pieces < 2 * size else ():
                    self._take(self._settings(name, run, PLAIN_VALUES[: 2 if pieces > 1 else 3]))
        for name in sizes:
            for value in _distinct(self.case.tensors[name].values):
                places = np.flatnonzero(bits(self.case.tensors[name].values) == bits(value))
                self._take(self._settings(name, places, _simpler_numbers(widened(value).item())))

    def _settings(self, name: str, places: Array, numbers: Iterable[float]) -> Iterator[Edit]:
        """Puts each number in those places, if that is any simpler."""
        tensor = self.case.tensors[name]
        places = places[places < tensor.values.size]  # Its size may be derived from values that have since shrunk.
        before = value_cost(tensor.values.flat[places])
        for number in itertools.takewhile(lambda _: self._value_tries, numbers):
            values = tensor.values.copy()
            with np.errstate(all="ignore"):
                values.flat[places] = np.array(number).astype(values.dtype)
            if value_cost(values.flat[places]) < before:
                self._value_tries -= 1
                yield Edit({name: with_values(tensor, values)})

    def _floats(self) -> None:
        for name, value in self._drawn(self.case, float).items():
            self._take(Edit({name: float(f"{number:.3g}")}) for number in _simpler_numbers(value))


def _cuts(names: tuple[str, ...], size: int, removed: int, places: int) -> Iterator[Edit]:
    """Ways to take `removed` off a size: from its end, from its start, and from places between."""
    kept = abs(size) - removed
    between = [min(removed * step, kept) for step in range(1, places + 1)] if removed * places >= kept else []
    between = between or [kept * step // (places + 1) for step in range(1, places + 1)]
    for start in dict.fromkeys([kept, 0, *between]):
        yield Edit(dict.fromkeys(names, kept if size > 0 else -kept), Cut(start, abs(size)))


def _smaller_batches(name: str, sizes: tuple[int, ...]) -> Iterator[Edit]:
    for axis, size in enumerate(sizes):
        yield Edit({name: (*sizes[:axis], *sizes[axis + 1 :])})
        for kept in {(size + 1) // 2, size - 1} - {0, size}:
            for start in (kept, 0):
                yield Edit({name: (*sizes[:axis], kept, *sizes[axis + 1 :])}, Cut(start, size))


def _distinct(values: Array) -> list[Array]:
    found = np.unique(bits(values)).view(values.dtype)
    return [found[index : index + 1] for index in range(len(found))] if len(found) <= _MOST_PIECES else []


def _simpler_numbers(number: float) -> Iterator[float]:
    """Round numbers, and none found by bisection: the least that fails does so by a hair, and reads badly."""
    yield from PLAIN_VALUES
    if math.isnan(number):
        yield from (-math.inf, math.inf)
    if number and not math.isnan(number):
        exponent = math.log10(abs(number)) if math.isfinite(number) else 39
        toward = 1 if exponent > 0 else -1
        powers = [power for power in (1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 38) if power < abs(exponent) + 1]
        for power in powers:
            for digit in (1, 2, 5):
                yield math.copysign(digit * 10.0 ** (toward * power), number)
        yield from (rounded(np.array(number), digits).item() for digits in (1, 2, 3))
