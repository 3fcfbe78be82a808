"""Gives a fault one signature wherever it shows in a result whose length goes with the sizes."""

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from fuzzer.cases.drawing import quick_recipe
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.engine.sides import Sides
from fuzzer.faults import Fault
from fuzzer.targets.model import Target

_SAMPLES, _SAMPLE_BYTES = 24, 1 << 16
_LEAST_LENGTHS = 3  # Two may be a result with and without an optional part.


def as_of_first_item(fault: Fault, target: Target) -> Fault:
    if not re.match(r"result.*\[[1-9]\d*\]", signature := fault.signature):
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
            sides = Sides(target, expand(target, quick_recipe(target, rng), Landmarks(), _SAMPLE_BYTES).case)
            results += [] if sides.case.broken else [sides.of_reference(sides.host_inputs())["result"]]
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
