"""Findings, for a person at a terminal."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzer.corpus.records import GENERATED, Change, Finding, Reproducer, SizeGrid
from fuzzer.corpus.store import DEFAULT_PATH
from fuzzer.faults import Artifact
from fuzzer.generator.vetting import kernel_and_launch
from fuzzer.reports import suspects
from fuzzer.reports.console import one_line, say, text
from fuzzer.reports.inert import printable
from fuzzer.wording import counted, listed, moment, versions

if TYPE_CHECKING:
    from rich.console import Console

    from fuzzer.cases.case import Case

_MOST_ALSO = 6
_LABEL_WIDTH = 11
_NARROWEST_TABLE = 140


def command(name: str, finding: Finding | None, corpus: Path) -> str:
    where = ["--corpus", str(corpus)] if corpus != DEFAULT_PATH else []
    return shlex.join(["npufuzz", name, *([finding.id] if finding else []), *where])


def place_of(finding: Finding) -> str:
    return f"{finding.file}::{finding.target}" + f" (also {listed(finding.also, _MOST_ALSO)})" * bool(finding.also)


def headline(finding: Finding) -> str:
    place = place_of(finding)
    standing = f"{_status(finding)}, blame: {finding.blame}"
    return one_line(f"{finding.id} {finding.kind} in {place} ({standing}): {finding.summary}")


def style_of(finding: Finding) -> str:
    return "red" if finding.is_alarming else "yellow"


def print_findings(out: Console, findings: Sequence[Finding]) -> None:
    """Padded here, since rich takes milliseconds to lay out each row of a table."""
    if out.width < _NARROWEST_TABLE:
        for finding in findings:
            say(out, f"{headline(finding)} [{counted(finding.hits, 'hit')}]", style_of(finding))
        return
    rows = [("id", "target", "kind", "blame", "status", "hits", "summary")] + [
        (each.id, f"{each.file}::{each.target}", each.kind, each.blame, status, f"{each.hits:,}", summary)
        for each in findings
        for status in [each.status + ", masked" * each.masked]
        for summary in [each.summary + f" (also in {listed(each.also, _MOST_ALSO)})" * bool(each.also)]
    ]
    cells = [[printable(one_line(cell)) for cell in row] for row in rows]
    *widths, hits_width, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    heading, *lines = (
        "  ".join([*map(str.ljust, names, widths), hits.rjust(hits_width), summary]) for *names, hits, summary in cells
    )
    say(out, heading, "bold")
    if not out.is_terminal:
        out.file.writelines(f"{line}\n" for line in lines)
        return
    for finding, line in zip(findings, lines, strict=True):
        out.print(text(line[: widths[0]], style_of(finding)) + text(line[widths[0] :]), soft_wrap=True)


def print_finding(
    out: Console,
    finding: Finding,
    reproducer: Reproducer,
    corpus: Path,
    history: Sequence[Change] = (),
    duplicates: Sequence[Finding] = (),
) -> None:
    fault, environment = reproducer.fault, reproducer.environment
    title = f"{finding.id}  {finding.kind} in {finding.file}::{finding.target}"
    say(out, one_line(title), f"bold {style_of(finding)}")
    say(out, one_line(finding.summary))
    if finding.file == GENERATED:
        say(out, "\nKernel", "bold")
        say(out, textwrap.indent(kernel_and_launch(reproducer.source), "  "))
    say(out, f"\nSmallest input ({counted(finding.elements, 'element')})", "bold")
    say(out, textwrap.indent("\n".join(inputs(reproducer.case)), "  "))
    found = suspects.explanation(finding, reproducer)
    for heading, lines in (("Suspects", suspects.suspect_lines(found)), ("Trace", suspects.trace_lines(found))):
        if said := "\n".join(f"  {printable(line)}" for line in lines):
            say(out, f"\n{heading}", "bold")
            say(out, said)
    say(out)
    site, details = fault.site, fault.details
    facts = {
        **{key: details.get(key) for key in ("got", "expected", "allowance", "needed", "available")},
        "line": site and f"{Path(site.file).name}:{site.line}, in {site.function}: {site.text}",
        "conditions": "; ".join(finding.conditions)
        if finding.investigated or finding.conditions
        else "not yet shrunk: run the target again",
        "blame": f"{finding.blame}: {finding.evidence}" if finding.evidence else finding.blame,
        "stage": finding.stage,
        "pass": finding.guilty_pass,
        "cann": releases(finding),
        "hit rate": hit_rate(finding),
        "status": f"{_status(finding)}, {counted(finding.hits, 'hit')}",
        "note": finding.note,
        "also in": ", ".join(finding.also),
        "duplicates": listed([each.id for each in duplicates]),
        "found on": f"{finding.backend} ({environment.get('device', '')})",
        "versions": versions(environment),
        "kept": fault.artifacts and f"{', '.join(fault.artifacts)} (print one with --artifact NAME)",
        "replay": command("replay", finding, corpus),
    }
    for name, fact in facts.items():
        if fact not in (None, "", {}):
            indented = str(fact).replace("\n", "\n" + " " * _LABEL_WIDTH)
            out.print(text(f"{name:<{_LABEL_WIDTH}}", "bold") + text(indented), soft_wrap=True)
    if change := fault.artifacts.get(Artifact.CHANGE):
        _print_section(out, f"The IR before (-) and after (+) {finding.guilty_pass}", iter(change.splitlines()))
    if grid := reproducer.survey.grid:
        _print_section(out, "Sizes (x fails, . passes, ? unknown)", _grid_lines(grid))
    if history:
        _print_section(out, "History", _history_lines(history))


def inputs(case: Case) -> Iterator[str]:
    from fuzzer.reports import values  # It needs NumPy, which `list` and `triage` start without.

    return values.as_lines(case)


def releases(finding: Finding) -> str:
    shown = f"the last stage shows it under CANN {', '.join(finding.cann)}" if finding.cann else ""
    masked = "masked: the last stage of the chosen release does not show it" * finding.masked
    return "; ".join(filter(None, (masked, shown)))


def hit_rate(finding: Finding) -> str:
    if not finding.reruns:
        return "not measured"
    return (
        f"{finding.returns / finding.reruns:.0%}: came back in {finding.returns} of {counted(finding.reruns, 'rerun')}"
    )


def _status(finding: Finding) -> str:
    status = f"{finding.status} of {finding.duplicate_of}" if finding.duplicate_of else finding.status
    return status + ", masked" * finding.masked


def _print_section(out: Console, title: str, lines: Iterator[str]) -> None:
    say(out, f"\n{title}", "bold")
    say(out, "\n".join(f"  {one_line(line)}" for line in lines))


def _grid_lines(grid: SizeGrid) -> Iterator[str]:
    (across, lengths), *down = grid.axes.items()
    labels = [f"{name}={length}" for name, its_lengths in down for length in its_lengths] or [""]
    margin, width = max(map(len, [across, *labels])), max(len(str(length)) for length in lengths) + 1
    for label, cells in [(across, list(map(str, lengths))), *zip(labels, map(list, grid.rows), strict=False)]:
        yield label.ljust(margin) + "".join(cell.rjust(width) for cell in cells)


def _history_lines(history: Sequence[Change]) -> Iterator[str]:
    """A note or a version is given where it changes."""
    note, environment = "", history[0].occasion.environment
    for change in history:
        occasion = change.occasion
        moved = [f"{name} {now}" for name, now in occasion.environment.items() if environment.get(name) != now]
        where = ", ".join([occasion.backend, *[f"source {occasion.source}"] * bool(occasion.source), *moved])
        said = f": {change.note}" if change.note not in ("", note) else ""
        yield f"{moment(change.at)}  {change.status:<9}  by {occasion.by} ({where}){said}"
        note, environment = change.note, occasion.environment
