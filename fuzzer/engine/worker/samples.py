"""Judges a result as a sample of the reference's distribution, by running the case again under fresh seeds."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.distributions import Distribution

from fuzzer.cases.autograd import named_tensors
from fuzzer.cases.case import Case, TensorData, is_upstream
from fuzzer.cases.domain import domain_of
from fuzzer.cases.fitting import derived_anew
from fuzzer.cases.layouts import with_values
from fuzzer.cases.seeds import STRIDE, fewest_values, fresh_seeds, most_draws, torch_seed
from fuzzer.cases.storage import to_numpy
from fuzzer.dtypes import NAMES, Array, is_float
from fuzzer.engine.common.effort import DRAWS, MOST_DRAWS, MOST_SAMPLES, Effort
from fuzzer.engine.worker.outputs import ComparedOutputs
from fuzzer.faults import Fault, Kind, Manner
from fuzzer.limits import Limits
from fuzzer.oracle.distributions import Law, WrongShape, laws_of
from fuzzer.oracle.frequencies import FIRST_DRAWS, Draw, examine, outside_support, slack_for
from fuzzer.oracle.verdict import Outputs
from fuzzer.steps import RESULT, split_step
from fuzzer.targets.loading import describe_error
from fuzzer.targets.model import ChoiceInput, Function, NumberInput, Target, TensorInput, is_seed

WIDE = 1 << 16  # An integer with so many values, which only the launcher takes, is taken for a seed.
_POOLED_SEEDS = 1 << 24  # With fewer, many cases would draw the same numbers.
_LEAST_SEEDS = 256
_FEW_SEEDS = (
    "its seed has too few values to test how often each result comes: "
    f"give it a range of at least {_LEAST_SEEDS}, such as Int(0, 2**31 - 1)"
)


class Stopped(Exception):
    """The launcher failed under a fresh seed. Its one argument is the faults."""


class Judged(NamedTuple):
    faults: list[Fault]
    unjudged: int = 0  # Elements.
    pooled: Array | None = None  # As `Evidence.pooled`.
    samples: int = 0
    caveats: frozenset[str] = frozenset()


class Samples:
    def __init__(self, compared: ComparedOutputs, launch: Callable[[ComparedOutputs], Outputs]) -> None:
        """`compared` has had the launcher's result. `launch` raises Stopped."""
        self._own, self._launch, self._case = compared, launch, compared.case
        self._target = _forward_only(compared.target)
        self._taken: set[str] = set()  # By the reference.
        self._signed = [name for name in self._case.tensors if self._may_be_negative(name)]

    def judge(self, got: Outputs, effort: Effort) -> Judged:
        samples, details = _tensors(got), dict[str, Any](signed=self._signed)
        try:
            laws = self._laws(self._own, samples)
        except WrongShape as error:
            name, expected = error.args
            summary = f"{name} has shape {list(samples[name].shape)}, and a sample of its distribution has {expected}"
            return Judged([_fault(name, summary, details)])
        if found := outside_support({name: samples[name][None] for name in laws}, laws):
            return Judged([_fault(*found, details)])
        unjudged = sum(
            int((~law.steady).sum()) * samples[name].numel() // len(law.steady) for name, law in laws.items()
        )
        elements = sum(len(law.steady) for law in laws.values())
        free = self._free_inputs()
        derived = [name for name in free if isinstance(self._target.inputs[name], Function)]
        ranges = self._fresh_ranges(free, derived)
        caveats = frozenset([_FEW_SEEDS] if fewest_values(ranges) < _LEAST_SEEDS else [])
        last_only = self._steps_may_share_noise(set(free) - set(ranges))
        inputs = self._own.host_inputs()
        seeds = most_draws(ranges, inputs)
        most = min(effort.most_draws, MOST_DRAWS, seeds, max(MOST_SAMPLES // max(elements, 1), FIRST_DRAWS))
        if not (most and any(law.steady.any() for law in laws.values())):
            return Judged([], unjudged, caveats=caveats)
        details |= {"seeds": ranges, "derived": derived, "takes_result": RESULT in self._taken, "last_only": last_only}

        def draw(number: int) -> Draw:
            details[DRAWS] = number + 1
            compared = self._redrawn(fresh_seeds(ranges, inputs, self._case.seed, number), derived, number)
            drawn = _tensors(self._launch(compared))
            if any(getattr(drawn.get(name), "shape", None) != samples[name].shape for name in laws):
                raise Stopped([_fault(next(iter(laws)), "the result has another form under another seed", details)])
            try:
                own_laws = self._laws(compared, drawn) if RESULT in self._taken else laws
            except Exception as error:
                problem = f"under another seed, the reference cannot take the result: {describe_error(error)}"
                raise Stopped([_fault(next(iter(laws)), problem, details)]) from None
            return {name: drawn[name].clone() for name in laws}, own_laws

        least, slack = min(effort.draws, effort.samples // elements), slack_for([*inputs.values(), *samples.values()])
        try:
            evidence = examine(draw, least, most, slack, self._case.seed, last_only)
        except Stopped as stop:
            return Judged([replace(each, details=each.details | details) for each in stop.args[0]])
        if evidence.problem:
            return Judged([_fault(evidence.output, evidence.problem, details)], unjudged)
        pooled = (
            to_numpy(evidence.pooled) if evidence.pooled is not None and seeds >= _POOLED_SEEDS // elements else None
        )
        return Judged([], unjudged, pooled, evidence.draws * elements, caveats)

    def _laws(self, compared: ComparedOutputs, samples: dict[str, torch.Tensor]) -> dict[str, Law]:
        def reference(inputs: dict[str, Any]) -> dict[str, Distribution]:
            torch.default_generator.manual_seed(self._case.seed)
            return compared.distributions(inputs, self._taken)

        return laws_of(reference, compared.host_inputs, self._signed, samples)

    def _may_be_negative(self, name: str) -> bool:
        values = self._case.tensors[name].values
        return is_float(values.dtype) and bool((values < 0).any() or (self._range(name) or (0,))[0] < 0)

    def _range(self, name: str) -> tuple[float, float] | None:
        """Whole numbers for integers."""
        spec, inputs = self._target.inputs.get(name), self._case.inputs
        numbers = {
            key: each.values.item() if isinstance(each, TensorData) and each.size == 1 else each
            for key, each in inputs.items()
        }
        if isinstance(spec, NumberInput) and spec.whole:
            return int(np.ceil(spec.low(numbers))), int(spec.high(numbers))
        if isinstance(spec, TensorInput) and isinstance(data := inputs[name], TensorData):
            low, high = (bound and bound(numbers) for bound in (spec.low, spec.high))
            domain = domain_of(NAMES[data.values.dtype], low, high, (), ())
            return domain.low, domain.high
        return None

    def _free_inputs(self) -> list[str]:
        """Those that the distribution does not depend on."""
        specs = {name: spec for name, spec in self._target.inputs.items() if name in self._case.inputs}
        users = [self._target.assume, self._target.compare, *self._target.rules.values()]
        bounded = (spec for spec in specs.values() if not isinstance(spec, Function))
        fixed = {name for name in self._taken if not is_seed(name)} | self._target.overwritten
        fixed.update(*(each.needs for each in (*users, *bounded) if each))
        for name in reversed(specs):
            fixed.update(specs[name].needs if name in fixed else ())
        return [name for name in specs if name not in fixed]

    def _fresh_ranges(self, free: list[str], derived: list[str]) -> dict[str, tuple[float, float, int]]:
        """A seed counts up, as callers' seeds do, unless a `Derived` may make neighbouring seeds of it."""
        specs, has_seed = self._target.inputs, any(map(is_seed, free))
        scattered = {need for name in derived for need in specs[name].needs}
        ranges = dict[str, tuple[float, float, int]]()
        for name in free:
            value, (low, high) = self._case.inputs[name], self._range(name) or (0, -1)
            is_wide = high - low >= WIDE - 1 and (not has_seed or split_step(name)[0])
            if isinstance(specs[name], ChoiceInput) and is_seed(name) and type(value) is int:
                ranges[name] = (value, value, 1)
            elif isinstance(low, float):
                ranges |= {name: (low, high, 0)} if high - low < WIDE else {}
            elif low <= high and (is_seed(name) or is_wide):
                ranges[name] = (low, high, 1 if is_seed(name) and name not in scattered else STRIDE)
        return ranges

    def _steps_may_share_noise(self, kept: Iterable[str]) -> bool:
        """As they do when the caller passes two of them the same offset."""
        return any(split_step(name)[0] and isinstance((self._range(name) or [None])[0], int) for name in kept)

    def _redrawn(self, seeds: dict[str, Any], derived: list[str], number: int) -> ComparedOutputs:
        tensors = {
            name: with_values(self._case.tensors[name], to_numpy(each))
            for name, each in seeds.items()
            if torch.is_tensor(each)
        }
        inputs = {name: each for name, each in (self._case.inputs | seeds | tensors).items() if not is_upstream(name)}
        case: Case = replace(self._case, inputs=inputs, seed=torch_seed(self._case.seed, number))
        return ComparedOutputs(
            self._target, derived_anew(self._target, case, derived, Limits.case_bytes) if derived else case
        )


@lru_cache(maxsize=256)
def _forward_only(target: Target) -> Target:
    return replace(target, gradients=())


def _tensors(got: Outputs) -> dict[str, torch.Tensor]:
    as_tensors = {key: torch.tensor(value) if isinstance(value, int | float) else value for key, value in got.items()}
    return {name: leaf.detach() for key, value in as_tensors.items() for name, leaf in named_tensors(key, value)}


def _fault(output: str, problem: str, details: dict[str, Any]) -> Fault:
    return Fault(Kind.MISMATCH, f"{output}: {Manner.SAMPLE}", problem, details={**details, "output": output})
