"""The cases near a finding's own, on which a change is tried too."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.cases.fitting import outline
from fuzzer.cases.sources import draw_small, source_of
from fuzzer.engine.common import traits
from fuzzer.engine.worker.explanation.trials import Bench, Trial

_MOST_ELEMENTS = 1 << 16
_SMALL_DRAWS = 3
_FAR = 400


def neighbours(bench: Bench, first: Trial) -> Iterator[Case]:
    """A shrunk case is mostly ones and zeros, on which many a wrong change is right. These tell them apart.

    They keep its options and dtypes, since others would need compiles.
    """
    case, source = first.case, source_of(bench.target, bench.executor.limits.case_bytes)
    plan, seeds = outline(bench.target), count()
    sizes, options = traits.integers(case, plan), {name: case.inputs[name] for name in plan.choices_among(case.inputs)}
    constants = (each.arguments.get(name) for each in first.record.launches for name in each.constants)
    tile = max((each for each in constants if type(each) is int and each <= 4096), default=16)

    def varied(base: Case, inputs: dict[str, Any], seed: int | None = None) -> Iterator[Case]:
        with suppress(Rejected):
            fitted = source.fit(base, Edit(inputs))
            values = traits.perturbed(fitted) if seed is None else traits.randomized(fitted, seed)
            if fitted.elements <= max(_MOST_ELEMENTS, 2 * case.elements) and not fitted.broken:
                found = source.fit(fitted, Edit(values))
                if (base is case or seed is not None) and _is_clipped(found, values):
                    found = source.fit(found, Edit(traits.perturbed(replace(found, seed=next(seeds)), scale=2)))
                yield found

    grown = {name: size + 1 + at for at, (name, size) in enumerate(sizes.items())}
    yield from varied(case, grown)
    yield from varied(case, {})
    yield from varied(case, grown, 0)
    for amount in (-_FAR, _FAR):  # There, 0 or 1 cannot stand in for an infinity.
        with suppress(Rejected):
            yield from varied(source.fit(case, Edit(traits.shifted(case, amount))), {})
    for seen in bench.request.others:
        yield from [seen] * (seen.elements <= _MOST_ELEMENTS)
    for seed in range(_SMALL_DRAWS):
        with suppress(Rejected):
            drawn = draw_small(source, seed)
            yield from varied(drawn, {name: each for name, each in options.items() if name in drawn.inputs}, seed)
    for name in [each for each in reversed(sizes) if each in plan.sizes][:3]:
        yield from varied(case, grown | {name: sizes[name] + tile + 2}, 1)
        yield from varied(case, {name: sizes[name] - 1 or tile})


def _is_clipped(case: Case, wanted: dict[str, Any]) -> bool:
    """A narrow range has turned the values of a tensor into its bound."""
    pairs = ((case.tensors[name].values, each.values) for name, each in wanted.items() if name in case.tensors)
    return any(got.size and got.shape == own.shape and np.mean(got != own) > 0.7 for got, own in pairs)
