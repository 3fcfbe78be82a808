"""The geometry of a run's charts over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fuzzer.corpus.records import Sample

WIDTH, HEIGHT = 300, 130
_MOST_STEPS = 4
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


@dataclass(frozen=True)
class Chart:
    title: str
    points: str  # As SVG's polyline takes them.
    last: tuple[float, float]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def over_time(samples: Sequence[Sample]) -> list[Chart]:
    if not samples:
        return []
    rates = [
        (after.seconds, (after.cases - before.cases) / (after.seconds - before.seconds))
        for before, after in pairwise([Sample(0, 0, 0, 0), *samples])
        if after.seconds > before.seconds
    ]
    series: dict[str, list[tuple[float, float]]] = {
        "Cases a second": rates,
        "Coverage": [(sample.seconds, sample.coverage) for sample in samples],
        "Findings": [(sample.seconds, sample.findings) for sample in samples],
    }
    return [_chart(title, values) for title, values in series.items() if values]


def _chart(title: str, values: Sequence[tuple[float, float]]) -> Chart:
    end = max(values[-1][0], 1)
    unit, seconds = next((each for each in _TIME_UNITS if end >= 3 * each[1]), _TIME_UNITS[-1])
    times = [tick for tick in _ticks(end / seconds) if tick * seconds <= end]
    levels = _ticks(max(value for _, value in values))
    pixels = [(round(time / end * WIDTH, 1), round((1 - value / levels[-1]) * HEIGHT, 1)) for time, value in values]
    return Chart(
        title,
        " ".join(f"{x},{y}" for x, y in pixels),
        pixels[-1],
        [(round(tick * seconds / end * WIDTH, 1), f"{tick} {unit}") for tick in times],
        [(round((1 - level / levels[-1]) * HEIGHT, 1), f"{level:,}") for level in levels],
    )


def _ticks(most: float) -> range:
    """Round whole numbers, from 0 to the first that is at least `most`."""
    most = max(most, 1)
    power = 10 ** max(0, math.floor(math.log10(most / _MOST_STEPS)))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * _MOST_STEPS >= most)
    return range(0, math.ceil(most / step) * step + 1, step)
