"""A finding's suspects and trace, as every report gives them."""

from collections.abc import Iterator
from pathlib import Path

from fuzzer.corpus.records import Explanation, Finding, Remark, Reproducer
from fuzzer.faults import Blame, Kind

_AT_THE_SITE = {
    Kind.OUT_OF_BOUNDS: "This access leaves its tensor.",
    Kind.RACE: "This access races with another.",
    Kind.UNINITIALIZED: "This reads memory that nothing has written.",
    Kind.INPUT_MODIFIED: "This writes to an input.",
    Kind.CRASH: "The kernel crashes here.",
    Kind.HANG: "The kernel does not get past this line.",
    Kind.COMPILE_ERROR: "The compiler stops here.",
    Kind.LIMIT: "The chip or its runtime refuses this.",
}


def explanation(finding: Finding, reproducer: Reproducer) -> Explanation:
    """A failure that was not traced has its site for a suspect."""
    stored, site = reproducer.explanation or Explanation(), reproducer.fault.site
    if stored.suspects or not site:
        return stored
    why = _AT_THE_SITE.get(finding.kind, "The error is raised here.")
    if finding.kind is Kind.COMPILE_ERROR and site.text.startswith("def "):
        why = "The compiler fails on this kernel, and names no line of it."
    if finding.blame is Blame.COMPILER and finding.kind not in (Kind.COMPILE_ERROR, Kind.LIMIT):
        why = f"As compiled, {why[0].lower()}{why[1:]}"
    return Explanation([Remark(site.file, site.line, site.text, why)])


def place(remark: Remark) -> str:
    return f"{Path(remark.file).name}:{remark.line}"


def trace_places(found: Explanation) -> list[str]:
    is_in_one_file = len({each.file for each in (*found.suspects, *found.trace)}) == 1
    return [f"line {each.line}" if is_in_one_file else place(each) for each in found.trace]


def suspect_lines(found: Explanation) -> Iterator[str]:
    for number, each in enumerate(found.suspects, 1):
        yield f"{number}. {place(each)}  {each.text}"
        yield f"   {each.said}"


def trace_lines(found: Explanation) -> Iterator[str]:
    return (f"{where}: {each.said}" for where, each in zip(trace_places(found), found.trace, strict=True))
