"""JUnit XML: a test for each finding, and one for each target of the latest run that no failure speaks for."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fuzzer.corpus.records import Finding, Status, TargetResult
from fuzzer.faults import Kind
from fuzzer.reports.inert import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def document(findings: Sequence[Finding], targets: Sequence[TargetResult]) -> str:
    root = Element("testsuites", name="npufuzz")
    suite = SubElement(root, "testsuite", name="npufuzz")
    for finding in findings:
        _add_finding(suite, finding)
    failing = {(finding.file, finding.target) for finding in findings if finding.is_alarming}
    for target in targets:
        if target.error or (target.file, target.name) not in failing:
            _add_target(suite, target)
    totals = {name: str(len(suite.findall(f".//{tag}"))) for name, tag in _TOTALS.items()}
    for element in (root, suite):
        element.attrib.update(totals, time=f"{sum(target.seconds for target in targets):.3f}")
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _add_finding(suite: Element, finding: Finding) -> None:
    name = f"{finding.target}: {finding.kind} [{finding.id}]"
    test = _child(suite, "testcase", classname=finding.file, name=name, file=finding.file)
    if finding.is_alarming:
        facts = {
            "status": finding.status,
            "conditions": "; ".join(finding.conditions),
            "blame": finding.blame,
            "pass": finding.guilty_pass,
            "evidence": finding.evidence,
            "note": finding.note,
            "details": f"npufuzz show {finding.id}",
        }
        lines = [finding.summary, *(f"{label}: {fact}" for label, fact in facts.items() if fact)]
        _child(test, "failure", type=finding.kind, message=finding.summary).text = printable("\n".join(lines))
    elif finding.status is not Status.FIXED:
        reason = "masked" if finding.masked else "advice" if finding.kind is Kind.IMPRECISE else finding.status
        note = f" ({finding.note})" if finding.note else ""
        _child(test, "skipped", message=f"{reason}: {finding.summary}{note}")


def _add_target(suite: Element, target: TargetResult) -> None:
    test = _child(suite, "testcase", classname=target.file, name=target.name, time=f"{target.seconds:.3f}")
    if target.error:
        _child(test, "error", message=target.error.partition("\n")[0]).text = printable(target.error)
    elif not target.cases:
        _child(test, "skipped", message="no case was run")


def _child(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {name: printable(str(value)) for name, value in attributes.items()})
