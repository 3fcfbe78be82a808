"""A corpus at a glance: how its findings stand, and how its latest run went."""

from dataclasses import dataclass, replace

from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Run, Status, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.faults import Kind

_FAULTS = Query(kind=tuple(kind for kind in Kind if kind is not Kind.IMPRECISE))
ALARMING = replace(_FAULTS, status=(Status.NEW, Status.REGRESSED))
# Each finding is in exactly one of these.
GROUPS = {
    "new or regressed": ALARMING,
    "confirmed": replace(_FAULTS, status=(Status.CONFIRMED,)),
    "closed": replace(_FAULTS, status=(Status.WONTFIX, Status.DUPLICATE, Status.FIXED)),
    "advice": Query(kind=(Kind.IMPRECISE,)),
}


@dataclass(frozen=True)
class Overview:
    counts: dict[str, int]  # By group.
    run: Run | None
    targets: list[TargetResult]

    @classmethod
    def of(cls, corpus: Corpus) -> "Overview":
        run = next(iter(corpus.runs()), None)
        counts = {name: corpus.count(query) for name, query in GROUPS.items()}
        return cls(counts, run, corpus.run_results(run.id)[1] if run else [])

    @property
    def cases(self) -> int:
        return sum(target.cases for target in self.targets)
