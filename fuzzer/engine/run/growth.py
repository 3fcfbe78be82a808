"""Tells from small cases how a launcher's grids and tensors grow with its sizes, and so where they pass a threshold."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Mapping

from fuzzer.backends.interface import Launch
from fuzzer.cases.case import Case

Sizes = dict[str, int]
# What grows: a kernel's programs in all its launches, the elements of one of its arguments, or those of an input.
Measure = tuple[str, int]
PROGRAMS = -1
_LONGEST = 1 << 40


def measured(launches: Iterable[Launch], case: Case) -> Counter[Measure]:
    measures = Counter({(f"input {name}", 0): tensor.size for name, tensor in case.tensors.items()})
    variants = Counter[tuple[str, str]]()
    for launch in launches:
        variants[variant := (launch.kernel, repr(launch.constants))] += math.prod(launch.grid)
        measures[launch.kernel, PROGRAMS] = max(measures[launch.kernel, PROGRAMS], variants[variant])
        for place, extent in enumerate(launch.extents):
            measures[launch.kernel, place] = max(measures[launch.kernel, place], extent)
    return measures


class Growth:
    """Takes each measure for a product, with one factor for each size that is linear beyond the last two cases."""

    def __init__(self, least: Sizes, measures: Counter[Measure]) -> None:
        self.least, self._base = least, measures
        self._points = {name: [(size, measures)] for name, size in least.items()}

    def add(self, name: str, size: int, measures: Counter[Measure]) -> None:
        """Of a case in which only this size has grown. They come in order."""
        if size > self._points[name][-1][0]:
            self._points[name].append((size, measures))

    @property
    def measures(self) -> list[Measure]:
        return list(dict.fromkeys(key for points in self._points.values() for _, each in points for key in each))

    def predict(self, measure: Measure, sizes: Mapping[str, int]) -> float:
        base = max(self._base[measure], 1)
        return base * math.prod(max(self._alone(measure, name, size) / base, 1) for name, size in sizes.items())

    def extent(self, sizes: Mapping[str, int]) -> float:
        return max((self.predict(each, sizes) for each in self.measures if each[1] != PROGRAMS), default=1)

    def cheapest_beyond(self, measure: Measure, threshold: int, highs: Sizes) -> Sizes | None:
        """Sizes at which the measure just passes the threshold, in few elements. None if the largest do not."""

        def gain(name: str) -> float:
            more, cost = self.predict(measure, {name: highs[name]}), self.extent({name: highs[name]})
            return math.log(more / max(self._base[measure], 1)) / math.log(1.01 * cost / self.extent({}))

        sizes: Sizes = {}
        for name in sorted(filter(gain, highs), key=gain, reverse=True):
            if self.predict(measure, sizes | {name: highs[name]}) > threshold:
                return sizes | {name: self._least_beyond(measure, threshold, sizes, name, highs[name])}
            sizes[name] = highs[name]
        return None

    def _least_beyond(self, measure: Measure, threshold: float, others: Sizes, name: str, high: int) -> int:
        def predict(size: int) -> float:
            return self.predict(measure, others | {name: size})

        return bisect.bisect_right(range(min(high, _LONGEST)), threshold, self.least[name], key=predict)

    def largest_within(self, elements: float, highs: Sizes) -> Sizes:
        """All these sizes at their highest, but the longest cut until no tensor has more elements."""

        def capped(cap: int) -> Sizes:
            return {
                name: max(min(high, cap), self.least[name]) if self._matters(name) else high
                for name, high in highs.items()
            }

        caps = range(1, min(max(highs.values(), default=1), _LONGEST) + 1)
        return capped(max(bisect.bisect_right(caps, elements, key=lambda cap: self.extent(capped(cap))), 1))

    def _matters(self, name: str) -> bool:
        return self.extent({name: self._points[name][-1][0]}) > self.extent({})

    def _alone(self, measure: Measure, name: str, size: int) -> float:
        points = self._points[name]
        if len(points) == 1:
            return self._base[measure]
        after = min(max(bisect.bisect_left(points, size, key=lambda point: point[0]), 1), len(points) - 1)
        (x0, before), (x1, measures) = points[after - 1 : after + 1]
        return before[measure] + (measures[measure] - before[measure]) * (size - x0) / (x1 - x0)
