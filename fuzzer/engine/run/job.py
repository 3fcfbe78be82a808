"""What the loop runs. A job is the search of one target, or of the generated kernels."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import Ending, Finding, LastStageResult, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.messages import BatchReport, Sampling, Tally
from fuzzer.engine.pool.group import Lost, WorkerGroup
from fuzzer.engine.pool.health import Unhealthy, check_health
from fuzzer.engine.pool.process import Stopped
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.errors import TargetError

Report = TypeVar("Report", bound=BatchReport)

_MOST_CARDS_BROKEN = 2
_MOST_ADVICE = 8


class Job(ABC, Generic[Report]):
    """For each batch the loop calls `prepare`, `search`, `count` and `investigate`, from any of its threads."""

    def __init__(self, recorder: Recorder, plan: Plan, file: str, name: str) -> None:
        self.recorder, self.plan, self.file, self.name, self.label = recorder, plan, file, name, f"{file}::{name}"
        self.tally, self.seconds, self.batches, self.coverage, self.unchecked = Tally(), 0.0, 0, 0, 0
        self.sampling, self.ended_by = Sampling(), ""
        self.error: str | None = None
        self.overtime = math.inf  # For how long past the budget it may get what it is owed.
        self.not_covered = ""  # In a library, what would otherwise be its error.
        self.share = 1.0  # Of the time that a job gets as a rule. One with less gets no case once time is up.
        self.charge = 0.0  # The time that it has had, discounted by what that yielded.
        self._cases_left, self._cards_broken, self._lock = plan.cases, 0, threading.RLock()

    @abstractmethod
    def prepare(self, group: WorkerGroup) -> None:
        """What comes before a batch, off the clock: known findings, and investigations that were cut short."""

    @abstractmethod
    def search(self, group: WorkerGroup, cases: int, seconds: float) -> Report: ...

    @abstractmethod
    def investigate(self, group: WorkerGroup, report: Report, seconds: float) -> None:
        """Turns a batch's failures into findings, and saves the job's progress."""

    def await_checks(self, group: WorkerGroup, deadline: float) -> None:
        """Takes in the background checks that this group still owes, if the job has any."""

    @property
    @abstractmethod
    def is_investigating(self) -> bool: ...

    @property
    def is_occupied(self) -> bool:
        """Whether a second group would only wait for the first."""
        return False

    @property
    def is_unsearched(self) -> bool:
        """Whether it should go before any investigation that has been put off."""
        return False

    @property
    def put_off(self) -> tuple[int, ...] | None:
        """The rank of its most urgent investigation that waits for a turn, the least first."""
        return None

    def investigate_one(self, group: WorkerGroup) -> None:
        """That one."""

    @property
    def wants_a_batch(self) -> bool:
        return not self.ended_by and self._cases_left > 0

    @property
    def lacks_cases(self) -> bool:
        """Whether it has had too few for a pass to mean anything."""
        return False

    @property
    def is_owed_a_batch(self) -> bool:
        """Whether it gets one however little is left of the budget."""
        return self.lacks_cases or (not (self.ended_by or self.batches) and self.share == 1)

    @property
    def has_alarmed(self) -> bool:
        return (self.file, self.name) in self.recorder.alarmed

    @property
    def found(self) -> int:
        return self.recorder.count(self.file, self.name)

    def findings(self) -> list[Finding]:
        return self.recorder.findings(self.file, self.name)

    def reserve(self, wanted: int = 1) -> int:
        """The number of cases for a batch, which no other thread will be given."""
        cases = int(min(wanted, self._cases_left))
        self._cases_left -= cases
        self.batches += 1
        return cases

    def release(self, cases: int) -> None:
        """Takes back a batch whose group was lost."""
        self._cases_left += cases
        self.batches -= not self.error  # A job with no batch counts as not reached, which would hide its error.

    def count(self, tally: Tally, reserved: int, seconds: float) -> None:
        with self._lock:
            self._cases_left += reserved - tally.attempts
            self.tally.add(tally)
            self.seconds += seconds

    def check_card(self, group: WorkerGroup) -> None:
        """After a batch with failures. Raises Unhealthy if the card is broken, so that no kernel gets the blame."""
        try:
            check_health(group)
        except Unhealthy as loss:
            self._cards_broken += 1
            if self._cards_broken == _MOST_CARDS_BROKEN:
                self.fail(f"{_MOST_CARDS_BROKEN} cards broke while they ran it, so it gets no other")
                self.recorder.observer.note(f"error: {self.error}")
            raise Unhealthy(f"{loss}. It had last run {self.label}") from None
        except (Stopped, Lost):
            pass  # The failures are stored first, and the next request raises it again.

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """A broken target ends its own search, and the others go on."""
        try:
            yield
        except TargetError as error:
            self.fail(str(error))
            if self.error:
                self.recorder.observer.note(f"error: {self.error}")

    def fail(self, error: str) -> None:
        self.error, self.ended_by = f"{self.file}: target '{self.name}': {error}", Ending.ERROR

    def finish(self, cut_short: Ending | None) -> None:
        self.ended_by = self.ended_by or cut_short or (Ending.CASES if self._cases_left <= 0 else Ending.TIME)
        self.save([])

    def save(self, kept: list[Recipe]) -> None:
        self.recorder.corpus.save_progress(self.recorder.run, self.result(), kept)

    def result(self) -> TargetResult:
        tally, sampling = self.tally, self.sampling
        return TargetResult(
            *(self.name, self.file, tally.cases, tally.elements, tally.judged_share, round(self.seconds, 2)),
            *(
                dict(tally.rejected + tally.untested),
                dict(tally.skipped),
                self.unchecked,
                sorted(tally.kernels),
                dict(tally.cells),
            ),
            *(self.ended_by, self.error, tally.oversized),
            LastStageResult(len(sampling.variants), len(sampling.reached), sampling.cases, dict(sampling.obstacles)),
            [advice + f" (first with {case})" * bool(case) for advice, case in sampling.advice.items()][:_MOST_ADVICE],
            not 0 < tally.cases == tally.unreferenced,
        )


class JobSet(ABC):
    """A run's jobs, and where they come from."""

    unit = "case"  # What its jobs count, for messages.

    def __init__(self) -> None:
        self.jobs: list[Job[Any]] = []
        self.not_covered: dict[str, str] = {}  # Of a library: why, by the name of what could not be fuzzed.

    @abstractmethod
    def load(self, group: WorkerGroup, corpus: Corpus) -> str:
        """Says what will be fuzzed. Any error here ends the run at once, while the user is still looking."""

    @abstractmethod
    def start(self, recorder: Recorder, plan: Plan) -> None:
        """Makes the jobs."""

    def spent(self, clock_seconds: float) -> float:
        """How much of the time budget is used, when some thread has been searching for that long."""
        return clock_seconds

    def figures(self) -> dict[str, object]:
        """What it adds to the run's JSON."""
        return {}

    def has_changed(self) -> bool:
        return False

    def is_being_edited(self) -> bool:
        """Then a run with no job left waits, since what an edit broke or removed another may bring back."""
        return False

    def reload(self, group: WorkerGroup) -> None:  # noqa: B027
        """Loads what has changed. Its workers are new, and no batch is in flight."""
