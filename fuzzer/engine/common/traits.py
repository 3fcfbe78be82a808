"""The features of a case that a bug may need, and the edits that take each away.

A wrong value carries no address, so two bugs in one kernel are told apart by which of these each needs.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.encoding import portable
from fuzzer.cases.layouts import Arrangement, with_values
from fuzzer.dtype_names import dtype_name
from fuzzer.dtypes import DTYPES, NAMES, Array, is_float, widened
from fuzzer.engine.common.messages import Bucket, Symptom
from fuzzer.faults import Fault, Kind
from fuzzer.portable import StrEnum
from fuzzer.steps import STEPS, split_step, without_steps

SHORT_SIZE = 16  # An axis of at most this length is not long.
VALUE_KINDS = (Kind.MISMATCH, Kind.IMPRECISE)
WRONG_KINDS = (Kind.MISMATCH, Kind.UNINITIALIZED, Kind.INPUT_MODIFIED)  # A kernel ran, and left wrong numbers.
# A Choice of integers up to this is a mode or an axis. One of larger integers is a tile size, which only moves edges.
_LARGEST_FLAG = 4
# From slight to past the overflow of every float type, and once toward underflow.
_SCALES = (1, 16, 2.0**10, 2.0**70, 2.0**-12)


class Trait(StrEnum):
    """IDs hash these values, so none may ever change. People read `conditions`, which has words of its own."""

    LAYOUT = "layout"
    HUGE_STRIDE = "huge stride"
    NON_FINITE = "non-finite"
    LONG = "long"
    EARLIER_CALL = "an earlier call"
    GIVEN = "{} given"
    NARROW_FLOAT = "{} a narrower float"
    NARROW_INTEGER = "{} a narrower integer"
    OPTION = "{}={!r}"


def bucket_of(fault: Fault, case: Case, outline: Outline, tiles: tuple[int, ...]) -> Bucket:
    if fault.kind not in VALUE_KINDS:
        return Bucket(Symptom.of(fault), layout_traits(case) if fault.kind is Kind.OUT_OF_BOUNDS else frozenset())
    sizes = integers(case, outline).values()
    fills_tiles = any(size % tile == 0 for size in sizes for tile in tiles if tile > 1)
    manner = (fills_tiles, *(_class_of(fault.details.get(side)) for side in ("got", "expected")))
    return Bucket(Symptom.of(fault), traits_of(case, outline), manner)


def traits_of(case: Case, outline: Outline) -> frozenset[str]:
    long = any(abs(size) > SHORT_SIZE for size in integers(case, outline).values())
    return frozenset([*removable_traits(case, outline), *[Trait.LONG] * long])


def dtypes_of(case: Case, outline: Outline) -> str:
    """The case's column in the support map: its chosen dtypes, or else its first tensor's."""
    names = (name for name in outline.choices if name in outline.dtype_choices and split_step(name)[0] <= 1)
    chosen = [str(dtype_name(case.inputs[name])) for name in names]
    dtypes = [tensor.values.dtype for tensor in case.tensors.values()]
    floats = list(filter(is_float, dtypes)) if outline.seen else []  # A draft may begin with positions or labels.
    return ", ".join(chosen or [NAMES[dtype] for dtype in (floats or dtypes)[:1]])


def layout_traits(case: Case) -> frozenset[str]:
    strided = [tensor for tensor in drawn_tensors(case).values() if not tensor.is_dense]
    far = any(Arrangement.of(tensor).far is not None for tensor in strided)
    return frozenset([Trait.LAYOUT] * bool(strided) + [Trait.HUGE_STRIDE] * far)


def removable_traits(case: Case, outline: Outline) -> dict[str, Callable[[], Iterator[Edit]]]:
    """Each trait of the case, with ways to be rid of it while changing as little else as can be, plainest first."""
    tensors = drawn_tensors(case)
    traits: dict[str, Callable[[], Iterator[Edit]]] = {}
    if strided := [name for name, tensor in tensors.items() if not tensor.is_dense]:
        traits[Trait.LAYOUT] = lambda: iter([Edit({name: TensorData.dense(tensors[name].values) for name in strided})])
    if any(has_non_finite(tensor) for tensor in tensors.values()):
        traits[Trait.NON_FINITE] = lambda: _made_finite(tensors)
    for name in outline.optional & tensors.keys():
        traits[Trait.GIVEN.format(without_steps(name))] = _replacing(case, name, None)
    for name, options in outline.choices_among(case.inputs).items():
        value, own_name = portable(case.inputs[name]), without_steps(name)
        if name in outline.dtype_choices:
            if (widest := _widest(options)) != value:
                kind = Trait.NARROW_FLOAT if is_float(_dtype(value)) else Trait.NARROW_INTEGER
                traits[kind.format(own_name)] = _replacing(case, name, widest)
        elif _is_flag(options) and repr(value) != repr(options[0]):
            traits[Trait.OPTION.format(own_name, value)] = _replacing(case, name, options[0])
    return traits


def perturbed(case: Case, scale: float = 1) -> dict[str, object]:
    """The float tensors with the same signs and special values, but no two numbers alike and none zero."""
    rng = np.random.default_rng(case.seed)

    def perturb(numbers: Array) -> Array:
        moved = np.where(numbers == 0, np.copysign(2.0**-6, numbers), numbers) * rng.uniform(0.5, 1, numbers.shape)
        with np.errstate(over="ignore"):
            return np.where(np.isfinite(numbers), np.nan_to_num(moved * scale), numbers)

    return _changed(drawn_tensors(case), perturb)


def randomized(case: Case, seed: int, scale: float = 1, integers_too: bool = False) -> dict[str, object]:
    """The tensors with ordinary values in place of their own."""
    rng, values = np.random.default_rng(seed), dict[str, object]()
    for name, tensor in drawn_tensors(case).items():
        if is_float(tensor.values.dtype):
            values[name] = with_values(tensor, np.asarray(scale * rng.standard_normal(tensor.values.shape)))
        elif integers_too:
            values[name] = with_values(tensor, np.asarray(rng.integers(0, 8 + int(scale), tensor.values.shape)))
    return values


def shaken(case: Case, seed: int) -> dict[str, object]:
    """The float tensors a little smaller and with their last digits stirred: new roundings, and little else."""
    rng = np.random.default_rng(seed)
    factor, stir = rng.uniform(0.85, 1), 2.0 ** -(10 + 2 * seed)
    return _changed(drawn_tensors(case), lambda numbers: numbers * factor * rng.uniform(1 - stir, 1, numbers.shape))


def shifted(case: Case, amount: float) -> dict[str, object]:
    return _changed(drawn_tensors(case), lambda numbers: numbers + amount)


def drawn_tensors(case: Case) -> dict[str, TensorData]:
    return {name: tensor for name, tensor in case.tensors.items() if name not in case.derived}


def integers(case: Case, outline: Outline) -> dict[str, int]:
    drawn = {name: value for name, value in case.inputs.items() if name not in case.derived and name != STEPS}
    return {name: value for name, value in drawn.items() if isinstance(value, int) and name not in outline.choices}


def has_non_finite(tensor: TensorData) -> bool:
    with np.errstate(invalid="ignore"):
        return is_float(tensor.values.dtype) and not np.isfinite(tensor.values).all()


def _replacing(case: Case, name: str, value: object) -> Callable[[], Iterator[Edit]]:
    """The same bug often needs other magnitudes to show under another dtype or option."""

    def edits() -> Iterator[Edit]:
        in_all_steps = {each: value for each in case.inputs if without_steps(each) == without_steps(name)}
        yield Edit(in_all_steps)
        for scale in _SCALES:
            yield Edit(perturbed(case, scale) | in_all_steps)

    return edits


def _made_finite(tensors: dict[str, TensorData]) -> Iterator[Edit]:
    rng = np.random.default_rng(0)
    replacements: list[Callable[[Array], Array]] = [
        np.nan_to_num,  # The extremes, once the values are fitted to their bounds.
        lambda numbers: np.where(np.isfinite(numbers), numbers, rng.uniform(1, 2, numbers.shape)),
        lambda numbers: np.where(np.isfinite(numbers), numbers, rng.uniform(-20, -10, numbers.shape)),
    ]
    return (Edit(_changed(tensors, replacement)) for replacement in replacements)


def _changed(tensors: dict[str, TensorData], change: Callable[[Array], Array]) -> dict[str, object]:
    floats = {name: tensor for name, tensor in tensors.items() if is_float(tensor.values.dtype)}
    return {name: with_values(tensor, change(widened(tensor.values))) for name, tensor in floats.items()}


def _dtype(option: object) -> np.dtype[np.generic]:
    return DTYPES[str(dtype_name(option))]


def _widest(options: tuple[object, ...]) -> object:
    """float32 if it is there, since cards have no float64."""
    return max(
        options, key=lambda option: (_dtype(option) == np.float32, is_float(_dtype(option)), _dtype(option).itemsize)
    )


def _is_flag(options: tuple[object, ...]) -> bool:
    return not all(isinstance(option, int | float | tuple) for option in options) or all(
        isinstance(option, int) and abs(option) <= _LARGEST_FLAG for option in options
    )


def _class_of(number: object) -> str:
    text = str(number)
    return text if text in map(str, (math.nan, math.inf, -math.inf)) else "finite"
