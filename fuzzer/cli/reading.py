"""The commands that work on a corpus alone: `list`, `show`, `triage` and `support`."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from fuzzer.backends.registry import BACKENDS
from fuzzer.cli import sharing
from fuzzer.cli.options import AsJson, CorpusFile, FindingId
from fuzzer.corpus.queries import Query
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import CorpusError, NpufuzzError, suggestion
from fuzzer.faults import Blame, Kind
from fuzzer.reports import documents, terminal
from fuzzer.reports.console import console, say
from fuzzer.wording import counted

TABLE_ROWS = 100


def _filter(metavar: str, values: Iterable[str]) -> Any:
    return typer.Option(metavar=metavar, help=f"Only these: {', '.join(values)}.")


def _count(help_text: str) -> Any:
    return typer.Option(min=0, max=2**62, metavar="N", help=help_text)


def list_findings(
    target: Annotated[list[str] | None, _filter("TARGET", ["NAME", "FILE or FILE::NAME"])] = None,
    kind: Annotated[list[str] | None, _filter("KINDS", Kind)] = None,
    blame: Annotated[list[str] | None, _filter("BLAMES", Blame)] = None,
    status: Annotated[list[str] | None, _filter("STATUSES", Status)] = None,
    backend: Annotated[list[str] | None, _filter("BACKENDS", BACKENDS)] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help="Words that a finding must all have.")] = "",
    limit: Annotated[int | None, _count(f"At most so many; 0 for all. A table has {TABLE_ROWS}, and JSON all.")] = None,
    offset: Annotated[int, _count("Skip so many.")] = 0,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
) -> None:
    """List the findings in a corpus, worst first. A filter may be repeated, or take several values with commas."""
    query = Query(
        tuple(part for each in target or () for part in (each, *each.split(","))),  # A file's name may have a comma.
        _among(Kind, kind, "kind"),
        _among(Blame, blame, "blame"),
        _among(Status, status, "status"),
        _among(BACKENDS, backend, "back end"),
        search,
    )
    with closing(Corpus.existing(corpus, read_only=True)) as store:
        if as_json:
            lines = store.select_json(query, limit or None, offset)
            documents.emit_findings(lines, store.count(query) if limit or offset else len(lines))
            return
        rows, out = TABLE_ROWS if limit is None else limit or None, console()
        findings = store.select(query, rows, offset)
        total = store.count(query) if offset or len(findings) == rows else len(findings)
        if not total:
            stored = store.count(Query())
            say(out, f"None of the {stored:,} findings in {corpus} match." if stored else f"No findings in {corpus}.")
            return
    if not findings:
        say(out, f"--offset {offset} is past the last of {counted(total, 'finding')}.")
        return
    terminal.print_findings(out, findings)
    if len(findings) < total:
        end = offset + len(findings)
        more = f" For more, filter or add --offset {end}; for all, --limit 0." * (end < total)
        say(out, f"\nFindings {offset + 1:,} to {end:,} of {total:,}.{more}")


def _among(known: Iterable[str], written: list[str] | None, what: str) -> tuple[str, ...]:
    names = list(map(str, known))
    values = tuple(part.strip().lower() for each in written or () for part in each.split(","))
    for value in values:
        if value not in names:
            raise NpufuzzError(f"there is no {what} '{value}'{suggestion(value, names)}")
    return values


def show(
    identifier: FindingId,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
    artifact: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print only this kept text, such as ttir.")
    ] = None,
) -> None:
    """Show a finding: its smallest input, what went wrong, who is to blame, its history, and how to replay it."""
    with closing(Corpus.existing(corpus, [identifier], read_only=True)) as store:
        finding, reproducer = store.look_up(identifier)
        history, duplicates = store.history(finding.id), store.duplicates(finding.id)
    if not finding.id.startswith(identifier.strip().lower()):
        say(console(stderr=True), f"{identifier} has since become {finding.id}.")
    if artifact is not None:
        kept = reproducer.fault.artifacts
        if artifact not in kept:
            raise CorpusError(f"{finding.id} keeps no text named '{artifact}'{suggestion(artifact, kept)}")
        say(console(), kept[artifact])
    elif as_json:
        detailed = documents.detailed(finding, reproducer, terminal.command("replay", finding, corpus))
        related = {"history": list(map(asdict, history)), "duplicates": [each.id for each in duplicates]}
        documents.emit(detailed | related)
    else:
        terminal.print_finding(console(), finding, reproducer, corpus, history, duplicates)


def triage(
    identifiers: Annotated[list[str], typer.Argument(metavar="ID...", help="Findings' IDs, or the starts of them.")],
    status: Annotated[Status, typer.Argument(case_sensitive=False, help="Only new and regressed fail a run.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Replaces each finding's note.")] = None,
    duplicate_of: Annotated[str | None, typer.Option(metavar="ID", help="With `duplicate`: the original.")] = None,
    corpus: CorpusFile = DEFAULT_PATH,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write them there, as JSON for git.")] = None,
) -> None:
    """Set the status of one or many findings. If any ID is wrong, none is changed."""
    if corpus == DEFAULT_PATH and not corpus.exists():  # A wrong ID, or the wrong folder, must not leave a new corpus.
        with closing(Corpus.existing(corpus)) as trial:
            trial.triage_all(identifiers, status, note, duplicate_of)
    with closing(Corpus(corpus) if corpus == DEFAULT_PATH else Corpus.existing(corpus)) as store:
        findings = store.triage_all(identifiers, status, note, duplicate_of)
        say(console(), "\n".join(map(terminal.headline, findings)))
        if save:
            sharing.write_all(store, [finding.id for finding in findings], save)


def support_map(
    run: Annotated[int | None, typer.Option(metavar="N", help="The run's number. The latest if not given.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the map there, as Markdown.")] = None,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
) -> None:
    """Show what a run found for each target and dtype: passes, wrong, refused or not runnable."""
    from fuzzer.reports import support  # It needs NumPy, which `list` and `triage` start without.

    with closing(Corpus.existing(corpus, read_only=True)) as store:
        record, targets = store.run_results(run)
    if output:
        documents.save(output, support.markdown(record, targets), made_from=[corpus])
    if as_json:
        documents.emit(support.document(record, targets))
    else:
        support.print_map(console(), record, targets)
