"""The checks of a case that the oracle does not make: the contract, and results that differ between two runs."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from fuzzer.backends.interface import Execution
from fuzzer.cases.case import Case
from fuzzer.cases.drawing import quick_recipe
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.storage import NUMPY_DTYPES, all_values, to_numpy
from fuzzer.dtypes import Array, bits, is_float, widened
from fuzzer.engine.worker.outputs import ComparedOutputs
from fuzzer.faults import Blame, Fault, Kind, Stage
from fuzzer.oracle.verdict import Wrong
from fuzzer.steps import without_steps
from fuzzer.targets.model import Target

# Atomics that a card reorders move a sum by far less than this share of it, and poison by far more.
_NOISE = 1 / 64
_SAMPLES, _SAMPLE_BYTES = 24, 1 << 16
_LEAST_LENGTHS = 3  # Two may be a result with and without an optional part.


def faults_of_bad_call(case: Case, execution: Execution) -> list[Fault]:
    """What else went wrong once a bad call was let through is of no account: the launcher should not have begun."""
    fatal = any(fault.fatal for fault in execution.faults)
    refusal = next((fault for fault in execution.faults if _is_refusal(fault) and not fatal), None)
    if refusal is None:
        return [
            replace(_breach(f"accepts: {rule}", f"the launcher accepted a call that breaks rule '{rule}'"), fatal=fatal)
            for rule in case.broken
        ]
    for name, data in case.tensors.items():
        if name in execution.after and (bits(execution.after[name]) != bits(all_values(data))).any():
            summary = f"the launcher had already changed {name} when it refused the call: {refusal.summary}"
            return [replace(_breach(f"changes {name}, then refuses", summary), site=refusal.site)]
    return []


def _is_refusal(fault: Fault) -> bool:
    """A kernel may refuse too, as with `tl.static_assert`."""
    is_rejected = fault.kind is Kind.COMPILE_ERROR and fault.stage is Stage.TRITON_IR
    return fault.kind is Kind.EXCEPTION or is_rejected


def fault_of_good_call(fault: Fault) -> Fault:
    if fault.kind is not Kind.EXCEPTION:
        return fault
    return replace(
        fault, kind=Kind.CONTRACT, summary=f"the launcher refused a call that breaks no rule: {fault.summary}"
    )


def _breach(signature: str, summary: str) -> Fault:
    evidence = "checking a call is the launcher's own work"
    return Fault(Kind.CONTRACT, signature, summary, blame=Blame.KERNEL, evidence=evidence, stage=Stage.TRITON_IR)


class Moved(NamedTuple):
    output: str
    element: list[int]
    one: object
    other: object
    wrong: Wrong | None = None  # All the elements that moved.

    @property
    def place(self) -> str:
        return f"{self.output}{self.element or ''}"


def first_moved(one: Mapping[str, object], other: Mapping[str, object]) -> Moved | None:
    others = arrays_of(other)
    for name, values in arrays_of(one).items():
        rival = others.get(name)
        if rival is None or (rival.shape, rival.dtype) != (values.shape, values.dtype):
            return Moved(name, [], "there", "missing or of another shape")
        if (moved := _differences(values, rival)).any():
            index = [int(part) for part in np.unravel_index(moved.argmax(), values.shape)]
            return Moved(
                name, index, values[tuple(index)], rival[tuple(index)], Wrong(values.shape, np.flatnonzero(moved))
            )
    return None


def arrays_of(outputs: Mapping[str, object]) -> dict[str, Array]:
    return dict(leaf for key, value in outputs.items() for leaf in _arrays(key, value))


def _arrays(name: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, torch.Tensor) and value.dtype in NUMPY_DTYPES:
        yield name, to_numpy(value)
    elif isinstance(value, int | float):
        yield name, np.array(float(value))
    elif isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{name}[{key!r}]", part)


def _differences(one: Array, other: Array) -> Array:
    differ = np.asarray(bits(one) != bits(other))
    if not (is_float(one.dtype) and differ.any()):
        return differ
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(widened(one), widened(other), rtol=_NOISE, atol=0, equal_nan=True))


def as_of_first_item(fault: Fault, target: Target) -> Fault:
    if target.with_steps:
        return replace(fault, signature=without_steps(fault.signature))
    if not re.match(r"result.*\[[1-9]\d*\]", signature := fault.signature) or not target.reference:
        return fault
    for name in _varying_in(target):
        if index := re.match(rf"{re.escape(name)}\[(\d+)\]", signature):
            signature = f"{name}[0]{signature[index.end() :]}"
    return replace(fault, signature=signature)


@lru_cache(maxsize=256)
def _varying_in(target: Target) -> list[str]:
    """From the same small cases in every process, so that they all agree."""
    rng, results = random.Random(0), []
    for _ in range(_SAMPLES):
        with suppress(Exception):  # The search reports a reference that fails.
            compared = ComparedOutputs(
                target, expand(target, quick_recipe(target, rng), Landmarks(), _SAMPLE_BYTES).case
            )
            results += [] if compared.case.broken else [compared.of_reference(compared.host_inputs())["result"]]
    return list(_varying("result", results))


def _varying(name: str, samples: Sequence[object]) -> Iterator[str]:
    """Outermost first."""
    sequences = [each for each in samples if isinstance(each, list | tuple)]
    if len(set(map(len, sequences))) >= _LEAST_LENGTHS:
        yield name
        parts = [(0, item) for each in sequences for item in each]
    else:
        parts = [part for each in sequences for part in enumerate(each)]
    parts += [part for each in samples if isinstance(each, dict) for part in each.items()]
    for key in dict(parts):
        yield from _varying(f"{name}[{key!r}]", [item for own, item in parts if own == key])
