"""Findings and runs, for a person at a terminal."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console

from fuzzer.cases.case import Case, TensorData
from fuzzer.cases.describing import describe_input
from fuzzer.corpus.records import Finding, Reproducer, TargetResult
from fuzzer.corpus.store import DEFAULT_PATH
from fuzzer.dtypes import bits, is_float, widened
from fuzzer.faults import Kind
from fuzzer.reports.console import say, table, text

WELL_JUDGED = 0.9  # Below this share, a clean run says too little to go without a warning.
_ENOUGH_CASES = 100  # In fewer, one large case of extreme values can sink that share.
_VALUES_SHOWN = 64


def command(name: str, finding: Finding, corpus: Path) -> str:
    return shlex.join(["npufuzz", name, finding.id, *(["--corpus", str(corpus)] if corpus != DEFAULT_PATH else [])])


def headline(finding: Finding) -> str:
    place = f"{finding.file}::{finding.target}"
    return f"{finding.id} {finding.kind} in {place} ({finding.status}, blame: {finding.blame}): {finding.summary}"


def style_of(finding: Finding) -> str:
    return "red" if finding.is_alarming else "yellow"


def print_findings(out: Console, findings: Sequence[Finding]) -> None:
    rows = [
        (
            text(finding.id, style_of(finding)),
            *(f"{finding.file}::{finding.target}", finding.kind, finding.blame, finding.status, f"{finding.hits:,}"),
            finding.summary,
        )
        for finding in findings
    ]
    headings = ("id", "target", "kind", "blame", "status", ">hits", "summary")
    if out.width >= 140:
        out.print(table(headings, rows))
        return
    for finding in findings:
        say(out, f"{headline(finding)} [{finding.hits:,} hits]", style_of(finding))


def print_run(out: Console, targets: Sequence[TargetResult], findings: Sequence[Finding], corpus: Path) -> None:
    rows = [
        (
            f"{each.file}::{each.name}",
            f"{each.cases:,}",
            f"{each.elements:,}",
            f"{each.judged:.1%}",
            each.seconds,
            each.ended_by,
        )
        for each in targets
    ]
    out.print(table(("target", ">cases", ">elements", ">judged", ">seconds", "ended by"), rows))
    say(out)
    if not findings:
        say(out, "No findings.", "" if any(each.error for each in targets) else "green")
        return
    print_findings(out, findings)
    alarming = [finding for finding in findings if finding.is_alarming]
    advice = sum(finding.kind is Kind.IMPRECISE for finding in findings)
    counts = {"new or regressed": len(alarming), "known": len(findings) - len(alarming) - advice, "advice": advice}
    said = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    say(out, f"\nFindings: {said}. Next: {command('show', (alarming or findings)[0], corpus)}")


def warnings(targets: Sequence[TargetResult], findings: Sequence[Finding], not_reached: Sequence[str]) -> Iterator[str]:
    """What keeps a run from meaning as much as its count of cases suggests."""
    failing = {(finding.file, finding.target) for finding in findings}
    for target in targets:
        for warning in () if target.error else _warnings(target, (target.file, target.name) in failing):
            yield f"{target.file}::{target.name}: {warning}"
    if unchecked := [target for target in targets if target.unchecked]:
        count, names = sum(target.unchecked for target in unchecked), ", ".join(target.name for target in unchecked)
        yield f"the run ended before {count} programs were checked against the chip's limits, of: {names}"
    if not_reached:
        yield f"not reached, and so not tested: {', '.join(each.rpartition('::')[2] for each in not_reached)}"


def _warnings(target: TargetResult, has_findings: bool) -> Iterator[str]:
    for reason, count in target.skipped.items():
        yield f"{count:,} of {target.cases + sum(target.skipped.values()):,} cases were not judged: {reason}"
    for reason, count in target.rejected.items():
        if count > 10 * target.cases or "--case-memory" in reason:
            yield f"{count:,} drawn cases were not run: {reason}"
    if target.cases and not has_findings:
        if not target.kernels:
            yield "its launcher launched no Triton kernel"
        if target.judged < (WELL_JUDGED if target.cases >= _ENOUGH_CASES else WELL_JUDGED / 2):
            yield (
                f"a wrong value would have shown in only {target.judged:.0%} of its output; see that it returns its "
                "result or lists it in writes, and bound inputs that drown the result in overflow or rounding"
            )


def print_finding(out: Console, finding: Finding, reproducer: Reproducer, corpus: Path) -> None:
    fault, environment = reproducer.fault, dict(reproducer.environment)
    say(out, f"{finding.id}  {finding.kind} in {finding.file}::{finding.target}", f"bold {style_of(finding)}")
    say(out, finding.summary)
    say(out, f"\nSmallest input ({finding.elements:,} element{'s' * (finding.elements != 1)})", "bold")
    say(out, textwrap.indent("\n".join(_inputs(reproducer.case)), "  "))
    say(out)
    site, details = fault.site, fault.details
    facts = {
        **{key: details.get(key) for key in ("got", "expected", "allowance", "needed", "available")},
        "line": site and f"{Path(site.file).name}:{site.line}, in {site.function}: {site.text}",
        "conditions": "; ".join(finding.conditions) if finding.investigated else "not yet shrunk: run the target again",
        "blame": f"{finding.blame}: {finding.evidence}" if finding.evidence else finding.blame,
        "status": f"{finding.status}, {finding.hits:,} hit{'s' * (finding.hits != 1)}",
        "note": finding.note,
        "found on": f"{finding.backend} ({environment.pop('device', '')})",
        "versions": ", ".join(f"{name} {version}" for name, version in environment.items()),
        "kept": fault.artifacts and f"{', '.join(fault.artifacts)} (print one with --artifact NAME)",
        "replay": command("replay", finding, corpus),
    }
    for name, fact in facts.items():
        if fact not in (None, "", {}):
            out.print(text(f"{name:<11}", "bold") + text(fact), soft_wrap=True)


def _inputs(case: Case) -> Iterator[str]:
    for name, value in case.inputs.items():
        yield f"{name} = {describe_input(value)}{' (derived)' * (name in case.derived)}"
        if isinstance(value, TensorData) and value.values.size:
            yield textwrap.indent(_values(value), "    ")


def _values(tensor: TensorData) -> str:
    values = tensor.values
    if values.size > _VALUES_SHOWN and len(runs := _runs(tensor)) <= 8:
        return ", then ".join(runs)
    formatter = {"all": lambda value: str(values.dtype.type(value))} if is_float(values.dtype) else None
    shown = widened(values) if formatter else values
    return np.array2string(shown, max_line_width=100, separator=", ", formatter=formatter, threshold=_VALUES_SHOWN)  # type: ignore[arg-type]


def _runs(tensor: TensorData) -> list[str]:
    """Stretches of equal values in row-major order: a long shrunk tensor has few."""
    flat = tensor.values.ravel()
    starts = np.flatnonzero(np.r_[True, bits(flat)[1:] != bits(flat)[:-1]])[:9]
    lengths = np.diff(np.r_[starts, flat.size])
    return [
        f"{flat[start]!s} x {length:,}" if length > 1 else str(flat[start])
        for start, length in zip(starts, lengths, strict=True)
    ]
