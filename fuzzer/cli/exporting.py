"""The command that writes a finding out for somebody else: `export`."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import CorpusFile, FindingId
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.portable import StrEnum
from fuzzer.reports import documents
from fuzzer.reports.console import console, say


class Format(StrEnum):
    PYTHON = "python"
    MARKDOWN = "markdown"
    LIT = "lit"


_BY_SUFFIX = {".md": Format.MARKDOWN, ".markdown": Format.MARKDOWN, ".mlir": Format.LIT}


def export(
    identifier: FindingId,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
    corpus: CorpusFile = DEFAULT_PATH,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format", case_sensitive=False, help="If not given: markdown for .md, lit for .mlir, else python."
        ),
    ] = None,
    current: Annotated[bool, typer.Option("--current", help="Take today's code, not the code that failed.")] = False,
) -> None:
    """Write a finding as one Python file that needs only torch and Triton, a bug report, or a lit test."""
    from fuzzer.reports.export import markdown, script

    with closing(Corpus.existing(corpus, [identifier], read_only=True)) as store:
        finding, reproducer = store.look_up(identifier)
    form = form or _BY_SUFFIX.get(output.suffix.lower(), Format.PYTHON)
    if form is Format.LIT:
        if current:
            raise NpufuzzError("--current does not apply to a lit test, which holds the IR that failed")
        documents.save(output, _lit_test(finding, reproducer, corpus), made_from=[corpus, reproducer.path])
        say(console(), f"Wrote {output}. Run it with the vendor's lit.")
        return
    is_report = form is Format.MARKDOWN
    if is_report:
        built = script.build(finding, reproducer, corpus, markdown.FILE_NAME, current)
    else:
        built = script.build(finding, reproducer, corpus, output.name, current, output.resolve().parent)
    text = markdown.report(finding, reproducer, built) if is_report else built.text
    documents.save(output, text, made_from=[corpus, *built.files])
    say(console(), f"Wrote {output}." if is_report else f"Wrote {output}. With no card, run: {built.command(output)}")
    for remark in (*built.caveats, *built.provenance):
        say(console(), remark)


def _lit_test(finding: Finding, reproducer: Reproducer, corpus: Path) -> str:
    from fuzzer.engine.run.compiling import compiled_again
    from fuzzer.reports.export import lit

    lit.check_is_possible(finding)
    name, texts, note = finding.guilty_pass, reproducer.fault.artifacts, partial(say, console())
    if not lit.has_texts(finding, texts):
        name, texts = compiled_again(finding, reproducer, corpus, note)
    return lit.build(replace(finding, guilty_pass=name), reproducer, texts, note)
