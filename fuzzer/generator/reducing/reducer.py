"""Reduces a failing kernel and its inputs, towards the fewest traits and then the least text."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzer.generator.case import KernelCase
from fuzzer.generator.checking import checked
from fuzzer.generator.evaluation import Evaluation, evaluate
from fuzzer.generator.find_traits import traits
from fuzzer.generator.inputs import plain_pattern
from fuzzer.generator.reducing import expressions, retyping, structure
from fuzzer.generator.reducing.tidying import folded, outlined, renamed
from fuzzer.generator.slicing import sliced
from fuzzer.generator.traits import Traits, coarse
from fuzzer.generator.tree import Invalid, statements, substituted

# What one offers may be invalid, and is then passed over.
Edit = Callable[[KernelCase], Iterator[KernelCase]]
# Those that take most away come first.
_EDITS: tuple[Edit, ...] = (
    structure.single_outputs,
    structure.smaller_grids,
    structure.fewer_variables,
    structure.direct_stores,
    structure.flatter_control,
    retyping.fewer_axes,
    retyping.plainer_dtypes,
    expressions.simpler_expressions,
    structure.fewer_buffers,
    expressions.plainer_inputs,
    retyping.smaller_tiles,
)
# A count and not a time, so that a seed gives the same findings on any machine.
MOST_TRIES = 400
_NODES_PER_TRAIT = 12


class Candidate(NamedTuple):
    case: KernelCase
    evaluation: Evaluation
    traits: Traits


def evaluated(case: KernelCase) -> Candidate:
    """Raises Invalid."""
    kernel = sliced(checked(replace(case.kernel, body=substituted(case.kernel.body, folded))))
    kernel = checked(kernel)
    evaluation = evaluate(kernel, case.inputs, case.slack)
    if not evaluation.expected:
        raise Invalid("it writes nothing")
    return Candidate(replace(case, kernel=kernel), evaluation, traits(kernel, evaluation.facts))


def if_valid(case: KernelCase) -> Candidate | None:
    """Even a part of a valid kernel may not be: the evaluator asks more of an atomic whose result is unused."""
    with suppress(Invalid, ValueError, IndexError):  # NumPy may be the first to refuse what no grammar would write.
        return evaluated(case)
    return None


def tidied(reduced: Candidate) -> Iterator[Candidate]:
    """The more readable first."""
    return filter(None, map(if_valid, (renamed(outlined(reduced.case)), renamed(reduced.case))))


def _cost(candidate: Candidate) -> tuple[float, ...]:
    kernel, inputs = candidate.case.kernel, candidate.case.inputs
    nodes, parameters = set(kernel.nodes()), kernel.parameters()
    size = len(nodes) + sum(1 for _ in statements(kernel.body)) + len(parameters) + math.prod(kernel.grid)
    unusual = sum(node.op not in ("+", "<", "const") and bool(node.args or node.op != "arange") for node in nodes)
    options = sum(len(repr(node.attrs)) for node in nodes if node.args)
    odd = [
        inputs[each.name]
        for each in parameters
        if each.op == "buffer" and not np.array_equal(inputs[each.name], plain_pattern(each))
    ]
    numbers = [node.attrs[0] for node in nodes if node.op in ("const", "arange")]
    numbers += [inputs[each.name] for each in parameters if each.op == "scalar"]
    return (
        size + _NODES_PER_TRAIT * len(coarse(candidate.traits)),
        unusual,
        sum(node.type.lanes for node in nodes),
        options,
        len(odd),
        sum(map(len, odd)),
        sum(float(np.fmin(np.abs(np.asarray(each, float)), 1e9).max()) for each in [*odd, *numbers]),
    )


class Reducer:
    def __init__(self, whole: Candidate, fails: Callable[[Candidate], bool], most_tries: int = MOST_TRIES) -> None:
        self.best, self._fails, self._most_tries = whole, fails, most_tries
        self.tries = 0
        self._tried: set[int] = set()
        self._needed: list[Traits] = []  # What each step that passed had lost.
        self._is_pruning = True

    def reduce(self, is_enough: Callable[[], bool], is_rough: bool = False) -> bool:
        """Returns whether it got as far as it can or need.

        The first pass skips the steps that lose traits which an earlier step needed. Few are left for the second,
        which a rough reduction leaves out.
        """
        is_finished = self._run_edits(is_enough)
        self._is_pruning = False
        return is_finished and (is_rough or self._run_edits(is_enough))

    def _run_edits(self, is_enough: Callable[[], bool]) -> bool:
        idle = 0
        for edit in itertools.cycle(_EDITS):
            if idle == len(_EDITS) or is_enough():
                return True
            if self.tries >= self._most_tries:
                break
            idle = 1 if self._apply(edit, is_enough) else idle + 1
        return False

    def _apply(self, edit: Edit, is_enough: Callable[[], bool]) -> bool:
        """After a success it goes on from about the same place, since what failed before it will mostly fail again."""
        start, has_gained = 0, False
        while not is_enough():
            cost = _cost(self.best)
            offered = itertools.islice(enumerate(edit(self.best.case)), start, None)
            place = next((place for place, case in offered if self._adopt(case, cost)), None)
            if place is None:
                break
            start, has_gained = max(0, place - 2), True
        return has_gained

    def _adopt(self, case: KernelCase, cost: tuple[float, ...]) -> bool:
        if self.tries >= self._most_tries or case.is_same(self.best.case):
            return False
        if not (candidate := if_valid(case)):
            return False
        arguments = tuple(np.asarray(each).tobytes() for each in candidate.evaluation.arguments.values())
        key = hash((candidate.case.kernel, arguments))
        lost = coarse(self.best.traits - candidate.traits)
        if key in self._tried or (self._is_pruning and any(each <= lost for each in self._needed)):
            return False
        if _cost(candidate) >= cost:
            return False
        self.tries += 1
        if not self._fails(candidate):
            self._tried.add(key)
            self._needed += [lost] * bool(lost)
            return False
        self.best = candidate
        return True
