"""Fits an existing case, edited or stored long ago, to its target's specs."""

import math
from functools import lru_cache

import numpy as np

from fuzzer.cases.assembly import Oversized, Rejected, Shape, assemble
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.domain import Domain
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.encoding import portable
from fuzzer.cases.layouts import Arrangement, allows
from fuzzer.dtypes import Array
from fuzzer.layout import Layout
from fuzzer.targets.model import ChoiceInput, LayoutInput, Target, TensorInput, UpstreamInput


@lru_cache(maxsize=256)
def outline(target: Target) -> Outline:
    specs = target.inputs.items()
    choices = {name: tuple(map(portable, spec.options)) for name, spec in specs if isinstance(spec, ChoiceInput)}
    tensors = {name: spec for name, spec in specs if isinstance(spec, TensorInput)}
    return Outline(
        choices,
        dtype_choices=frozenset(spec.dtype for spec in tensors.values() if spec.dtype_is_drawn).intersection(choices),
        optional=frozenset(name for name, spec in tensors.items() if spec.optional),
        seen=tuple({name: portable(value) for name, value in call.items()} for call in target.seen),
    )


def fit(target: Target, case: Case, edit: Edit, limit_bytes: int) -> Case:
    """The nearest valid case: numbers clamped, tensors cropped, grown or converted, `Derived` inputs computed again."""
    return assemble(target, _CaseSupplier(case, edit, limit_bytes), case.seed)


class _CaseSupplier:
    def __init__(self, case: Case, edit: Edit, limit_bytes: int) -> None:
        self.inputs, self.edit, self.limit_bytes = {**case.inputs, **edit.inputs}, edit, limit_bytes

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
        if size_in_bytes > self.limit_bytes:
            raise Oversized(self.limit_bytes)

    def tensor(
        self, name: str, spec: TensorInput, shape: Shape, domain: Domain, may_overlap: bool
    ) -> TensorData | None:
        old = self.inputs.get(name)
        if old is None and isinstance(spec, UpstreamInput):  # An edit of the case or the target has added an output.
            old = TensorData.dense(np.ones(shape, domain.dtype))
        if old is None and spec.optional:
            return None
        if not isinstance(old, TensorData):
            raise Rejected(f"it has no tensor '{name}'")
        old = _less_an_axis(old, shape)
        values = self._resized(old.values, shape)
        if spec.high and spec.high.names & self.edit.inputs.keys():
            values = self._following_the_cut(values)
        if values.size:
            values = domain.adopt(values)
        values = values.astype(domain.dtype, copy=False)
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
