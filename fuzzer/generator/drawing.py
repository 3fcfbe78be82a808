"""Draws a kernel, takes out what known bugs would break, and gives it inputs."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from fuzzer.generator import grammar
from fuzzer.generator.evaluation import FACTS, Evaluation, Inputs, evaluate
from fuzzer.generator.find_traits import SITES, fact_traits, operation_traits, traits
from fuzzer.generator.grammar.builder import Builder
from fuzzer.generator.inputs import PROFILES, draw_inputs
from fuzzer.generator.rendering import line_count
from fuzzer.generator.slicing import outputs, sliced
from fuzzer.generator.traits import Traits
from fuzzer.generator.tree import Invalid, Kernel

_MOST_INPUTS = 4
_LEAST_INPUTS = 2
_STATEMENTS = 18
# A compile costs much the same for a short kernel. One that is left shorter than this is drawn again, a few times.
_LEAST_LINES = 13
_RETRIES = 6
_MOST_LINES = 70


class Drawn(NamedTuple):
    kernel: Kernel
    runs: list[tuple[Inputs, Evaluation]]
    traits: list[Traits]  # Behind each output, over all the runs.


def draw(seed: int, is_ascend: bool, avoided: Sequence[Traits] = ()) -> Drawn:
    """A kernel in which no output has all the traits of any of `avoided`."""
    rng = random.Random(seed)
    for attempt, kernel in enumerate(stream(rng, is_ascend)):
        kernel = _steered(kernel, avoided)
        if (_LEAST_LINES if attempt < _RETRIES else 1) <= line_count(kernel) <= _MOST_LINES:
            drawn = _with_inputs(kernel, [needs for needs in avoided if needs & FACTS], rng)
            if drawn.kernel.body and len(drawn.runs) >= _LEAST_INPUTS:
                return drawn
    raise AssertionError("the kernels never run out")


def stream(rng: random.Random, is_ascend: bool) -> Iterator[Kernel]:
    while True:
        yield grammar.control.kernel(Builder(lambda count: int(rng.random() * count), is_ascend), _STATEMENTS)


def _steered(kernel: Kernel, avoided: Sequence[Traits]) -> Kernel:
    def is_clear(output: str) -> bool:
        present = _static_traits(sliced(kernel, [output]))
        return not any(needs <= present for needs in avoided)

    return sliced(kernel, filter(is_clear, outputs(kernel))) if avoided else kernel


def _static_traits(kernel: Kernel) -> Traits:
    return traits(kernel) | operation_traits(kernel)


def _valid_part(kernel: Kernel, inputs: Inputs) -> tuple[Kernel, Evaluation | None]:
    """The grammar aims at valid kernels, and the evaluator decides."""
    if evaluation := _evaluated(kernel, inputs):
        return kernel, evaluation
    kernel = sliced(kernel, [each for each in outputs(kernel) if _evaluated(sliced(kernel, [each]), inputs)])
    return kernel, _evaluated(kernel, inputs)


def _evaluated(kernel: Kernel, inputs: Inputs) -> Evaluation | None:
    with suppress(Invalid):
        return evaluate(kernel, inputs)
    return None


def _with_inputs(kernel: Kernel, avoided: Sequence[Traits], rng: random.Random) -> Drawn:
    """Those of `avoided` that turn on the inputs are kept away by dropping inputs."""
    kernel, of_small = _valid_part(kernel, small := draw_inputs(kernel, "small", rng))
    parts = [sliced(kernel, [each]) for each in outputs(kernel)]
    static = list(map(_static_traits, parts))
    sites = [[node for node in part.nodes() if node.op in SITES] for part in parts]
    met, runs = static, []
    for profile in (None, *PROFILES):
        inputs = draw_inputs(kernel, profile, rng) if profile else small
        evaluation = _evaluated(kernel, inputs) if profile else of_small
        if profile == "full" and not evaluation:
            # One output that is undefined on extreme values must not keep them from the others.
            undefined = [each.name for part in parts if not _evaluated(part, inputs) for each in part.parameters()]
            inputs = {**inputs, **{name: small[name] for name in undefined}}
            evaluation = _evaluated(kernel, inputs) if len(set(undefined)) < len(inputs) else None
        if not evaluation:
            continue
        present = [
            own.union(*(fact_traits(node, evaluation.facts) for node in nodes))
            for own, nodes in zip(static, sites, strict=True)
        ]
        if not any(needs <= each for each in present for needs in avoided):
            runs.append((inputs, evaluation))
            met = list(map(frozenset.union, met, present))
        if len(runs) == _MOST_INPUTS:
            break
    return Drawn(kernel, runs, met)
