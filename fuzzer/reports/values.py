"""A case's inputs with their values, as lines of text and as JSON."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from fuzzer.cases import encoding
from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.describing import describe_input, shown_inputs
from fuzzer.dtypes import Array, bits, is_float, widened
from fuzzer.steps import STEPS, split_step, without_steps

_VALUES_SHOWN, _RUNS_SHOWN = 64, 8
_MOST_VALUES = 4096  # Of one tensor, in JSON. The corpus has them all.


def as_json(case: Case) -> dict[str, Any]:
    return _json(_by_step(case)[0])


def steps_as_json(case: Case) -> list[dict[str, Any]]:
    return list(map(_json, _by_step(case)[1:]))


def _by_step(case: Case) -> list[dict[str, object]]:
    """The inputs of the whole case, and then those of each step, by the names that the target gave them."""
    steps: list[dict[str, object]] = [{} for _ in range(1 + cast(int, case.inputs.get(STEPS, 0)))]
    for name, value in shown_inputs(case).items():
        number, own_name = split_step(name)
        steps[number] |= {own_name: value} if name != STEPS else {}
    return steps


def _json(inputs: dict[str, object]) -> dict[str, Any]:
    written = {name: encoding.to_json(value) for name, value in inputs.items()}
    for name, tensor in inputs.items():
        if isinstance(tensor, TensorData) and tensor.values.size <= _MOST_VALUES:
            written[name]["values"] = _numbers(tensor.values)
    return written


def as_lines(case: Case) -> Iterator[str]:
    derived, (shared, *steps) = set(map(without_steps, case.derived)), _by_step(case)
    yield from _lines(shared, derived)
    for number, step in enumerate(steps, 1):
        yield f"step {number} of {len(steps)}:"
        yield from (textwrap.indent(line, "  ") for line in _lines(step, derived))
    for number, call in enumerate(case.earlier, 1):
        yield f"after earlier call {number} of {len(case.earlier)}, in a new process:"
        yield from (textwrap.indent(line, "  ") for line in as_lines(call))


def _lines(inputs: dict[str, object], derived: set[str]) -> Iterator[str]:
    for name, value in inputs.items():
        yield f"{name} = {describe_input(value)}{' (derived)' * (name in derived)}"
        if isinstance(value, TensorData) and value.values.size:
            yield textwrap.indent(_shown(value.values) + ", over and over" * bool(value.repeated_to), "    ")


def runs(flat: Array) -> tuple[Array, Array]:
    """Where each stretch of equal bits starts, and its length. A long shrunk tensor has few."""
    starts = np.flatnonzero(np.r_[True, bits(flat)[1:] != bits(flat)[:-1]][: flat.size])
    return starts, np.diff(np.r_[starts, flat.size])


def _shown(values: Array) -> str:
    starts, lengths = runs(flat := values.ravel())
    if values.size > _VALUES_SHOWN and len(starts) <= _RUNS_SHOWN:
        stretches = zip(flat[starts], lengths, strict=True)
        return ", then ".join(f"{value!s} x {length:,}" if length > 1 else str(value) for value, length in stretches)
    formatter = {"all": lambda value: str(values.dtype.type(value))} if is_float(values.dtype) else None
    shown = widened(values) if formatter else values
    return np.array2string(shown, max_line_width=100, separator=", ", formatter=formatter, threshold=_VALUES_SHOWN)  # type: ignore[arg-type]


def _numbers(values: Array) -> object:
    """Nested lists, with "nan", "inf" and "-inf" as strings."""

    def spelt(value: Any) -> object:
        if isinstance(value, list):
            return [spelt(part) for part in value]
        return value if math.isfinite(value) else str(value)

    return spelt((widened(values) if is_float(values.dtype) else values).tolist())
