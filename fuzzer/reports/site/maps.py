"""What the pages say of targets across runs: the support maps, and a library's operators and causes."""

from collections import defaultdict
from dataclasses import dataclass

from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import OPEN, Finding, Run, Status, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.reports import support
from fuzzer.targets.locate import library_of

MAPPED_RUNS = 20  # How far back a map looks for a target's latest result.
LEAST_OPERATORS = 20  # With fewer, the list of findings says as much.

Row = tuple[Run, TargetResult]


@dataclass(frozen=True)
class Cause:
    findings: list[Finding]  # Worst first, so the first speaks for all.

    @property
    def operators(self) -> list[str]:
        return sorted({name for each in self.findings for name in (each.target, *each.also)})


@dataclass(frozen=True)
class Library:
    label: str
    place: str
    rows: list[Row]  # The operators with the worst verdicts first.
    causes: list[Cause]

    @property
    def name(self) -> str:
        return self.label.partition(" ")[2].removesuffix(">")


def support_maps(corpus: Corpus) -> dict[str, list[Row]]:
    """For each device, each target's latest result there. The device of the latest run is first."""
    latest: dict[str, dict[tuple[str, str], Row]] = {}
    for run in corpus.runs()[:MAPPED_RUNS]:
        place = f"{run.backend}: {run.environment['device']}" if "device" in run.environment else run.backend
        for target in corpus.run_results(run.id)[1]:
            if support.columns([target]):
                latest.setdefault(place, {}).setdefault((target.file, target.name), (run, target))
    return {place: [rows[key] for key in sorted(rows)] for place, rows in latest.items()}


def libraries(corpus: Corpus) -> list[Library]:
    """Those with many targets, each on the latest device that ran so many."""
    found: dict[str, Library] = {}
    for place, rows in support_maps(corpus).items():
        by_label = defaultdict(list)
        for row in rows:
            by_label[row[1].file].append(row)
        for label, own in by_label.items():
            if library_of(label) and len(own) >= LEAST_OPERATORS and label not in found:
                found[label] = Library(label, place, sorted(own, key=_worst_first), _causes(corpus, label))
    return list(found.values())


def _worst_first(row: Row) -> list[int]:
    verdicts = [support.verdict(cell) for cell in row[1].dtypes.values()]
    return [-verdicts.count(each) for each in (support.WRONG, support.REFUSED, support.IMPRECISE)]


def _causes(corpus: Corpus, label: str) -> list[Cause]:
    """New ones first, and then those that reach the most operators. A duplicate goes with its original."""
    groups = defaultdict(list)
    for finding in corpus.select(Query(target=(label,))):
        root = [finding, *corpus.originals(finding)][-1] if finding.duplicate_of else finding
        if Status.FIXED not in (finding.status, root.status):
            groups[root.cause or root.id].append(finding)
    causes = [Cause(sorted(each, key=_urgency)) for each in groups.values()]
    return sorted(causes, key=lambda cause: (_urgency(cause.findings[0]), -len(cause.operators)))


def _urgency(finding: Finding) -> tuple[bool, ...]:
    return not finding.is_alarming, not finding.is_failure, finding.status not in OPEN, bool(finding.duplicate_of)
