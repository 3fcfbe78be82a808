"""Findings and runs, for a person at a terminal."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzer.corpus.records import GENERATED, Change, Ending, Finding, Reproducer, SizeGrid, TargetResult
from fuzzer.corpus.store import DEFAULT_PATH
from fuzzer.faults import Artifact, Kind
from fuzzer.generator.vetting import kernel_and_launch
from fuzzer.reports.console import one_line, say, table, text
from fuzzer.reports.inert import printable
from fuzzer.targets.locate import library_of
from fuzzer.wording import counted, listed, moment, versions

if TYPE_CHECKING:
    from rich.console import Console

    from fuzzer.cases.case import Case

_WELL_JUDGED = 0.9  # Below this share, a clean run says too little to go without a warning.
_ENOUGH_CASES = 100  # In fewer, one large case of extreme values can sink that share.
_MOST_ALSO = 6
_LABEL_WIDTH = 11
_NARROWEST_TABLE = 140


def command(name: str, finding: Finding, corpus: Path) -> str:
    return shlex.join(["npufuzz", name, finding.id, *(["--corpus", str(corpus)] if corpus != DEFAULT_PATH else [])])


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


def print_run(
    out: Console, targets: Sequence[TargetResult], findings: Sequence[Finding], corpus: Path, cann: str | None = None
) -> None:
    if found := [each for each in targets if library_of(each.file)]:
        from fuzzer.reports import support  # It needs NumPy, which `list` and `triage` start without.

        support.print_cells(out, found, lambda each: each.name)
    rows = [
        (
            f"{each.file}::{each.name}",
            f"{each.cases:,}",
            f"{each.elements:,}",
            f"{each.judged:.1%}" if each.has_reference else "no reference",
            each.seconds,
            each.ended_by,
            ", ".join(each.kernels) or "none",
        )
        for each in targets
        if not library_of(each.file)
    ]
    if rows:
        out.print(table(("target", ">cases", ">elements", ">judged", ">seconds", "ended by", "kernels launched"), rows))
    say(out)
    for line in last_stage_lines(targets, cann):
        say(out, one_line(line))
    if not findings:
        say(out, "No findings.", "" if any(each.error for each in targets) else "green")
        return
    print_findings(out, findings)
    alarming = [finding for finding in findings if finding.is_alarming]
    advice = sum(finding.kind is Kind.IMPRECISE for finding in findings)
    known, masked = sum(each.is_failure for each in findings) - len(alarming), sum(each.masked for each in findings)
    counts = {"new or regressed": len(alarming), "known": known, "advice": advice, "masked": masked}
    said = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    say(out, f"\nFindings: {said}. Next: {command('show', (alarming or findings)[0], corpus)}")


def last_stage_lines(targets: Sequence[TargetResult], cann: str | None) -> Iterator[str]:
    results = [target.last_stage for target in targets]
    if variants := sum(each.variants for each in results):
        reached, cases = sum(each.reached for each in results), sum(each.cases for each in results)
        share = f"{reached:,} of {counted(variants, 'variant')} ({100 * reached // variants}%)"
        reasons = sum((Counter(each.skipped) for each in results if each.reached < each.variants), Counter[str]())
        why = "".join(f" The commonest obstacle: {reason}." for reason, _ in reasons.most_common(1))
        yield f"At the last stage{f' of CANN {cann}' if cann else ''}: {share}, in {counted(cases, 'case')}.{why}"
    for target in (each for each in targets if not library_of(each.file)):
        yield from (f"advice: {target.file}::{target.name}: {advice}" for advice in target.advice)
    if advised := [each.name for each in targets if each.advice and library_of(each.file)]:
        yield f"advice: --json has some for {listed(advised)}"


def warnings(targets: Sequence[TargetResult], findings: Sequence[Finding], not_reached: Sequence[str]) -> Iterator[str]:
    """What keeps a run from meaning as much as its count of cases suggests."""
    failing = {(finding.file, finding.target) for finding in findings if finding.is_failure}
    skipping = defaultdict(list)  # In a library, the targets by reason.
    for target in targets:
        for reason in target.skipped if library_of(target.file) else ():
            skipping[reason].append(target.name)
        for warning in (
            () if target.error or library_of(target.file) else _warnings(target, (target.file, target.name) in failing)
        ):
            yield f"{target.file}::{target.name}: {warning}"
    yield from (f"some cases of {listed(names)} were not judged: {reason}" for reason, names in skipping.items())
    beyond = defaultdict(list)
    for target in (each for each in targets if not (each.error or each.ended_by == Ending.FAIL_FAST)):
        for part in target.out_of_reach:
            beyond[part].append(target.name)
    yield from (f"out of reach for {listed(names)}: {part}" for part, names in beyond.items())
    if waiting := sum(not each.investigated for each in findings if library_of(each.file)):
        yield f"time ran out before {counted(waiting, 'finding')} could be shrunk: another run goes on with them"
    if unchecked := [target for target in targets if target.unchecked and target.ended_by != Ending.FAIL_FAST]:
        count, names = sum(target.unchecked for target in unchecked), listed([target.name for target in unchecked])
        yield f"{counted(count, 'compiled variant')} of {names} went unchecked against the chip's limits"
    if not_reached:
        yield f"not reached, and so not tested: {', '.join(each.rpartition('::')[2] for each in not_reached)}"


def _warnings(target: TargetResult, has_findings: bool) -> Iterator[str]:
    for reason, count in target.skipped.items():
        yield f"{count:,} of {target.cases + sum(target.skipped.values()):,} cases were not judged: {reason}"
    for reason, count in target.rejected.items():
        if count > 10 * target.cases:
            yield f"{count:,} drawn cases do not count: {reason}"
    if 0 < target.oversized <= 10 * target.cases:
        yield f"{target.oversized:,} drawn cases were not run: their tensors need more than --case-memory allows"
    if has_findings or not (target.cases and target.has_reference):
        return
    if target.judged < (_WELL_JUDGED if target.cases >= _ENOUGH_CASES else _WELL_JUDGED / 2):
        yield (
            f"a wrong value would have shown in only {target.judged:.0%} of its output; see that it returns its "
            "result or lists it in writes, and bound inputs that drown the result in overflow or rounding"
        )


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
