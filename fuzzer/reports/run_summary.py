"""What a run prints at its end. Unless it is verbose, each part has a limit, so that all of it fits one screen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzer.corpus.records import Ending, Finding, TargetResult
from fuzzer.faults import Kind
from fuzzer.reports import support
from fuzzer.reports.console import one_line, say, table
from fuzzer.reports.terminal import command, print_findings
from fuzzer.targets.locate import library_of
from fuzzer.wording import counted, listed

if TYPE_CHECKING:
    from rich.console import Console

_WELL_JUDGED = 0.9  # Below this share, a clean run says too little to go without a warning.
_ENOUGH_CASES = 100  # In fewer, one large case of extreme values can sink that share.
_MOST_ROWS, _MOST_NEW, _MOST_ADVICE, _MOST_KNOWN_IDS = 5, 10, 3, 4


def at_most(lines: Iterable[str], most: int, verbose: bool) -> list[str]:
    """The last line then says how many are left out."""
    if len(lines := list(lines)) <= most or verbose:
        return lines
    return [*lines[: most - 1], f"and {len(lines) - most + 1:,} more (see --verbose)"]


def print_targets(out: Console, targets: Sequence[TargetResult], cann: str | None, verbose: bool) -> None:
    if verbose or len(targets) <= _MOST_ROWS:
        _print_tables(out, targets)
    else:
        cases, elements = sum(each.cases for each in targets), sum(each.elements for each in targets)
        ran = f"{counted(len(targets), 'target')} ran {counted(cases, 'case')} of {counted(elements, 'element')}"
        say(out, f"{ran}. --verbose lists them, and `npufuzz support` shows them by dtype.")
    for line in at_most(last_stage_lines(targets, cann), _MOST_ADVICE, verbose):
        say(out, one_line(line))


def _print_tables(out: Console, targets: Sequence[TargetResult]) -> None:
    if found := [each for each in targets if library_of(each.file)]:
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


def print_outcome(out: Console, findings: Sequence[Finding], corpus: Path, is_complete: bool, verbose: bool) -> None:
    """The findings come with the new ones first."""
    if not findings:
        say(out, "No findings.", "green" if is_complete else "")
        return
    say(out)
    new = [each for each in findings if each.is_news]
    if shown := findings if verbose else new[:_MOST_NEW]:
        print_findings(out, shown)
    if not verbose and new[_MOST_NEW:]:
        say(out, f"and {len(new) - _MOST_NEW:,} more: {command('list', None, corpus)}")
    if not verbose and (known := [each.id for each in findings if not each.is_news]):
        say(out, f"Known or masked, and so no cause to fail: {listed(known, _MOST_KNOWN_IDS)}")
    alarming = sum(each.is_alarming for each in findings)
    counts = {
        "new or regressed": alarming,
        "known": sum(each.is_failure for each in findings) - alarming,
        "advice": sum(each.kind is Kind.IMPRECISE for each in findings),
        "masked": sum(each.masked for each in findings),
    }
    said = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    say(out, f"Findings: {said}. Next: {command('show', findings[0], corpus)}")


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
        yield f"not reached, and so not tested: {listed([each.rpartition('::')[2] for each in not_reached])}"


def _warnings(target: TargetResult, has_findings: bool) -> Iterator[str]:
    for reason, count in target.skipped.items():
        tried = counted(target.cases + sum(target.skipped.values()), "case")
        yield f"{count:,} of {tried} {'was' if count == 1 else 'were'} not judged: {reason}"
    for reason, count in target.rejected.items():
        if count > 10 * target.cases:
            yield f"{counted(count, 'drawn case')} {'does' if count == 1 else 'do'} not count: {reason}"
    if 0 < target.oversized <= 10 * target.cases:
        unrun = "case was not run: its" if target.oversized == 1 else "cases were not run: their"
        yield f"{target.oversized:,} drawn {unrun} tensors need more than --case-memory allows"
    if has_findings or not (target.cases and target.has_reference):
        return
    if target.judged < (_WELL_JUDGED if target.cases >= _ENOUGH_CASES else _WELL_JUDGED / 2):
        yield (
            f"a wrong value would have shown in only {target.judged:.0%} of its output; see that it returns its "
            "result or lists it in writes, and bound inputs that drown the result in overflow or rounding"
        )
