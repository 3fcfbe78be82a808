"""The report of the bundled compiler bugs: `python -m fuzzer.reports.bugs > reports/triton-ascend-3.2.0.md`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding, Reproducer, Status
from fuzzer.faults import Blame, Kind
from fuzzer.generator.vetting import kernel_and_launch
from fuzzer.portable import StrEnum
from fuzzer.reports import notes, values
from fuzzer.reports.inert import markdown_table
from fuzzer.reports.notes import Label, Note

_PAIRED_RELEASE = "8.5"
_MOST_INPUT_LINES = 12
_FIXES = (notes.FIXED, notes.PARTLY_FIXED, notes.NOT_FIXED, notes.NOT_DETERMINED)
_INTRODUCTION = """\
# Bugs in triton-ascend 3.2.0

npufuzz found **{total} distinct bugs, {silent} of them silent**, in triton-ascend 3.2.0 (the *front end*) and in
`bishengir-compile` (the *later passes*). A silent bug gives a wrong result or a bad access, and no error. {apart}
more are listed apart and not counted.

{counts}

Of the {total}, the vendor's later source has: {fixes}.

**None was observed on an Ascend card.** [The emulator](../docs/backends.md) ran the compiler's output on a CPU. For a
wrong result or bad access, the interpreter ran the same inputs with no such failure, unless the entry says
otherwise. "A GPU" is an NVIDIA H100 or H200 with Triton 3.6.0. A failed compile needs no emulator. Each workaround
was run on the emulator. The causes, lines, grouping and statements about later source are model-labelled. They come
from reading: no later branch was built.

- **Severity** is *high* for a wrong result, a bad write or a missing flag, *medium* for a bad read or a hang, and
  *low* for a failed compile.
- **CANN** lists the releases whose later passes show the bug, by execution: 8.5, 9.0 and 9.1 are ascendnpu-ir 1.0.0,
  1.1.0 and 1.2.0. The vendor pairs only 8.5 with this front end.
- **Source** is at the tag v3.2.0 of triton-ascend, or for `bishengir/` at the tag v1.2.0 of AscendNPU-IR.
- **Later source** is triton-ascend's `main` at eeb030e7b, or AscendNPU-IR's `master` at 52f96a130. *Not fixed* means
  that the faulty code is still there. A newer pass may keep some kernels away from it.

```
npufuzz replay --shipped                  # which of them remain, with the toolchain here
npufuzz replay --shipped --backend npu    # or on a card, which shows a bad access only by its effects
npufuzz export ID --output bug.mlir       # one of them as a lit test
npufuzz export ID --output test_bug.py    # or as a standalone Python test
```

This page is generated from [`corpus/triaged/`](../corpus/README.md) by `python -m fuzzer.reports.bugs`."""


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class Group(StrEnum):
    FRONT_END = "Bugs of the front end"
    LATER_PASSES = "Bugs of the later passes"
    UNDONE = "Not counted: undone by the later passes"
    UNPAIRED = "Not counted: only under releases that the vendor does not pair with this front end"
    UPSTREAM = "Not counted: upstream Triton shares it"
    DOCUMENTED = "Not counted: documented limits"


_COUNTED = (Group.FRONT_END, Group.LATER_PASSES)


@dataclass(frozen=True)
class Bug:
    finding: Finding
    reproducer: Reproducer
    note: Note
    duplicates: list[str]

    @property
    def is_silent(self) -> bool:
        return self.finding.kind not in (Kind.COMPILE_ERROR, Kind.LIMIT, Kind.EXCEPTION, Kind.CRASH, Kind.HANG)

    @property
    def severity(self) -> Severity:
        is_read = self.finding.kind is Kind.OUT_OF_BOUNDS and self.reproducer.fault.details.get("access") == "read"
        if (is_read and not self.finding.signature.endswith("wrong result")) or self.finding.kind is Kind.HANG:
            return Severity.MEDIUM
        return Severity.HIGH if self.is_silent else Severity.LOW

    @property
    def group(self) -> Group:
        if Label.CLASS in self.note.lines:
            return Group.UPSTREAM if self.note.says(Label.CLASS, notes.UPSTREAM) else Group.DOCUMENTED
        if self.finding.masked and not self.finding.cann:
            return Group.UNDONE
        if self.finding.cann and _PAIRED_RELEASE not in self.finding.cann:
            return Group.UNPAIRED
        return Group.FRONT_END if Label.PASS in self.note.lines else Group.LATER_PASSES

    @property
    def fix(self) -> str:
        return next(each for each in _FIXES if self.note.says(Label.LATER_SOURCE, each)).lower()

    @property
    def releases(self) -> str:
        return ", ".join(self.finding.cann) or ("none" if self.finding.masked else "not known")


def distinct(known: Sequence[tuple[Finding, Reproducer]]) -> list[Bug]:
    """Worst first."""
    originals = {each.id: notes.original_of(each) for each, _ in known}

    def root(identifier: str) -> str:
        return root(original) if (original := originals[identifier]) else identifier

    found = [
        Bug(each, stored, notes.parse(each), [other for other in originals if other != each.id == root(other)])
        for each, stored in known
        if each.status is Status.CONFIRMED and not _is_doubtful(each) and not originals[each.id]
    ]
    return sorted(found, key=lambda bug: (list(Severity).index(bug.severity), bug.note.title))


def report(known: Sequence[tuple[Finding, Reproducer]]) -> str:
    bugs = distinct(known)
    groups = {group: [bug for bug in bugs if bug.group is group] for group in Group}
    counted = [bug for bug in bugs if bug.group in _COUNTED]
    counts = [
        (
            group,
            len(members),
            sum(bug.is_silent for bug in members),
            sum(bug.finding.file == GENERATED for bug in members),
        )
        for group, members in groups.items()
    ]
    blocks = [
        _INTRODUCTION.format(
            total=len(counted),
            silent=sum(bug.is_silent for bug in counted),
            apart=len(bugs) - len(counted),
            counts=_table(("Class", "Bugs", "Silent", "With a generated kernel"), counts),
            fixes=", ".join(f"{sum(bug.fix == fix for bug in counted)} {fix}" for fix in map(str.lower, _FIXES)),
        )
    ]
    for group, members in groups.items():
        if members:
            blocks += [
                f"## {group}",
                _table(("Finding", "Severity", "CANN", "Later source", "Bug"), map(_row, members)),
            ]
    refusals = [(f"`{each.id}`", " ".join(each.note.split())) for each, _ in known if _is_doubtful(each)]
    blocks += ["## Not counted: refusals that may be meant", _table(("Finding", "Refusal"), refusals), "## The entries"]
    blocks += [block for members in groups.values() for bug in members for block in _entry(bug)]
    return "\n\n".join(blocks) + "\n"


def _is_doubtful(finding: Finding) -> bool:
    """A cross-check cannot blame what upstream Triton shares, so there the note's class stands in for the blame."""
    is_explained = finding.blame is Blame.COMPILER or f"\n{Label.CLASS}: " in finding.note
    return finding.status is Status.WONTFIX or (finding.status is Status.CONFIRMED and not is_explained)


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return markdown_table(heads, ([str(cell).replace("|", "\\|") for cell in row] for row in rows))


def _row(bug: Bug) -> tuple[str, ...]:
    return f"[`{bug.finding.id}`](#{bug.finding.id})", bug.severity, bug.releases, bug.fix, bug.note.title


def _entry(bug: Bug) -> Iterator[str]:
    finding = bug.finding
    yield from (f"### {finding.id}", f"**{bug.note.title}** {bug.note.cause}")
    if finding.file == GENERATED:
        kernel, _, launch = kernel_and_launch(bug.reproducer.source).rpartition("\n\n")
        listed = "\n".join(values.as_lines(bug.reproducer.case)).replace(" (derived)", "")
        inputs = [f"# {line}" for line in re.sub(r"\n +", " ", listed).splitlines()[:_MOST_INPUT_LINES]]
        yield "\n".join(["```python", kernel, "", *inputs, launch, "```"])
    guilty = bug.note.lines.get(Label.PASS, f"`{finding.guilty_pass}`." if finding.guilty_pass else "not known.")
    facts = [f"Kernel: `{finding.target}` in [{finding.file}](../{finding.file})."] * (finding.file != GENERATED)
    facts += [f"Got: `` {finding.summary} ``", f"Severity: {bug.severity}. CANN: {bug.releases}. Pass: {guilty}"]
    facts += [f"{label}: {text}" for label, text in bug.note.lines.items() if label is not Label.PASS]
    facts += [f"Also seen as: {', '.join(f'`{each}`' for each in bug.duplicates)}."] * bool(bug.duplicates)
    yield "\n".join(f"- {fact}" for fact in facts)


if __name__ == "__main__":
    print(report(list(triaged.bundled_findings().values())), end="")
