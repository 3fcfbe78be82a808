"""Writes a run to the corpus: its findings with their reproducers and hits, and samples of its totals."""

import platform
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from fuzzer.cases.case import Case
from fuzzer.corpus.records import Finding, Occasion, Reproducer, Sample, source_hash
from fuzzer.corpus.runs import MOST_SAMPLES
from fuzzer.corpus.sharers import Sharer
from fuzzer.corpus.store import Corpus
from fuzzer.engine.investigation.investigate import Conclusion
from fuzzer.engine.pool.group import Worker, chip_of
from fuzzer.engine.run.plan import Observer
from fuzzer.faults import Fault

_SAMPLES_APART = 4 / MOST_SAMPLES  # As a share of the run so far, so that the corpus seldom has to thin them.


class Subject(NamedTuple):
    """The target that a finding is about."""

    file: str
    target: str
    path: Path
    source: str = ""


class Recorder:
    def __init__(self, corpus: Corpus, worker: Worker, seed: int, observer: Observer) -> None:
        """Starts a run on this worker's back end."""
        self.corpus, self.settings, self.observer = corpus, worker.settings, observer
        self._versions = our_versions()
        self.environment = self._versions | worker.environment()
        self.run = corpus.start_run(self.settings.name, seed, self.environment)
        # This run's findings, by file and target: whether each has been announced, or is provisional.
        self._ids: defaultdict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
        self.alarmed: set[tuple[str, str]] = set()  # The targets with a finding that fails the run.
        self._started = self._next_sample = time.monotonic()

    def store(
        self, subject: Subject, identifier: str, found: Conclusion, worker: Worker, replaces: str | None, **more: Any
    ) -> None:
        kind, signature, blame, needs, _ = found.identity
        finding = Finding(
            *(identifier, subject.target, subject.file, kind, blame, found.fault.summary, found.case.elements),
            *(worker.settings.name, signature, sorted(needs), found.evidence, found.conditions),
            reruns=found.recurrence.reruns,
            returns=found.recurrence.returns,
            stage=found.stage,
            guilty_pass=found.guilty_pass,
            cann=found.cann,
            masked=found.masked,
        )
        where = (subject.path, subject.source, chip_of(worker), self._versions | worker.environment())
        reproducer = Reproducer(found.case, found.fault, *where, found.survey)
        self.corpus.record(self.run, replace(finding, **more), reproducer, replaces)

    def store_provisionally(
        self, subject: Subject, identifier: str, as_seen: Conclusion, worker: Worker, **triage: Any
    ) -> None:
        """Before a failure is investigated, so that it is not lost whatever happens next."""
        self.store(subject, identifier, as_seen, worker, None, investigated=False, hits=1, **triage)
        self._ids[subject[:2]][identifier] = False

    def discard(self, subject: Subject, identifier: str, successor: str | None) -> None:
        self.corpus.discard(identifier, successor)
        self._ids[subject[:2]].pop(identifier, None)

    def add_hits(self, subject: Subject, hits: Mapping[str, int]) -> None:
        if hits:
            occasion = Occasion(f"run {self.run}", source_hash(subject.source), self.settings.name, self.environment)
            self.corpus.add_hits(self.run, hits, occasion)

    def announce(self, subject: Subject, identifier: str, hits: int) -> None:
        """Tells the observer of a finding, with the status that being hit gives it."""
        self.add_hits(subject, {identifier: hits})
        self._ids[subject[:2]][identifier] = True
        if finding := self.corpus.finding(identifier):
            self.alarmed |= {subject[:2]} if finding.is_alarming else set()
            self.observer.found(finding)

    def share(self, subject: Subject, finding: Finding, case: Case, fault: Fault) -> None:
        """The subject has met the bug of another target's finding."""
        self.corpus.add_sharer(finding.id, Sharer(*subject[:3], case, fault))
        self.alarmed |= {subject[:2]} if finding.is_alarming else set()
        if finding.investigated and not self.has_met(finding):
            self.announce(subject, finding.id, hits=0)
        self._ids[subject[:2]].setdefault(finding.id, False)

    def has_met(self, finding: Finding) -> bool:
        return any(finding.id in ids for ids in list(self._ids.values()))

    def findings(self, file: str, target: str) -> list[Finding]:
        current = dict.fromkeys(filter(None, map(self.corpus.successor, list(self._ids[file, target]))))
        return list(filter(None, map(self.corpus.finding, current)))

    def count(self, file: str, target: str) -> int:
        return sum(list(self._ids[file, target].values()))

    def sample(self, cases: int, coverage: int, findings: int, is_last: bool) -> None:
        """One a second at first, and fewer as the run grows long."""
        if (now := time.monotonic()) > self._next_sample or is_last:
            self._next_sample = now + max(1, (now - self._started) * _SAMPLES_APART)
            self.corpus.add_sample(self.run, Sample(round(now - self._started, 2), cases, coverage, findings))


def our_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for name in ("npufuzz", "torch", "numpy", "hypothesis"):
        versions[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return versions
