"""Draws a program with Hypothesis, takes out what known bugs would break, and gives it inputs."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hypothesis import strategies

from fuzzer.cases.episodes import episode
from fuzzer.programs import grammar
from fuzzer.programs.evaluation import FACTS, Evaluation, Inputs, evaluate
from fuzzer.programs.grammar.builder import Builder
from fuzzer.programs.inputs import TEMPERS, draw_inputs
from fuzzer.programs.rendering import line_count
from fuzzer.programs.slicing import outputs, sliced
from fuzzer.programs.survey import SITES, fact_traits, traits
from fuzzer.programs.traits import Traits
from fuzzer.programs.tree import Invalid, Program

MOST_INPUTS = 4
_LEAST_INPUTS = 2
_STATEMENTS = 18
# A compile costs much the same for a short program. One that is left shorter than this is drawn again, a few times.
_LEAST_LINES = 13
_PATIENCE = 6
_MOST_LINES = 70

_CHOICES = strategies.binary(min_size=250, max_size=250)
_EPISODE = 2  # The simplest, which is passed over, and a fresh one. Later ones would be near copies of it.


class Drawn(NamedTuple):
    program: Program
    runs: list[tuple[Inputs, Evaluation]]
    traits: list[Traits]  # Behind each output, over all the runs.


@strategies.composite
def programs(draw: strategies.DrawFn, is_ascend: bool) -> Program | None:
    """None stands for the simplest. Each byte is one choice: a draw for each would take longer than the compile."""
    if not draw(strategies.booleans()):
        return None
    choices = (byte for _ in itertools.count() for byte in draw(_CHOICES))
    return grammar.control.program(Builder(lambda count: next(choices) * count >> 8, is_ascend), _STATEMENTS)


def draw(seed: int, is_ascend: bool, avoided: Sequence[Traits] = ()) -> Drawn:
    """A program in which no output has all the traits of any of `avoided`."""
    rng = random.Random(seed)
    for attempt, program in enumerate(stream(rng, is_ascend)):
        program = _steered(program, avoided)
        if (_LEAST_LINES if attempt < _PATIENCE else 1) <= line_count(program) <= _MOST_LINES:
            drawn = _with_inputs(program, [needs for needs in avoided if needs & FACTS], rng)
            if drawn.program.body and len(drawn.runs) >= _LEAST_INPUTS:
                return drawn
    raise AssertionError("the programs are endless")


def stream(rng: random.Random, is_ascend: bool) -> Iterator[Program]:
    while True:
        yield from filter(None, episode(programs(is_ascend), _EPISODE, rng.getrandbits(64)))


def _steered(program: Program, avoided: Sequence[Traits]) -> Program:
    def is_clear(output: str) -> bool:
        present = traits(sliced(program, [output]))
        return not any(needs <= present for needs in avoided)

    return sliced(program, filter(is_clear, outputs(program))) if avoided else program


def _valid_part(program: Program, inputs: Inputs) -> tuple[Program, Evaluation | None]:
    """The grammar aims at valid programs, and the evaluator has the last word."""
    if evaluation := _evaluated(program, inputs):
        return program, evaluation
    program = sliced(program, [each for each in outputs(program) if _evaluated(sliced(program, [each]), inputs)])
    return program, _evaluated(program, inputs)


def _evaluated(program: Program, inputs: Inputs) -> Evaluation | None:
    with suppress(Invalid):
        return evaluate(program, inputs)
    return None


def _with_inputs(program: Program, avoided: Sequence[Traits], rng: random.Random) -> Drawn:
    """Those of `avoided` that turn on the inputs are kept away by dropping inputs."""
    program, tame = _valid_part(program, small := draw_inputs(program, "small", rng))
    parts = [sliced(program, [each]) for each in outputs(program)]
    static = list(map(traits, parts))
    sites = [[node for node in part.nodes() if node.op in SITES] for part in parts]
    met, runs = static, []
    for temper in (None, *TEMPERS):
        inputs = draw_inputs(program, temper, rng) if temper else small
        if not (evaluation := _evaluated(program, inputs) if temper else tame):
            continue
        present = [
            own.union(*(fact_traits(node, evaluation.facts) for node in nodes))
            for own, nodes in zip(static, sites, strict=True)
        ]
        if not any(needs <= each for each in present for needs in avoided):
            runs.append((inputs, evaluation))
            met = list(map(frozenset.union, met, present))
        if len(runs) == MOST_INPUTS:
            break
    return Drawn(program, runs, met)
