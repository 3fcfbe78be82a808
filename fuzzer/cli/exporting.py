"""The command that writes a finding out for somebody else: `export`."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import CorpusFile, FindingId
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.reports import documents
from fuzzer.reports.console import console, say


class Format(StrEnum):
    PYTHON = "python"
    MARKDOWN = "markdown"


def export(
    identifier: FindingId,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
    corpus: CorpusFile = DEFAULT_PATH,
    form: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="A test, or a bug report. markdown if FILE ends in .md."),
    ] = None,
    current: Annotated[bool, typer.Option("--current", help="Take today's code, not the code that failed.")] = False,
) -> None:
    """Write a finding as one Python file that needs only torch and Triton, or as a bug report."""
    from fuzzer.reports.export import markdown, script

    with closing(Corpus.existing(corpus, [identifier], read_only=True)) as store:
        finding, reproducer = store.look_up(identifier)
    is_report = form is Format.MARKDOWN or (form is None and output.suffix.lower() in (".md", ".markdown"))
    if is_report:
        built = script.build(finding, reproducer, corpus, markdown.FILE_NAME, current)
    else:
        built = script.build(finding, reproducer, corpus, output.name, current, output.resolve().parent)
    text = markdown.report(finding, reproducer, built) if is_report else built.text
    documents.save(output, text, made_from=[corpus, *built.files])
    say(console(), f"Wrote {output}." if is_report else f"Wrote {output}. With no card, run: {built.command(output)}")
    for remark in (*built.caveats, *built.provenance):
        say(console(), remark)
