"""The command that writes a finding out for somebody else: `export`."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import CorpusFile, FindingId
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports.console import console, say

commands = typer.Typer()


class Format(StrEnum):
    PYTHON = "python"
    MARKDOWN = "markdown"


@commands.command()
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

    with closing(Corpus.existing(corpus, [identifier])) as store:
        finding, reproducer = store.look_up(identifier)
    is_report = form is Format.MARKDOWN or (form is None and output.suffix == ".md")
    built = script.build(finding, reproducer, corpus, markdown.FILE_NAME if is_report else output.name, current)
    if output.exists() and any(each.exists() and output.samefile(each) for each in (corpus, *built.files)):
        raise NpufuzzError(f"{output} is what the export is made from: give --output another file")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes((markdown.report(finding, reproducer, built) if is_report else built.text).encode())
    except OSError as error:
        raise NpufuzzError(f"cannot write {output}: {error.strerror}") from None
    say(console(), f"Wrote {output}." if is_report else f"Wrote {output}. With no card, run: {built.command}")
    for remark in (*built.caveats, *built.provenance):
        say(console(), remark)
