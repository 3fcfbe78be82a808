"""The search for one target's bugs, as the supervisor sees it: its turns, what they taught, and when it is over."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy

from fuzzer.cases.recipe import Recipe
from fuzzer.corpus.records import MOST_KEPT_CASES, Finding, TargetResult
from fuzzer.engine.books import Books
from fuzzer.engine.checkup import SetAside, examine
from fuzzer.engine.lab import Crew, Lab, Lost, load
from fuzzer.engine.ledger import Ledger
from fuzzer.engine.messages import Address, Description, Knowledge, Settle, Tally, Turn, TurnReport
from fuzzer.engine.plan import Plan
from fuzzer.engine.probe import IMPATIENCE
from fuzzer.engine.shortfall import is_hopeless, shortfall
from fuzzer.engine.supervisor import Died, Stopped
from fuzzer.engine.traits import dtypes_of
from fuzzer.engine.turns import take_turn
from fuzzer.errors import TargetError
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

# A turn's length doubles with the cases so far: what early cases teach is soon used, and later messages are few.
_FIRST_TURN_CASES = 24
_LONGEST_TURN_CASES = 4096
_MOST_COVERAGE = 1 << 15  # With constexpr sizes every shape is a new variant, without end.
# A target whose turns keep reaching something new gets up to this many times the time of one that is exhausted.
_FAVOUR = 4
# A lost worker costs every target a start and its warm caches. Each loss in a row doubles what is charged for it.
_RESTART_SECONDS = 1.0
_MOST_DOUBLINGS = 6
_LOSSES_WORTH_A_WORD = 4
_MOST_CARDS_BROKEN = 2


class Pursuit:
    def __init__(
        self,
        books: Books,
        file: TargetFile,
        snapshot: Snapshot,
        description: Description,
        plan: Plan,
        charge: float = 0,
    ) -> None:
        self.books, self.file, self.name, self.outline = books, file, description.name, description.outline
        self.label = f"{file.label}::{self.name}"
        self.address = Address(file.path, self.name)
        self.ledger = Ledger(books, file, snapshot, self.name, self.outline)
        self.tally, self.knowledge = Tally(), Knowledge(description.landmarks)
        self.seconds = 0.0
        self.ended_by = ""
        self.error: str | None = None
        self.turns = 0
        self.charge = charge  # The time that it has had, discounted by what that yielded.
        self._rng = random.Random(f"{plan.seed} {self.name}")
        self._inherited = books.corpus.kept_recipes(file.label, self.name)  # From earlier runs, and not yet rerun.
        self._cases_left = plan.cases
        self._awaited: defaultdict[Crew, dict[int, Recipe]] = defaultdict(dict)  # Cases owed a background check.
        self._has_resumed = False
        self._losses = 0  # Of workers, in a row.
        self._is_backed_off = False
        self._cards_broken = 0
        self._earlier: list[Ledger] = []  # Of the file as it was before each edit.
        self._lock = threading.RLock()  # Held while its failures are investigated, so that each is only once.

    @property
    def wants_a_turn(self) -> bool:
        return not self.ended_by and self._cases_left > 0

    @property
    def is_occupied(self) -> bool:
        """Whether a second crew would only wait for the first."""
        return not self._has_resumed or self.ledger.is_investigating

    @property
    def coverage(self) -> int:
        return len(self.knowledge.coverage)

    def is_owed_a_turn(self, needs_a_case: bool) -> bool:
        """However little is left of the budget."""
        return not self.ended_by and (self.ledger.has_work_left or (needs_a_case and not self.turns))

    def findings(self) -> list[Finding]:
        found = (finding for ledger in (*self._earlier, self.ledger) for finding in ledger.findings())
        return list({finding.id: finding for finding in found}.values())

    def renew(self, snapshot: Snapshot, description: Description | None, charge: float) -> None:
        """Starts on the file's new source, with the cases that were kept for the old."""
        self.error, self.ended_by = None, "" if description else "an edit that removed it"
        if description:
            self.outline, self.charge = description.outline, charge
            self._earlier += [self.ledger] * bool(self.ledger.findings())
            self.ledger = Ledger(self.books, self.file, snapshot, self.name, self.outline)
            self._inherited = self._kept()
            self.knowledge = Knowledge(description.landmarks)
            self.tally.refused.clear()
            self._awaited.clear()
            self._has_resumed, self._losses = False, 0

    def release(self, cases: int) -> None:
        """Takes back a turn whose crew was lost."""
        self._cases_left += cases
        if not self.error:  # A target with no turn counts as not reached, which would hide its error.
            self.turns -= 1

    def reserve(self) -> int:
        """The number of cases for a turn, which no other thread will be given."""
        cases = int(min(max(self.tally.attempts, _FIRST_TURN_CASES), _LONGEST_TURN_CASES, self._cases_left))
        self._cases_left -= cases
        self.turns += 1
        return cases

    def prepare(self, crew: Crew) -> None:
        """What comes before a turn, off the clock: the known findings, and investigations that were cut short."""
        load(crew.main, self.file)
        with self._lock:
            if not self._has_resumed:
                for _, fault, case in self.ledger.resume(Lab(crew, self.address)):
                    self.tally.cells[dtypes_of(case, self.outline)].count({fault.kind})
                self._has_resumed = True
            if self.ledger.has_work_left:
                self.ledger.finish_interrupted(Lab(crew, self.address))

    def search(self, crew: Crew, cases: int, seconds: float) -> tuple[TurnReport, float]:
        """One turn, and how long it took."""
        if not cases:
            return TurnReport(), 0
        with self._lock:
            turn = self._turn(cases, seconds)
            del self._inherited[:cases]  # Or every crew would run the same ones.
            patience = crew.main.limits.case_seconds / IMPATIENCE if self.ledger.has_timed_out else None
        started, report = time.monotonic(), TurnReport()
        try:
            report = take_turn(crew.main, turn, self.outline, patience)
        finally:
            self._inherited[:0] = turn.inherited[report.inherited_used :]
        return report, time.monotonic() - started

    def vouch_for(self, crew: Crew) -> None:
        """After a turn with failures. Raises SetAside if the card is broken, so that no kernel gets the blame."""
        try:
            examine(crew)
        except SetAside as loss:
            self._cards_broken += 1
            if self._cards_broken == _MOST_CARDS_BROKEN:
                self._fail(f"{_MOST_CARDS_BROKEN} cards broke while they ran it, so it gets no other")
                self.books.note(f"error: {self.error}")
            raise SetAside(f"{loss}. It had last run {self.label}") from None
        except (Stopped, Lost):
            pass  # The failures are stored first, and the next request raises it again.

    def absorb(self, crew: Crew, report: TurnReport, reserved: int, seconds: float) -> None:
        unused = reserved - report.tally.attempts
        with self._lock:
            self._cases_left += unused
            self._back_off(report, seconds)
            self._remark_on(report.tally)
            self.tally.add(report.tally)
            self.seconds += seconds
            learnt, knowledge = report.learnt, self.knowledge
            self.charge += seconds / (_FAVOUR if len(learnt.kept) > learnt.variants else 1)
            if learnt.kept:
                coverage = knowledge.coverage | learnt.coverage if len(knowledge.coverage) < _MOST_COVERAGE else set()
                kept = [*knowledge.kept, *learnt.kept][-MOST_KEPT_CASES:]
                self.knowledge = Knowledge(learnt.landmarks, coverage, kept, knowledge.variants + learnt.variants)
            awaited = self._awaited[crew] | report.awaited
            self._awaited[crew] = {seed: recipe for seed, recipe in awaited.items() if seed not in report.answered}
            self.ledger.enter(Lab(crew, self.address), report, self.seconds)
            if is_hopeless(self.tally):
                self.ended_by = "no case could be run"
            self._save(with_kept=bool(learnt.kept))

    def _remark_on(self, turn: Tally) -> None:
        for caveat in sorted(turn.caveats - self.tally.caveats):
            self.books.note(f"warning: {self.label}: {caveat}")
        # A library's generic kernels may have the same names as its Ascend ones.
        for module in sorted(turn.modules - self.tally.modules):
            if "." in module and not module.endswith(f".{self.file.path.stem}"):
                self.books.note(f"{self.label} launches kernels from {module}")

    def _back_off(self, report: TurnReport, seconds: float) -> None:
        self._losses = self._losses + 1 if report.fatal else 0
        if self._losses:
            self.charge += (seconds + _RESTART_SECONDS) * (2 ** min(self._losses - 1, _MOST_DOUBLINGS) - 1)
        if self._losses == _LOSSES_WORTH_A_WORD and not self._is_backed_off:
            self._is_backed_off = True
            self.books.note(f"{self.label} keeps costing its worker, so other targets come first")

    def settle(self, crew: Crew, deadline: float) -> None:
        """Takes in the background checks that this crew's worker still owes."""
        if self._awaited[crew]:
            load(crew.main, self.file)
            with suppress(Died):  # The checks stay owed, and the run says so.
                self.absorb(crew, crew.main.ask(Settle(self.address, self._awaited[crew], deadline)), 0, 0)

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """A broken target ends its own search, and the others go on."""
        try:
            yield
        except TargetError as error:
            self._fail(str(error))
            self.books.note(f"error: {self.error}")

    def _fail(self, error: str) -> None:
        self.error, self.ended_by = f"{self.file.label}: target '{self.name}': {error}", "an error"

    def finish(self, ended_by: str, must_have_run: bool) -> None:
        had_all_its_cases = self._cases_left <= 0
        if must_have_run and not self.error and (lack := shortfall(self.tally, self.findings(), had_all_its_cases)):
            self._fail(lack)
        self.ended_by = self.ended_by or ("--cases" if had_all_its_cases and must_have_run else ended_by)
        self._save(with_kept=False)

    def result(self) -> TargetResult:
        tally = self.tally
        return TargetResult(
            self.name,
            self.file.label,
            tally.cases,
            tally.elements,
            tally.judged_share,
            round(self.seconds, 2),
            dict(tally.rejected),
            dict(tally.skipped),
            sum(map(len, self._awaited.values())),
            sorted(tally.kernels),
            dict(tally.cells),
            self.ended_by,
            self.error,
        )

    def _save(self, with_kept: bool) -> None:
        self.books.corpus.save_progress(self.books.run, self.result(), self._kept() if with_kept else [])

    def _kept(self) -> list[Recipe]:
        return [*self._inherited, *self.knowledge.kept][-MOST_KEPT_CASES:]

    def _turn(self, cases: int, seconds: float) -> Turn:
        return Turn(
            self.address,
            self._rng.getrandbits(64),
            cases,
            seconds,
            deepcopy(self.tally),
            self.knowledge,
            self.ledger.hits.copy(),
            self._inherited[:cases],
            self.ledger.transparent,
        )
