"""Fits an existing case, edited or stored long ago, to its target's specs."""

import math
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeGuard, cast

import numpy as np

from fuzzer.cases.assembly import Oversized, Rejected, Shape, assemble, derive_again
from fuzzer.cases.budget import Budget, OutOfReach, has_budget
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.domain import Domain
from fuzzer.cases.edits import TOO_LARGE, Edit, Outline
from fuzzer.cases.encoding import portable
from fuzzer.cases.layouts import Arrangement, allows
from fuzzer.cases.periodic import LEAST_PERIODIC, MOST_MAPPED_BYTES, PERIOD
from fuzzer.cases.values import plain_values
from fuzzer.dtypes import Array
from fuzzer.layout import Layout
from fuzzer.steps import MOST_STEPS, STEPS, split_step, step_name
from fuzzer.targets.expressions import Expression
from fuzzer.targets.model import ChoiceInput, LayoutInput, NumberInput, Target, TensorInput, UpstreamInput


@lru_cache(maxsize=256)
def outline(target: Target) -> Outline:
    specs = target.inputs.items()
    choices = {name: tuple(map(portable, spec.options)) for name, spec in specs if isinstance(spec, ChoiceInput)}
    tensors = {name: spec for name, spec in specs if isinstance(spec, TensorInput)}
    highs = _highs(target)
    return Outline(
        choices,
        dtype_choices=frozenset(spec.dtype for spec in tensors.values() if spec.dtype_is_drawn).intersection(choices),
        optional=frozenset(name for name, spec in tensors.items() if spec.optional),
        seen=tuple({name: portable(value) for name, value in call.items()} for call in target.seen),
        sizes=target.sizes,
        highs={name: high for name, high in highs.items() if name not in choices},
        most_elements=sum(
            math.prod(_at_most(size.expression, highs) or 1 for size in spec.shape) for spec in tensors.values()
        ),
        is_inferred=target.is_inferred,
    )


def _highs(target: Target) -> dict[str, int]:
    highs: dict[str, int] = {}
    for name, spec in target.inputs.items():
        if isinstance(spec, ChoiceInput) and all(type(option) is int for option in spec.options):
            highs[name] = max(cast(tuple[int, ...], spec.options))
        elif (bound := _bound_of_size(target, name)) and (high := _at_most(bound, highs)):
            highs[name] = high
    return highs


def _bound_of_size(target: Target, name: str) -> Expression | None:
    spec = target.inputs[name]
    if isinstance(spec, NumberInput):
        return spec.high if spec.whole and name != STEPS else None
    return spec.high if name in target.sizes and _has_lengths(spec) else None


def _has_lengths(spec: object) -> TypeGuard[TensorInput]:
    return isinstance(spec, TensorInput) and spec.dtype.startswith(("int", "uint"))


def _at_most(expression: Expression, highs: dict[str, int]) -> int:
    """0 if it takes a value that only a case has."""
    try:
        return int(expression(highs))
    except (NameError, ArithmeticError, TypeError, ValueError):
        return 0


class TooLarge(Rejected):
    def __init__(self, why: str) -> None:
        super().__init__(TOO_LARGE + why)


def fit(target: Target, case: Case, edit: Edit, limit_bytes: int) -> Case:
    """The nearest valid case: numbers clamped, tensors cropped, grown or converted, `Derived` inputs computed again."""
    try:
        with Budget("a Derived function, or assume,") if has_budget() else nullcontext():
            return assemble(target, _CaseSupplier(case, edit, limit_bytes, target.sizes), case.seed, case.is_large)
    except OutOfReach as reason:
        raise TooLarge(str(reason)) from None


def derived_anew(target: Target, case: Case, names: Collection[str], limit_bytes: int) -> Case:
    """With these `Derived` inputs computed again from the case's seed, and the others as they are."""
    supplier = _CaseSupplier(case, Edit(), limit_bytes)
    return replace(case, inputs=derive_again(target, case.inputs, names, supplier, case.seed))


def _with_edited_steps(inputs: dict[str, Any], edit: Edit) -> dict[str, object]:
    """A shorter sequence loses the steps at the cut, and a longer one starts again."""
    if not isinstance(count := edit.inputs.get(STEPS), int):
        return inputs
    old = list(range(1, inputs[STEPS] + 1))
    start = edit.cut.start if edit.cut else count
    kept = old[:start] + old[start + len(old) - count :] if count < len(old) else old * MOST_STEPS
    names = {name: split_step(name) for name in inputs}
    return {name: inputs[name] for name, (step, _) in names.items() if not step} | {
        step_name(number, local): inputs[name]
        for number, source in enumerate(kept, 1)
        for name, (step, local) in names.items()
        if step == source
    }


class _CaseSupplier:
    def __init__(self, case: Case, edit: Edit, limit_bytes: int, sizes: Collection[str] = ()) -> None:
        self.inputs = {**_with_edited_steps(case.inputs, edit), **edit.inputs}
        self.edit, self.limit_bytes, self.is_large = edit, limit_bytes, case.is_large
        self._seed, self._sizes = case.seed, sizes

    def integer(self, name: str, low: int, high: int) -> int:
        if not isinstance(value := self.inputs.get(name), int):
            raise Rejected(f"it has no integer '{name}'")
        return min(max(value, low), high)

    def real(self, name: str, low: float, high: float) -> float:
        if not isinstance(value := self.inputs.get(name), int | float):
            raise Rejected(f"it has no number '{name}'")
        return float(min(max(value, low), high))

    def choice(self, name: str, options: tuple[object, ...]) -> object:
        for option in options:
            # As text, since 1, 1.0 and True are equal and NaN is not.
            if name in self.inputs and repr(portable(option)) == repr(portable(self.inputs[name])):
                return option
        raise Rejected(f"it has none of the options of '{name}'")

    def batch(self, name: str) -> Shape:
        if not isinstance(sizes := self.inputs.get(name), tuple):
            raise Rejected(f"it has no sizes '*{name}'")
        return sizes

    def layout(self, name: str, spec: LayoutInput) -> Layout:
        if not isinstance(layout := self.inputs.get(name), Layout) or layout.size > spec.max_size:
            raise Rejected(f"it has no layout '{name}' of at most {spec.max_size} elements")
        return layout

    def weigh(self, elements: int, size_in_bytes: int) -> None:
        if self.is_large and size_in_bytes > (MOST_MAPPED_BYTES if elements else self.limit_bytes // 4):
            what = (
                f"its tensors would span over {MOST_MAPPED_BYTES >> 30} GiB"
                if elements
                else "a Derived input would be too large to store"
            )
            raise TooLarge(what)
        if size_in_bytes > self.limit_bytes and not self.is_large:
            raise Oversized(self.limit_bytes)

    def tensor(
        self, name: str, spec: TensorInput, shape: Shape, domain: Domain, may_overlap: bool
    ) -> TensorData | None:
        old = self.inputs.get(name)
        if self.edit.refill and isinstance(old, int):
            old = TensorData.dense(np.full(shape, min(old, domain.high), domain.dtype))
        if old is None and isinstance(spec, UpstreamInput):  # An edit of the case or the target has added an output.
            old = TensorData.dense(np.ones(shape, domain.dtype))
        if old is None and spec.optional:
            return None
        if not isinstance(old, TensorData):
            raise Rejected(f"it has no tensor '{name}'")
        is_periodic = self.is_large and math.prod(shape) > LEAST_PERIODIC
        if self.edit.refill and 0 not in shape and not (name in self._sizes and _has_lengths(spec)):
            rng = np.random.default_rng([self._seed, *name.encode()])
            old = TensorData.dense(plain_values(PERIOD, domain, bool(spec.high and spec.high.names), rng))
        old = TensorData.dense(old.values) if old.repeated_to else _less_an_axis(old, shape)
        values = self._resized(old.values, (min(old.size, PERIOD) or 1,) if is_periodic else shape)
        if spec.high and spec.high.names & self.edit.inputs.keys():
            values = self._following_the_cut(values)
        if values.size:
            values = domain.adopt(values)
        values = values.astype(domain.dtype, copy=False)
        if is_periodic:
            return TensorData.periodic(values, shape)
        if values is old.values:
            data = old
        elif old.is_dense or len(shape) != len(old.shape):
            data = TensorData.dense(values)
        else:
            data = Arrangement.of(old).arrange(values)
        return data if allows(spec.layout, data, may_overlap) else TensorData.dense(values)

    def _resized(self, values: Array, shape: Shape) -> Array:
        if values.shape == shape:
            return values
        if values.ndim != len(shape) or not values.size or not math.prod(shape):
            return np.resize(values, shape)
        for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
            if new != old:
                kept = np.arange(new)
                if self.edit.cut and new < old:
                    kept[self.edit.cut.start * old // self.edit.cut.length :] += old - new
                values = values.take(kept, axis, mode="wrap")
        return values

    def _following_the_cut(self, values: Array) -> Array:
        """Indices into an axis that lost a piece still point at the same elements."""
        size = next(iter(self.edit.inputs.values()))
        if not (self.edit.cut and isinstance(size, int) and values.dtype.kind in "iu"):
            return values
        start, removed = self.edit.cut.start, self.edit.cut.length - size
        wide = values.astype(np.int64)
        return np.where(wide >= start, np.maximum(wide - removed, start), wide)


def _less_an_axis(data: TensorData, shape: Shape) -> TensorData:
    """When a `*name` loses a size, the other axes keep their values and strides, which the bug may need."""
    for axis, size in enumerate(data.shape if len(data.shape) == len(shape) + 1 else ()):
        if size and (*data.shape[:axis], *data.shape[axis + 1 :]) == shape:
            values, strides = np.asarray(data.values.take(0, axis)), (*data.strides[:axis], *data.strides[axis + 1 :])
            return TensorData.dense(values) if data.is_dense else TensorData(values, strides, data.offset)
    return data
