"""A summary of a corpus: how its findings stand, and how its latest run went."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Finding, Run, RunState, Status, TargetResult
from fuzzer.corpus.store import Corpus
from fuzzer.faults import Kind
from fuzzer.reports.inert import markdown_line, markdown_table
from fuzzer.wording import counted

_FAULTS = Query(kind=tuple(kind for kind in Kind if kind is not Kind.IMPRECISE), masked=("no",))
# Each finding is in exactly one of these.
GROUPS = {
    "new or regressed": replace(_FAULTS, status=(Status.NEW, Status.REGRESSED)),
    "confirmed": replace(_FAULTS, status=(Status.CONFIRMED,)),
    "closed": replace(_FAULTS, status=(Status.WONTFIX, Status.DUPLICATE, Status.FIXED)),
    "advice": Query(kind=(Kind.IMPRECISE,)),
    "masked": Query(masked=("yes",)),
}
# Together these keep the Markdown far below the 1 MiB that GitHub shows of a step's summary.
MOST_ROWS = 50
_LONGEST_CELL = 240
_ENDINGS = {
    RunState.FINISHED: "",
    RunState.RUNNING: " It has not finished.",
    RunState.STOPPED: " It stopped before it had finished.",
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

    @property
    def broken(self) -> list[tuple[str, str]]:
        """The latest run's targets that could not run, each with the reason."""
        is_running = self.run and self.run.state is RunState.RUNNING
        return [
            (f"{each.file}::{each.name}", each.error or _why_no_case(each))
            for each in self.targets
            if each.error or not (each.cases or (is_running and not each.ended_by))
        ]

    @property
    def without_findings(self) -> str:
        """What an empty list means. It is good news only if the targets ran."""
        if not self.run:
            return "No run is recorded, so nothing was tested."
        is_running, broken = self.run.state is RunState.RUNNING, len(self.broken)
        if not self.cases:
            return f"Run {self.run.id} has judged no case yet." if is_running else "Nothing was tested: no case ran."
        if broken:
            return f"Not all was tested: {broken:,} of {counted(len(self.targets), 'target')} could not run."
        if self.run.state is RunState.STOPPED:
            return f"Not all was tested: run {self.run.id} stopped before it had finished."
        return "No findings so far." if is_running else "No findings."


def markdown(overview: Overview, findings: Sequence[Finding]) -> str:
    """For a CI job's summary or a pull request."""
    counts = ", ".join(f"{count:,} {group}" for group, count in overview.counts.items() if count)
    lines = ["## npufuzz", "", f"**Findings: {counts}.**" if counts else f"**{overview.without_findings}**"]
    if run := overview.run:
        facts = f"{counted(overview.cases, 'case')} of {counted(len(overview.targets), 'target')}"
        ending = _ENDINGS[run.state]
        lines += ["", f"Run {run.id} on {markdown_line(run.backend)}, seed {run.seed}: {facts}.{ending}"]
    else:
        lines += ["", "The corpus holds no run."]
    lines += _table("Targets that could not run", ("Target", "Error"), overview.broken)
    for title, alarming in (("New or regressed", True), ("Known, and advice", False)):
        rows = [
            (each.id, f"{each.file}::{each.target}", each.kind, each.blame, status, each.summary, each.note)
            for each in findings
            if each.is_alarming == alarming
            for status in [each.status + ", masked" * each.masked]
        ]
        lines += _table(title, ("ID", "Target", "Kind", "Blame", "Status", "Summary", "Note"), rows)
    return "\n".join(lines) + "\n"


def _why_no_case(target: TargetResult) -> str:
    reasons = target.skipped or target.rejected
    return "no case was judged" + (f": {max(reasons, key=reasons.__getitem__)}" if reasons else "")


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    yield f"\n### {title}\n"
    yield markdown_table(headings, (map(_cell, row) for row in rows[:MOST_ROWS]))
    if len(rows) > MOST_ROWS:
        yield f"\nThe report has {len(rows) - MOST_ROWS:,} more."


def _cell(text: str) -> str:
    return markdown_line(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…")
