"""What the reader of an export is told about the finding, in either format."""

from fuzzer.backends import registry
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.faults import Blame, Kind
from fuzzer.reports.inert import printable

HANG_SECONDS = 30  # Three times a run's default, since here the compiles count too.
_ONLY_EMULATOR = "Only the emulator's checks can be relied on to see this fault: run the file with --npu-emulator. "
_CAVEATS = {
    Kind.OUT_OF_BOUNDS: _ONLY_EMULATOR
    + "A card or a GPU shows only a write near a tensor, or a read that reaches a result, so it may pass there.",
    Kind.RACE: _ONLY_EMULATOR + "On a card or a GPU the programs may happen not to collide, so it may pass there.",
    Kind.UNINITIALIZED: "The test fills fresh tensors with several bytes in turn. Unwritten memory inside a kernel, "
    "such as a masked load's other lanes, is filled only by the emulator, and with 0xFF alone.",
    Kind.IMPRECISE: "This is advice: the result has lost low digits that torch keeps.",
    Kind.HANG: f"The launcher gets {HANG_SECONDS} s, so one that is only slow may pass.",
    Kind.LIMIT: "The limit is the Ascend chip's, so the test may pass on a GPU.",
}


def facts(finding: Finding, reproducer: Reproducer) -> dict[str, str]:
    site = reproducer.fault.site
    entries = {
        "Finding": f"{finding.id}, {finding.kind} in {finding.file}::{finding.target}",
        "Also in": ", ".join(finding.also),
        "Symptom": finding.summary,
        "Line": f"{site.text} (in {site.function})" if site else "",
        "Conditions": "; ".join(finding.conditions) if finding.investigated else "the case has not been shrunk",
        "Blame": f"{finding.blame}: {finding.evidence}" if finding.evidence else finding.blame,
        "Pass": finding.guilty_pass or "",
        "CANN": ", ".join(finding.cann),
        "Note": finding.note,
    }
    return {name: printable(text) for name, text in entries.items() if text}


def versions(finding: Finding, reproducer: Reproducer) -> dict[str, str]:
    return {"back end": finding.backend, **reproducer.environment}


def is_flaky(finding: Finding) -> bool:
    return finding.kind is Kind.NONDETERMINISTIC or finding.returns < finding.reruns


def caveats(finding: Finding, reproducer: Reproducer) -> list[str]:
    lines = [_CAVEATS[finding.kind]] if finding.kind in _CAVEATS else []
    if is_flaky(finding):
        lines.append("It did not always come back when it was run again, so a pass here proves little.")
    if reproducer.fault.details.get("cold"):
        lines.append(
            "It may need a fresh compile: run the file several times, each with an empty folder as NPUFUZZ_CACHE, "
            "or as TRITON_CACHE_DIR on a card."
        )
    if not (backend := registry.find(finding.backend)).is_ascend:
        lines.append("It was found on a GPU. Elsewhere the test may pass, or stop at something that only a GPU has.")
    elif finding.blame is Blame.COMPILER:
        lines.append("The fault is the Ascend compiler's, so the test may pass on a GPU.")
        if finding.masked:
            lines.append("Only the front end's output shows it. The later passes mask it, so a card should pass.")
        elif not backend.card and finding.kind is not Kind.COMPILE_ERROR:
            lines.append("It was seen in the compiler's output, on a CPU, and not on a card.")
    if finding.blame is Blame.DEVICE:
        lines.append("It showed only on the card, so the test may pass on the emulator.")
    return lines
