"""The form of a confirmed bundled finding's note, which corpus/README.md describes."""

import re
from dataclasses import dataclass

from fuzzer.corpus.records import Finding
from fuzzer.errors import CorpusError
from fuzzer.faults import Stage
from fuzzer.portable import StrEnum


class Label(StrEnum):
    """In the order of their lines."""

    PASS = "Pass"
    SOURCE = "Source"
    LATER_SOURCE = "Later source"
    CONFIRMED = "Confirmed"
    WORKAROUND = "Workaround"
    CLASS = "Class"


UPSTREAM, DOCUMENTED = "Upstream Triton shares it", "Documented limit"
FIXED, PARTLY_FIXED, NOT_FIXED, NOT_DETERMINED = "Fixed", "Partly fixed", "Not fixed", "Not determined"
NO_WORKAROUND = "None known"
_STARTS = {
    Label.SOURCE: rf"`[\w./-]+:\d+`|{NOT_DETERMINED}",
    Label.LATER_SOURCE: f"{FIXED} in |{PARTLY_FIXED} in |{NOT_FIXED}|{NOT_DETERMINED}",
    Label.CLASS: rf"({UPSTREAM}|{DOCUMENTED})\. \S",
}
_REQUIRED = (Label.SOURCE, Label.LATER_SOURCE, Label.WORKAROUND)
_SAME_CAUSE = re.compile(r"\nSame cause as: ([0-9a-f]+)\Z")


@dataclass(frozen=True)
class Note:
    title: str
    cause: str
    lines: dict[Label, str]

    def says(self, label: Label, start: str) -> bool:
        return self.lines.get(label, "").startswith(start)


def original_of(finding: Finding) -> str | None:
    """The finding under which this one's bug is counted, if that is another."""
    same = _SAME_CAUSE.search(finding.note)
    return finding.duplicate_of or (same[1] if same else None)


def parse(finding: Finding) -> Note:
    def malformed(why: str) -> CorpusError:
        return CorpusError(f"the note of {finding.id} is not in the form that corpus/README.md describes: {why}")

    title, _, body = finding.note.partition("\n")
    cause, _, rest = body.partition("\n")
    if not title or not cause or cause.partition(": ")[0] in list(Label):
        raise malformed("it does not start with a title and a cause")
    lines: dict[Label, str] = {}
    for line in rest.splitlines():
        label, _, text = line.partition(": ")
        if label not in list(Label) or label in lines:
            raise malformed(f"the label of {line!r} is unknown or repeated")
        if not re.match(_STARTS.get(Label(label), r"\S"), text):
            raise malformed(f"its '{label}' line starts in the wrong way")
        lines[Label(label)] = text
    required = [*_REQUIRED, *[Label.PASS] * (finding.stage in (Stage.TRITON_IR, Stage.FRONT_END))]
    if missing := [label for label in required if label not in lines]:
        raise malformed(f"it has no '{missing[0]}' line")
    return Note(title, cause, {label: lines[label] for label in Label if label in lines})
