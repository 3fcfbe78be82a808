"""A finding as a bug report. All stored text goes in code spans and fences, where no markup or mention is live."""

import re

from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.reports import suspects, values
from fuzzer.reports.export import explanation
from fuzzer.reports.export.script import Script
from fuzzer.reports.inert import printable

FILE_NAME = "test_reproducer.py"
_MOST_KEPT_CHARACTERS = 8000  # Of each compiler text. GitHub takes 65,536 in all.


def report(finding: Finding, reproducer: Reproducer, script: Script) -> str:
    facts = explanation.facts(finding, reproducer)
    versions = explanation.versions(finding, reproducer)
    inputs = "\n".join(values.as_lines(reproducer.case))
    found = suspects.explanation(finding, reproducer)
    blocks = [
        f"# {finding.kind.capitalize()} in {_span(finding.target)}",
        _fenced(facts.pop("Symptom", "")),
        *(
            f"**{name}**\n\n{_fenced(text)}" if "\n" in text else f"**{name}:** {_span(text)}"
            for name, text in facts.items()
        ),
        "## Smallest input",
        _fenced(inputs or "none"),
        *(["## Suspects", _fenced("\n".join(suspects.suspect_lines(found)))] if found.suspects else ()),
        *(["## Trace", _fenced("\n".join(suspects.trace_lines(found)))] if found.trace else ()),
        "## To reproduce",
        f"Save this as `{FILE_NAME}`, and run it with `python` or `pytest` on an Ascend card or a GPU. "
        f"With no card, install npufuzz and run {_span(script.command(FILE_NAME))}. It fails while the bug is there.",
        *script.caveats,
        _fenced(script.text, "python"),
        "## Versions",
        "\n".join(f"- {_span(f'{name}: {value}')}" for name, value in versions.items()),
    ]
    for name, text in reproducer.fault.artifacts.items():
        blocks += [f"## {_span(name)}", _fenced(text[:_MOST_KEPT_CHARACTERS])]
        if len(text) > _MOST_KEPT_CHARACTERS:
            blocks.append(f"Cut short. All of it: {_span(f'npufuzz show {finding.id} --artifact {name}')}")
    return "\n\n".join(blocks) + "\n"


def _span(text: str) -> str:
    text = printable(text).replace("\n", "\\n")
    ticks, space = _more_ticks_than(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _fenced(text: str, language: str = "text") -> str:
    fence = _more_ticks_than(text, 3)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
