"""The job of a target that was found in a library. There may be hundreds, and none may hold the others up."""

import math

from fuzzer.corpus.records import Ending
from fuzzer.engine.common.messages import NO_CREDIT, SLOW_COMPILE, Description
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, load
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.library_dedup import LibraryDeduplicator
from fuzzer.engine.run.shortfall import NARROW_ITS_SPECS, least_cases
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.errors import OWN_FAILURE
from fuzzer.targets.neighbours import Snapshot

_OVERTIME_SECONDS = 180
# In the first round it gets this many cases, unless they take this long.
_FIRST_CASES, _FIRST_SECONDS = 8, 3
_COMPILE_SECONDS = 15  # At first. Each compile that takes longer makes it four times that, up to the usual limit.
_SLOW_CASE_SECONDS = 1
_MOST_SLOW_COMPILES = 2


class LibraryJob(TargetJob):
    dedup: LibraryDeduplicator
    _is_ending = False

    def _deduplicator(self, snapshot: Snapshot, described: Description) -> Deduplicator:
        self.overtime = _OVERTIME_SECONDS if self.plan.is_time_given else self.overtime
        return LibraryDeduplicator(self.recorder, self.source_file, snapshot, described, self._peers)

    @property
    def is_investigating(self) -> bool:
        return self.dedup.is_busy

    @property
    def is_occupied(self) -> bool:
        """Two groups would compile the same kernels, and there are other targets to take."""
        return True

    @property
    def is_unsearched(self) -> bool:
        is_short = self.tally.attempts < _FIRST_CASES and self.seconds < _FIRST_SECONDS
        return self.wants_a_batch and (not self.batches or is_short)

    @property
    def lacks_cases(self) -> bool:
        is_excused = self.has_alarmed or self.dedup.has_failures_waiting or self.tally.skipped[SLOW_COMPILE]
        return self.wants_a_batch and not is_excused and self.tally.attempts < least_cases(self.tally)

    @property
    def is_owed_a_batch(self) -> bool:
        return self.lacks_cases

    @property
    def put_off(self) -> tuple[int, ...] | None:
        """Those whose cases are slow go last."""
        rank = self.dedup.rank
        return rank and (rank[0], self.seconds > _SLOW_CASE_SECONDS * max(self.tally.attempts, 2), *rank[1:])

    @property
    def compile_seconds(self) -> float | None:
        slow = self.tally.skipped[SLOW_COMPILE]
        return _COMPILE_SECONDS * 4**slow if slow < _MOST_SLOW_COMPILES and self._peers > 1 else None

    @property
    def _credit(self) -> float:
        """Among many targets, the last stage waits for the second round, and runs up no debt beyond one batch."""
        credit = super()._credit
        return (
            NO_CREDIT
            if self.dedup.is_brief and (self.is_unsearched or self.batches == 1 or credit < 0 or self._is_ending)
            else credit
        )

    def await_checks(self, group: WorkerGroup, deadline: float) -> None:
        self._is_ending = math.isfinite(deadline)
        super().await_checks(group, deadline)

    def investigate_one(self, group: WorkerGroup) -> None:
        with self._lock:
            load((group := self._own(group)).main, self.source_file)
            self.dedup.investigate_next(Runner(group, self.address), self.compile_seconds)

    def fail(self, error: str) -> None:
        """Nobody wrote this target, so there is nothing for the user to mend. The run lists it."""
        if OWN_FAILURE in error:
            super().fail(error)
        elif self.tally.cases:
            error = error.removesuffix(NARROW_ITS_SPECS)
            self.sampling.advice, self.ended_by = {error: "", **self.sampling.advice}, Ending.ERROR
        else:
            self.not_covered, self.ended_by = error, Ending.NO_CASE

    def _name_modules(self, modules: set[str]) -> None:
        """They would fill the screen."""
