"""The report of the bundled compiler bugs: `python -m fuzzer.reports.bugs > reports/triton-ascend-3.2.0.md`.

The note of a generated finding is its title, its cause, and then lines that start with `Stage:`, `Confirmed:` and,
where there is one, `Workaround:`.
"""

import re
from collections.abc import Iterator, Sequence

from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding, Reproducer, Status
from fuzzer.faults import Kind
from fuzzer.generator.vetting import kernel_and_launch
from fuzzer.reports import values
from fuzzer.reports.inert import markdown_table

_WRONG, _BAD_ACCESS, _FAILED = "Wrong results", "Bad accesses", "Failed compiles"
_BAD_ACCESSES = (Kind.OUT_OF_BOUNDS, Kind.RACE)
_MOST_INPUT_LINES = 12
_INTRODUCTION = """\
# Bugs in triton-ascend 3.2.0

`npufuzz compiler` found the {total} bugs below: {counts}. [The bundled kernels](#found-by-the-bundled-kernels) found
{bundled} further findings, some of them with the same causes.

**None was observed on an Ascend card.** They were observed in the output of the front end of triton-ascend 3.2.0, which
[the emulator](../docs/backends.md) ran on a CPU, and in that of the later passes of ascendnpu-ir 1.2.0. On a card those
passes may mask some. The causes and the grouping are model-labelled, from the compiler's output and its source at the
tag v3.2.0. For every wrong result and bad access, Triton's interpreter ran the same kernel on the same inputs, and gave
the expected result with no bad access, unless the entry says otherwise. "A GPU" is an NVIDIA H100 or H200 with Triton
3.6.0. Each workaround was run on the emulator.

```
npufuzz replay --shipped                  # which of them remain, with the toolchain here
npufuzz replay --shipped --backend npu    # or on a card, which shows a bad access only by its effects
npufuzz export ID --output test_bug.py    # one of them as a standalone test
```

This page is generated from `corpus/triaged/` by `python -m fuzzer.reports.bugs`."""


def report() -> str:
    known = list(triaged.bundled_findings().values())
    bugs = [each for each in known if each[0].file == GENERATED and each[0].status is Status.CONFIRMED]
    groups: dict[str, list[tuple[Finding, Reproducer]]] = {name: [] for name in (_WRONG, _BAD_ACCESS, _FAILED)}
    for each in sorted(bugs, key=lambda bug: bug[0].note):
        groups[_group(each[0])].append(each)
    bundled = [each for each, _ in known if each.file != GENERATED and not each.duplicate_of]
    bundled.sort(key=lambda each: (each.file, each.target, each.id))
    counts = ", ".join(f"{len(members)} {name.lower()}" for name, members in groups.items())
    blocks = [_INTRODUCTION.format(total=len(bugs), counts=counts, bundled=len(bundled))]
    listed = [each for group in groups.values() for each, _ in group]
    rows = [(f"[`{each.id}`](#{each.id})", each.kind, each.note.splitlines()[0]) for each in listed]
    blocks.append(_table(("Finding", "Kind", "Bug"), rows))
    for name, members in groups.items():
        blocks.append(f"## {name}")
        for finding, reproducer in members:
            blocks += _bug(finding, reproducer, [each for each, _ in known if each.duplicate_of == finding.id])
    refusals = [each for each, _ in known if each.file == GENERATED and each.status is Status.WONTFIX]
    blocks += [
        "## Not counted",
        "These kernels are refused too, for what may be meant as limits.",
        _table(("Finding", "Refusal"), [(f"`{each.id}`", " ".join(each.note.split())) for each in refusals]),
        "## Found by the bundled kernels",
        "`npufuzz show ID` gives the smallest input of each, and [the op table](../docs/kernels.md) their domains.",
        _table(
            ("Finding", "Target", "Kind", "Cause"),
            [(f"`{each.id}`", f"`{each.target}`", each.kind, each.note) for each in bundled],
        ),
    ]
    return "\n\n".join(blocks) + "\n"


def _group(finding: Finding) -> str:
    if finding.kind is Kind.COMPILE_ERROR:
        return _FAILED
    return _BAD_ACCESS if finding.kind in _BAD_ACCESSES and finding.signature != "wrong result" else _WRONG


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return markdown_table(heads, ([cell.replace("|", "\\|") for cell in row] for row in rows))


def _bug(finding: Finding, reproducer: Reproducer, duplicates: Sequence[Finding]) -> Iterator[str]:
    title, cause, *labelled = finding.note.splitlines()
    kernel, _, launch = kernel_and_launch(reproducer.source).rpartition("\n\n")
    listed = "\n".join(values.as_lines(reproducer.case)).replace(" (derived)", "")
    inputs = [f"# {line}" for line in re.sub(r"\n +", " ", listed).splitlines()[:_MOST_INPUT_LINES]]
    is_refused = finding.kind is Kind.COMPILE_ERROR
    yield from (f"### {finding.id}", f"**{title}** {cause}")
    yield "\n".join(["```python", kernel, "", *inputs, launch, "```"])
    expected = "a compiled kernel" if is_refused else "no such access" if finding.kind in _BAD_ACCESSES else ""
    facts = [f"Got: `` {finding.summary} ``", *[f"Expected: {expected}."] * bool(expected), *labelled]
    facts += [f"Also seen as: {', '.join(f'`{each.id}`' for each in duplicates)}."] * bool(duplicates)
    yield "\n".join(f"- {fact}" for fact in facts)


if __name__ == "__main__":
    print(report(), end="")
