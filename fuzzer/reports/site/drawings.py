"""The geometry of a finding's two pictures and of a run's charts. The templates turn it into SVG."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fuzzer.corpus.records import Picture, Sample, SizeGrid

_WIDTH, _MOST_HEIGHT = 480, 180
_LARGEST_CELL = 36  # Pixels. A picture of three elements should not fill the page.
_GRID_ROW = 26
_MOST_EDGES = 128  # More would hide the picture.
_LABEL_GAP = {"across": 36, "down": 14}
_OUTCOMES = {"x": "fails", ".": "passes"}
CHART_WIDTH, CHART_HEIGHT = 300, 130
_MOST_STEPS = 4
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


@dataclass(frozen=True)
class Edges:
    """Where tiles of one size would meet, along one axis."""

    tile: int
    marks: list[tuple[int, float]]  # An index, and its pixel.
    labels: list[tuple[int, float]]  # Those of the marks that have room for a number.


@dataclass(frozen=True)
class Axis:
    name: str
    extent: int
    pixels: float
    edges: list[Edges]
    likeliest: int | None  # The tile size that is drawn first.


@dataclass(frozen=True)
class ErrorMap:
    picture: Picture
    across: Axis
    down: Axis
    wrong: str  # An SVG path.


@dataclass(frozen=True)
class SizeMap:
    across: str
    down: str | None
    columns: list[int]
    rows: list[int]  # Empty if there is one axis.
    cell: tuple[int, int]  # Its width and height.
    paths: dict[str, str]  # In SVG, by outcome. A shape for each cell would double the time that a page takes.


def error_map(picture: Picture) -> ErrorMap | None:
    *leading, columns = picture.shape or [1]
    rows, (cell_rows, cell_columns) = math.prod(leading), picture.cell
    if not (rows and columns and picture.rows):
        return None
    width = min(_WIDTH, _LARGEST_CELL * columns)
    height = min(_MOST_HEIGHT, _LARGEST_CELL * rows)
    stretches = [
        (row * cell_rows, run.start() * cell_columns, min(run.end() * cell_columns, columns))
        for row, line in enumerate(picture.rows)
        for run in re.finditer("x+", line)
    ]
    wrong = "".join(
        f"M{start * width / columns:.1f} {top * height / rows:.1f}H{end * width / columns:.1f}"
        f"V{min(top + cell_rows, rows) * height / rows:.1f}H{start * width / columns:.1f}z"
        for top, start, end in stretches
    )
    wrong_columns = ["x" in column for column in zip(*picture.rows, strict=False)]
    wrong_rows = ["x" in line for line in picture.rows]
    tiles = sorted({tile for tile in picture.tiles if tile > 1})
    across = _axis("across", columns, columns, width, tiles, _bounds(wrong_columns, cell_columns), tiles)
    # Of two tile sizes, one is probably the rows'. A single one mostly tiles only the last axis.
    spare = [tile for tile in tiles if len(tiles) == 2 and tile != across.likeliest]
    down = _axis("down", rows, leading[-1] if leading else 1, height, tiles, _bounds(wrong_rows, cell_rows), spare)
    return ErrorMap(picture, across, down, wrong)


def _bounds(wrong: Sequence[bool], cell: int) -> set[int]:
    """Where the errors start and stop. Gaps in between are mostly values that happen to agree."""
    places = [place for place, is_wrong in enumerate(wrong) if is_wrong]
    return {places[0] * cell, (places[-1] + 1) * cell} if places else set()


def _axis(
    name: str, extent: int, period: int, pixels: float, tiles: Sequence[int], bounds: set[int], guesses: Sequence[int]
) -> Axis:
    """Tiles start afresh every `period` indices. Nothing says which size tiles which axis, so the errors choose."""
    edges = []
    for tile in tiles:
        if tile < period and extent // period * math.ceil(period / tile) <= _MOST_EDGES:
            indices = [start + step for start in range(0, extent, period) for step in range(0, period, tile)]
            marks = [(index, round(index * pixels / extent, 1)) for index in indices[1:]]
            edges.append(Edges(tile, marks, _spaced(marks, pixels, _LABEL_GAP[name])))
    scores = [(len(bounds & {index for index, _ in each.marks}), each.tile) for each in edges]
    _, likeliest = max(((fits, tile) for fits, tile in scores if fits or tile in guesses), default=(0, None))
    return Axis(name, extent, pixels, edges, likeliest)


def _spaced(marks: Sequence[tuple[int, float]], pixels: float, gap: int) -> list[tuple[int, float]]:
    """Both ends of the axis have numbers of their own."""
    kept, last = [], 0.0
    for index, pixel in marks:
        if pixel - last >= gap and pixels - pixel >= gap * 0.7:
            kept.append((index, pixel))
            last = pixel
    return kept


def size_map(grid: SizeGrid) -> SizeMap | None:
    if not (grid.axes and any(grid.rows)):
        return None
    (across, columns), *others = grid.axes.items()
    down, rows = others[0] if others else (None, [])
    width, height = min(_LARGEST_CELL, _WIDTH // len(columns)), min(_GRID_ROW, _MOST_HEIGHT // len(grid.rows))
    paths: dict[str, str] = defaultdict(str)
    square = f"h{width - 2}v{height - 2}h{2 - width}z"
    for row, line in enumerate(grid.rows):
        for column, mark in enumerate(line):
            paths[_OUTCOMES.get(mark, "unknown")] += f"M{column * width} {row * height}{square}"
    return SizeMap(across, down, columns, rows, (width, height), paths)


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

    def pixel(time: float, value: float) -> tuple[float, float]:
        return round(time / end * CHART_WIDTH, 1), round((1 - value / levels[-1]) * CHART_HEIGHT, 1)

    points = " ".join("{},{}".format(*pixel(*each)) for each in values)
    x_ticks = [(pixel(tick * seconds, 0)[0], f"{tick} {unit}") for tick in times]
    y_ticks = [(pixel(0, level)[1], f"{level:,}") for level in levels]
    return Chart(title, points, pixel(*values[-1]), x_ticks, y_ticks)


def _ticks(most: float) -> range:
    """Round whole numbers, from 0 to the first that is at least `most`."""
    most = max(most, 1)
    power = 10 ** max(0, math.floor(math.log10(most / _MOST_STEPS)))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * _MOST_STEPS >= most)
    return range(0, math.ceil(most / step) * step + 1, step)
