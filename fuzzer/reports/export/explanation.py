"""What the reader of an export is told about the finding, in either format."""

import re

from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.faults import Blame, Kind

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ONLY_EMULATOR = "Only the emulator's checks can be relied on to see this fault: run the file with --npu-emulator. "
_CAVEATS = {
    Kind.OUT_OF_BOUNDS: _ONLY_EMULATOR
    + "On a card or a GPU it shows only if it reaches a result, so it may pass there.",
    Kind.RACE: _ONLY_EMULATOR + "On a card or a GPU the programs may happen not to collide, so it may pass there.",
    Kind.UNINITIALIZED: "The test fills fresh tensors with several bytes in turn. Unwritten memory inside a kernel, "
    "such as a masked load's other lanes, is filled only by the emulator, and with 0xFF alone.",
    Kind.IMPRECISE: "This is advice: the result is right in absolute terms, but has lost digits that torch keeps.",
    Kind.NONDETERMINISTIC: "It did not come back when it was run again, so a pass here proves little.",
    Kind.LIMIT: "The limit is the Ascend chip's, so the test may pass on a GPU.",
}


def printable(text: object) -> str:
    """Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def facts(finding: Finding, reproducer: Reproducer) -> dict[str, str]:
    site = reproducer.fault.site
    told = {
        "Finding": f"{finding.id}, {finding.kind} in {finding.file}::{finding.target}",
        "Symptom": finding.summary,
        "Line": f"{site.text} (in {site.function})" if site else "",
        "Conditions": "; ".join(finding.conditions) if finding.investigated else "the case has not been shrunk",
        "Blame": f"{finding.blame}: {finding.evidence}" if finding.evidence else finding.blame,
        "Note": finding.note,
    }
    return {name: printable(text) for name, text in told.items() if text}


def versions(finding: Finding, reproducer: Reproducer) -> dict[str, str]:
    return {"back end": finding.backend, **reproducer.environment}


def caveats(finding: Finding, reproducer: Reproducer) -> list[str]:
    said = [_CAVEATS[finding.kind]] if finding.kind in _CAVEATS else []
    has_gaps = not all(tensor.is_dense for tensor in reproducer.case.tensors.values())
    if finding.kind is Kind.OUT_OF_BOUNDS and reproducer.fault.details.get("access") == "read" and has_gaps:
        said.append("A read in the gaps of a strided input shows here only if it reaches a result; replay sees any.")
    if finding.blame is Blame.COMPILER and finding.backend != "cuda":
        said.append("The fault is the Ascend compiler's, so the test may pass on a GPU.")
        if finding.backend == "emulator" and finding.kind is not Kind.COMPILE_ERROR:
            said.append("It was seen in the front end's output, on a CPU. On a card the later passes may mask it.")
    if finding.blame is Blame.DEVICE:
        said.append("It showed only on the card, so the test may pass on the emulator.")
    return said
