"""The one meaning of "simpler", which decides both a shrink step and which reproducer the corpus keeps."""

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.layouts import Arrangement
from fuzzer.dtypes import Array, widened

# Nobody reads further than this, and weighing digits is slow.
_VALUES_READ = 4096
_NON_FINITE_COST = 2000  # Above the cost of any finite number.


def simplicity(case: Case) -> tuple[float, ...]:
    """Lower is simpler: fewer elements, then plainer layouts, then plainer values.

    A reader has to take in every element, then has to picture each layout, and only then looks at digits.
    """
    tensors = [tensor for name, tensor in case.tensors.items() if name not in case.derived]
    layouts = np.sum([(0, 0), *map(_layout_cost, tensors)], axis=0)
    values = np.sum([(0, 0, 0), *(value_cost(tensor.values) for tensor in tensors)], axis=0)
    return (case.elements, *layouts.tolist(), *values.tolist())


def _layout_cost(tensor: TensorData) -> tuple[int, int]:
    if tensor.is_dense:
        return 0, 0
    layout = Arrangement.of(tensor)
    reordered = layout.order != Arrangement.dense(len(layout.order)).order
    features = 1 + reordered + sum(map(bool, (*layout.gaps, layout.offset))) + len(layout.broadcast)
    return features + 4 * (layout.far is not None), sum(layout.gaps) + layout.offset


def value_cost(values: Array) -> tuple[float, float, float]:
    numbers = widened(values).ravel()
    nonzero = (numbers != 0) | np.signbit(numbers)
    others = numbers[nonzero & (numbers != 1)]
    return others.size, int(nonzero.sum()), float(_number_costs(others[:_VALUES_READ], values.dtype).sum())


def _number_costs(numbers: Array, dtype: np.dtype[np.generic]) -> Array:
    """Fewer significant digits first, then nearer to 1, then positive."""
    finite = np.isfinite(numbers)
    ordinary = np.where(finite & (numbers != 0), numbers, 1)
    digits = sum(_as_held(rounded(ordinary, count), dtype) != ordinary for count in (1, 2, 3))
    costs = 400 * digits + np.abs(np.log10(np.abs(ordinary))) + 0.1 * np.signbit(numbers) + 0.01 * (numbers != 0)
    return np.asarray(np.where(finite, costs, _NON_FINITE_COST + np.isnan(numbers)))


def _as_held(numbers: Array, dtype: np.dtype[np.generic]) -> Array:
    with np.errstate(all="ignore"):
        return widened(numbers.astype(dtype))


def rounded(numbers: Array, digits: int) -> Array:
    """To so many significant decimal digits. Zeros and non-finite numbers stay."""
    with np.errstate(all="ignore"):
        unit = 10 ** (np.floor(np.log10(np.abs(numbers))) - digits + 1)
        result = np.rint(numbers / unit) * unit
    return np.where(np.isfinite(result), result, numbers)
