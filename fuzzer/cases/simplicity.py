"""The one meaning of "simpler", which decides both a shrink step and which reproducer the corpus keeps."""

from collections.abc import Mapping

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.layouts import Arrangement
from fuzzer.dtypes import Array, widened
from fuzzer.layout import Layout
from fuzzer.steps import STEPS

# Nobody reads further than this, and weighing digits is slow.
_VALUES_READ = 4096
_NON_FINITE_COST = 2000  # Above the cost of any finite number.


def simplicity(case: Case, choices: Mapping[str, tuple[object, ...]] | None = None) -> tuple[object, ...]:
    """Lower is simpler: fewer steps and elements, smaller sizes, plainer layouts, earlier `choices`, plainer values.

    A reader has to take in every element, then has to picture each layout, and only then looks at digits.
    """
    choices = {name: options for name, options in (choices or {}).items() if name in case.inputs}
    drawn = [value for name, value in case.inputs.items() if name not in (*case.derived, *choices)]
    tensors = [each for each in drawn if isinstance(each, TensorData)]
    return (
        case.inputs.get(STEPS, 0),
        case.elements,
        sum(abs(each) if isinstance(each, int) else len(each) for each in drawn if isinstance(each, int | tuple)),
        [(each.size, each.span, len(repr(each))) for each in drawn if isinstance(each, Layout)],
        np.sum([(0, 0), *map(_layout_cost, tensors)], axis=0).tolist(),
        [list(map(repr, options)).index(repr(case.inputs[name])) for name, options in choices.items()],
        np.sum([(0, 0, 0), *(value_cost(tensor.values) for tensor in tensors)], axis=0).tolist(),
        sum(tensor.values.size for tensor in tensors if tensor.repeated_to),
        [(len(repr(each)), abs(each)) for each in drawn if isinstance(each, float)],
    )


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
