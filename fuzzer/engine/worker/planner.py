"""Chooses a batch's cases.

Every choice follows from counts and seeds, never from the clock or a cache, so that a seed gives the same cases.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from fuzzer.cases.assembly import ASSUME_IS_FALSE, Oversized, Rejected
from fuzzer.cases.contracts import around_the_edge
from fuzzer.cases.expansion import Drawn
from fuzzer.cases.fitting import outline
from fuzzer.cases.recipe import Recipe
from fuzzer.cases.sources import source_of
from fuzzer.engine.common.heartbeat import Phase
from fuzzer.engine.common.messages import FELL_BACK, REFUSED_CALL, Batch, BatchReport
from fuzzer.engine.common.traits import dtypes_of
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.tracing import Tracer
from fuzzer.errors import TargetError
from fuzzer.targets.model import Target

# The first cases each come from Hypothesis. Later ones are followed by variations, which spreads the cost of drawing.
_CASES_PER_EXTRA_VARIATION = 40
# The most variations, up to each number of elements. A tiny case has few patterns to show, and a huge one is slow.
_MOST_VARIATIONS = {1 << 11: 8, 1 << 17: 40, math.inf: 2}
# A target with more variants than this has constexpr sizes. A compile costs as much as a hundred cases.
_FEW_VARIANTS = 16
# Each of its compiles is followed by about this many elements, in no fewer and no more cases than these.
_ELEMENTS_PER_COMPILE, _LEAST_PER_COMPILE, _MOST_PER_COMPILE = 1 << 17, 8, 48
_MUTATION_CHANCE = 0.4
# While more than this share of the cases fall back to torch, the next ones are varied from those that did not.
_MOST_FALLBACKS = 0.2
# Variations are drawn and run in chunks of about this many elements.
_CHUNK_ELEMENTS = 1 << 19
# A refusal costs a compile each time. Other options may still compile in that dtype, so it is not given up.
_DRAWS_TO_AVOID_A_REFUSAL = 12
# A target is refused once this many recipes were rejected and fewer than one in so many made a case.
_MOST_REJECTIONS = 2000
_REJECTIONS_PER_CASE = 200


class Planner:
    def __init__(self, target: Target, batch: Batch, report: BatchReport, executor: Executor, limit_bytes: int) -> None:
        """`report` is the batch's own, which the caller keeps up to date between cases."""
        self.target, self.batch, self.report, self.heartbeat = target, batch, report, executor.heartbeat
        self.source, self.rng = source_of(target, limit_bytes), random.Random(batch.seed)
        self._turn = batch.so_far.attempts
        self._tracer = Tracer(target, executor, self._draw, random.Random(~batch.seed))

    def chunks(self) -> Iterator[list[Drawn]]:
        """Endless. No case of a chunk depends on the outcome of another."""
        for recipe in self._recipes():
            first = self._valid(recipe)
            for _ in range(_DRAWS_TO_AVOID_A_REFUSAL):
                if self._was_refused(first):
                    first = self._valid(self.source.vary(None, self.rng))
            shapes = around_the_edge(first, self.target, self._make, self.rng) if self.target.rules else [first]
            for drawn in shapes:
                variants, fallbacks, cases = self.report.learnt.variants, self._fallbacks, self.report.tally.cases
                yield [drawn]
                # What kept one call of an operator from counting would keep its variations too.
                if self._fallbacks == fallbacks and not (self.target.is_operator and self.report.tally.cases == cases):
                    yield from self._variations(drawn, compiled=self.report.learnt.variants > variants)
                    yield from ([each] for each in self._at_decision_points(drawn))

    def _at_decision_points(self, drawn: Drawn) -> Iterator[Drawn]:
        tally = self.report.tally
        if self._tracer.is_due(drawn, self._attempts, self.batch.so_far.traced_turns + tally.traced_turns):
            tally.traced_turns += 1  # Now, since the batch may end within the turn.
            yield from self._tracer.turn(drawn)
            tally.traced_turns += self._tracer.cost - 1

    def _draw(self, recipe: Recipe) -> Drawn | None:
        self.heartbeat.enter(Phase.DRAWING)
        with suppress(Rejected):
            return self.source.draw(recipe, self.report.learnt.landmarks)
        return None

    @property
    def _attempts(self) -> int:
        return self.batch.so_far.attempts + self.report.tally.attempts

    @property
    def _fallbacks(self) -> int:
        tallies = (self.batch.so_far, self.report.tally)
        refusals = (count for each in tallies for why, count in each.untested.items() if why.startswith(REFUSED_CALL))
        return sum(each.skipped[FELL_BACK] for each in tallies) + sum(refusals)

    def _recipes(self) -> Iterator[Recipe]:
        fresh, kept = self.source.recipes(self.rng, self._attempts), self.batch.knowledge.kept
        for recipe in self.batch.inherited:
            self.report.inherited_used += 1
            yield recipe.reseeded(self.rng)
            yield next(fresh)
        while True:
            launching = kept or self.report.learnt.kept  # Only a case that launches a kernel is kept.
            if launching and self._fallbacks > _MOST_FALLBACKS * self._attempts:
                yield self.source.vary(self.rng.choice(launching), self.rng, same_sizes=self.rng.random() < 0.5)
            elif kept and self._attempts > _CASES_PER_EXTRA_VARIATION and self.rng.random() < _MUTATION_CHANCE:
                yield self.source.vary(self.rng.choice(kept), self.rng)
            else:
                yield next(fresh)

    def _variations(self, drawn: Drawn, compiled: bool) -> Iterator[list[Drawn]]:
        """New values for the same shape, and now and then a neighbouring shape, unless that would mean a compile."""
        if drawn.case.broken or self._was_refused(drawn):
            return
        compiles_often = self.batch.knowledge.variants + self.report.learnt.variants > _FEW_VARIANTS
        elements = max(drawn.case.elements, 1)
        if compiled and compiles_often:
            count = min(max(_ELEMENTS_PER_COMPILE // elements, _LEAST_PER_COMPILE), _MOST_PER_COMPILE)
        else:
            most = next(count for largest, count in _MOST_VARIATIONS.items() if elements <= largest)
            count = min(self._attempts // _CASES_PER_EXTRA_VARIATION, most)
        while count:
            chunk = min(count, max(1, _CHUNK_ELEMENTS // elements))
            count -= chunk
            varied = [self._vary(drawn.recipe, compiles_often) for _ in range(chunk)]
            if valid := [each for each in varied if each and not self._was_refused(each)]:
                yield valid

    def _vary(self, recipe: Recipe, compiles_often: bool) -> Drawn | None:
        is_neighbour = not compiles_often and self.rng.random() < _MUTATION_CHANCE
        return self._make(self.source.vary(recipe, self.rng, same_sizes=not is_neighbour))

    def _was_refused(self, drawn: Drawn) -> bool:
        refusals = (*self.batch.so_far.refused, *self.report.tally.refused)
        return bool(refusals) and any(dtypes == dtypes_of(drawn.case, outline(self.target)) for dtypes, _ in refusals)

    def _valid(self, recipe: Recipe) -> Drawn:
        while not (drawn := self._make(recipe)):
            rejected = self.batch.so_far.rejected + self.report.tally.rejected
            if rejected.total() > max(_MOST_REJECTIONS, _REJECTIONS_PER_CASE * self._attempts):
                raise TargetError(_nearly_all_rejected(rejected, self._attempts))
            recipe = self.source.vary(None, self.rng)
        return drawn

    def _make(self, recipe: Recipe) -> Drawn | None:
        self.heartbeat.enter(Phase.DRAWING)  # The time limit is for one case, and hundreds may be rejected.
        # Half of the seed picks the autotuners' configs, which take turns.
        configs = max(self.batch.so_far.tuner_configs | self.report.tally.tuner_configs, default=1)
        if configs > 1:
            recipe = replace(recipe, seed=recipe.seed + 2 * ((self._turn - recipe.seed // 2) % configs))
        try:
            drawn = self.source.draw(recipe, self.report.learnt.landmarks)
        except Rejected as reason:
            self.report.tally.rejected[str(reason)] += 1
            self.report.tally.oversized += isinstance(reason, Oversized)
            return None
        self._turn += 1
        return drawn


def _nearly_all_rejected(rejected: Counter[str], cases: int) -> str:
    reason = rejected.most_common(1)[0][0]
    advice = "; describe the valid inputs with bounds or Derived instead" if reason == ASSUME_IS_FALSE else ""
    return f"{rejected.total()} of {rejected.total() + cases} drawn cases were rejected: {reason}{advice}"
