"""The commands that work on a corpus alone: `list`, `show`, `triage` and `support`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import AsJson, CorpusFile, FindingId
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import CorpusError, NpufuzzError, suggestion
from fuzzer.reports import documents, support, terminal
from fuzzer.reports.console import console, say


def list_findings(corpus: CorpusFile = DEFAULT_PATH, as_json: AsJson = False) -> None:
    """List the findings in a corpus."""
    with closing(Corpus.existing(corpus)) as store:
        findings = store.findings()
    if as_json:
        documents.emit({"findings": [asdict(finding) for finding in findings]})
    elif findings:
        terminal.print_findings(console(), findings)
    else:
        say(console(), f"No findings in {corpus}.")


def show(
    identifier: FindingId,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
    artifact: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print only this kept text, such as ttir.")
    ] = None,
) -> None:
    """Show a finding: its smallest input, what went wrong, who is to blame, and how to replay it."""
    with closing(Corpus.existing(corpus, [identifier])) as store:
        finding, reproducer = store.look_up(identifier)
    if artifact is not None:
        kept = reproducer.fault.artifacts
        if artifact not in kept:
            raise CorpusError(f"{finding.id} keeps no text named '{artifact}'{suggestion(artifact, kept)}")
        say(console(), kept[artifact])
    elif as_json:
        documents.emit(documents.detailed(finding, reproducer, terminal.command("replay", finding, corpus)))
    else:
        terminal.print_finding(console(), finding, reproducer, corpus)


def triage(
    identifier: FindingId,
    status: Annotated[Status, typer.Argument(case_sensitive=False, help="Only new and regressed fail a run.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Replaces the finding's note.")] = None,
    corpus: CorpusFile = DEFAULT_PATH,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write it there, as JSON for git.")] = None,
) -> None:
    """Set a finding's status."""
    with closing(Corpus(corpus) if corpus == DEFAULT_PATH else Corpus.existing(corpus)) as store:
        finding = store.triage(identifier, status, note)
        say(console(), terminal.headline(finding))
        if save:
            say(console(), f"Wrote {triaged.write(save, finding, store.reproducer(finding.id))}")


def support_map(
    run: Annotated[int | None, typer.Option(metavar="N", help="The run's number. The latest if not given.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the map there, as Markdown.")] = None,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
) -> None:
    """Show what a run found for each target and dtype: passes, wrong, refused or not runnable."""
    with closing(Corpus.existing(corpus)) as store:
        record, targets = store.run_results(run)
    if output:
        try:
            output.write_text(support.markdown(record, targets))
        except OSError as error:
            raise NpufuzzError(f"cannot write {output}: {error.strerror}") from None
    if as_json:
        documents.emit(support.document(record, targets))
    else:
        support.print_map(console(), record, targets)
