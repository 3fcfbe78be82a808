"""A corpus in a screen of Markdown, for a CI job's summary or a pull request."""

from collections.abc import Iterator, Sequence

from fuzzer.corpus.records import Finding
from fuzzer.reports.inert import markdown_line
from fuzzer.reports.overview import Overview
from fuzzer.wording import counted

# Together these keep it far below the 1 MiB that GitHub shows of a step's summary.
MOST_ROWS = 50
_LONGEST_CELL = 240


def markdown(overview: Overview, findings: Sequence[Finding]) -> str:
    counts = ", ".join(f"{count:,} {group}" for group, count in overview.counts.items() if count)
    lines = ["## npufuzz", "", f"**Findings: {counts}.**" if counts else "**No findings.**"]
    if run := overview.run:
        facts = f"{counted(overview.cases, 'case')} of {counted(len(overview.targets), 'target')}"
        ending = "" if run.finished else " It has not finished."
        lines += ["", f"Run {run.id} on {markdown_line(run.backend)}, seed {run.seed}: {facts}.{ending}"]
    else:
        lines += ["", "The corpus holds no run."]
    broken = [(f"{each.file}::{each.name}", each.error) for each in overview.targets if each.error]
    lines += _table("Targets that could not run", ("Target", "Error"), broken)
    for title, alarming in (("New or regressed", True), ("Known, and advice", False)):
        rows = [
            (each.id, f"{each.file}::{each.target}", each.kind, each.blame, each.status, each.summary, each.note)
            for each in findings
            if each.is_alarming == alarming
        ]
        lines += _table(title, ("ID", "Target", "Kind", "Blame", "Status", "Summary", "Note"), rows)
    return "\n".join(lines) + "\n"


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    yield f"\n### {title}\n"
    for row in (headings, ["---"] * len(headings), *rows[:MOST_ROWS]):
        yield f"| {' | '.join(map(_cell, row))} |"
    if len(rows) > MOST_ROWS:
        yield f"\nThe report has {len(rows) - MOST_ROWS:,} more."


def _cell(text: str) -> str:
    return markdown_line(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…")
