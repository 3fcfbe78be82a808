"""A run: loads the targets, shares the budget among them, and drives one worker from each thread."""

import math
import platform
import threading
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Protocol

from fuzzer.backends.seam import Settings
from fuzzer.corpus.records import Finding, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.engine.lab import Crew, load
from fuzzer.engine.ledger import Books
from fuzzer.engine.messages import Description
from fuzzer.engine.nursery import Nursery
from fuzzer.engine.pursuit import Pursuit
from fuzzer.engine.supervisor import Stopped
from fuzzer.errors import TargetError, suggestion
from fuzzer.limits import Limits
from fuzzer.targets.locate import Selection, TargetFile, told_apart

_TURN_SECONDS = 1.5
_SAMPLED_SHARE = 1 / 12  # Of another target's time.
_GRACE_SECONDS = 10  # For the background checks, once a time budget is spent.


@dataclass(frozen=True)
class Plan:
    selections: Sequence[Selection]
    settings: Settings
    seed: int
    seconds: float = math.inf  # Of search, for all targets together.
    cases: float = math.inf  # For each target.
    jobs: int = 1
    fail_fast: bool = False
    # The targets in this folder come last and briefly, and only while there is time. All others get a case at least.
    sampled: Path | None = None
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class RunResult:
    backend: str
    seed: int
    targets: list[TargetResult]
    findings: list[Finding]
    not_reached: list[str]  # As FILE::NAME. They are not among the targets.


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def found(self, finding: Finding) -> None: ...


class Campaign:
    def __init__(self, plan: Plan, corpus: Corpus, observer: Observer, stop: threading.Event) -> None:
        self.plan, self.corpus, self.observer, self.stop = plan, corpus, observer, stop
        self.pursuits: list[Pursuit] = []
        self.spent = 0.0
        self._has_failed = False
        self._lock = threading.Lock()

    def run(self) -> RunResult:
        plan = self.plan
        with ExitStack() as stack, suppress(Stopped):
            nursery = stack.enter_context(closing(Nursery()))
            crews = [Crew(nursery, plan.settings, plan.limits, self.stop) for _ in range(plan.jobs)]
            for crew in crews:
                stack.callback(crew.retire)
            self._search(crews)
        findings = [finding for pursuit in self.pursuits for finding in pursuit.ledger.findings()]
        results = [pursuit.result() for pursuit in self.pursuits if pursuit.turns]
        not_reached = [f"{pursuit.file.label}::{pursuit.name}" for pursuit in self.pursuits if not pursuit.turns]
        return RunResult(plan.settings.name, plan.seed, results, findings, not_reached)

    def _search(self, crews: list[Crew]) -> None:
        environment = {**_our_versions(), **crews[0].main.environment()}
        targets = self._load(crews[0])
        run = self.corpus.start_run(self.plan.settings.name, self.plan.seed, environment)
        books = Books(self.corpus, run, self.plan.settings.name, len(targets), environment, self._announce)
        self.pursuits = [Pursuit(books, file, each, self.plan.seed, self.plan.cases) for file, each in targets]
        count = f"{len(targets)} target{'s' * (len(targets) != 1)}"
        self.observer.note(f"Fuzzing {count} on {environment.get('device')}, with seed {self.plan.seed}")
        with ThreadPoolExecutor(len(crews)) as pool:
            list(pool.map(self._drive, crews))
        cut_short = "an interrupt" if self.stop.is_set() else "--fail-fast" if self._has_failed else ""
        for pursuit in filter(lambda each: each.turns, self.pursuits):
            pursuit.finish(cut_short or "--time", must_have_run=not cut_short)
        self.corpus.finish_run(run)

    def _load(self, crew: Crew) -> list[tuple[TargetFile, Description]]:
        chosen: dict[tuple[str, str], tuple[TargetFile, Description]] = {}
        labels = self.corpus.labels()
        for selection in self.plan.selections:
            files = [told_apart(file, labels) for file in selection.files]
            found = [(file, each) for file in files for each in load(crew.main, file).values()]
            wanted = [(file, each) for file, each in found if selection.name in (None, each.name)]
            if not found:
                raise TargetError(f"{selection.written}: no target there; decorate a launcher with @target")
            if not wanted:
                hint = suggestion(selection.name, [each.name for _, each in found])
                raise TargetError(f"{selection.written}: there is no target '{selection.name}'{hint}")
            for file, each in wanted:
                other = chosen.setdefault((file.label, each.name), (file, each))[0]
                if other.path != file.path:
                    raise TargetError(
                        f"{other.path} and {file.path} both hold {file.label}::{each.name}: run them apart"
                    )
        for file, each in chosen.values():
            for note in each.notes:
                self.observer.note(f"{file.label}::{each.name}: {note}")
        return list(chosen.values())

    def _drive(self, crew: Crew) -> None:
        served: dict[Pursuit, None] = {}
        try:
            while planned := self._next_turn():
                served[planned[0]] = None
                self._take_turn(crew, *planned)
            deadline = time.time() + (_GRACE_SECONDS if self.spent >= self.plan.seconds else math.inf)
            for pursuit in served:
                if not (pursuit.error or self._has_failed):
                    with pursuit.ending_on_error():
                        pursuit.settle(crew, deadline)
        except Stopped:
            pass
        except BaseException:
            self.stop.set()  # Or the other threads would hold the error back until the budget is spent.
            raise

    def _next_turn(self) -> tuple[Pursuit, int, float] | None:
        with self._lock:
            left = self.plan.seconds - self.spent
            owed = [each for each in self.pursuits if not each.turns and self._share(each) == 1]
            waiting = owed or [each for each in self.pursuits if each.wants_a_turn and left > 0]
            if self._has_failed or not waiting:
                return None
            if math.isinf(self.plan.seconds) and math.isfinite(self.plan.cases):
                # No clock, so that the same seed gives the same cases.
                pursuit, seconds = min(waiting, key=lambda each: each.turns), math.inf
            else:
                pursuit = min(waiting, key=lambda each: (each.charge / self._share(each), each.turns, self._lot(each)))
                share = self._share(pursuit) / sum(map(self._share, self.pursuits))
                seconds = min(_TURN_SECONDS, left, self.plan.seconds * share)
            return pursuit, pursuit.reserve(), seconds

    def _share(self, pursuit: Pursuit) -> float:
        return _SAMPLED_SHARE if pursuit.file.path.parent == self.plan.sampled else 1

    def _lot(self, pursuit: Pursuit) -> int:
        """So that each seed samples other targets."""
        return zlib.crc32(f"{pursuit.name} {self.plan.seed}".encode())

    def _take_turn(self, crew: Crew, pursuit: Pursuit, cases: int, seconds: float) -> None:
        with pursuit.ending_on_error():
            report, took = pursuit.search(crew, cases, seconds)
            with self._lock:
                self.spent += took / self.plan.jobs
            pursuit.absorb(crew, report, cases, took)

    def _announce(self, finding: Finding) -> None:
        self._has_failed |= self.plan.fail_fast and finding.is_alarming
        self.observer.found(finding)


def _our_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for name in ("npufuzz", "torch", "numpy", "hypothesis"):
        versions[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return versions
