"""The commands that show a corpus as pages: `report` and `serve`. They import late, so that others start at once."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import CorpusFile
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.reports.console import console, say
from fuzzer.wording import counted


def report(
    output: Annotated[Path, typer.Option(metavar="DIR", help="Other files there are left alone.")] = Path("reports"),
    corpus: CorpusFile = DEFAULT_PATH,
) -> None:
    """Write a corpus as a static site, with JUnit XML and a Markdown summary."""
    from fuzzer.reports.site.static import write_report

    with closing(Corpus.existing(corpus, read_only=True)) as store:
        written = write_report(store, output)
    for warning in written.warnings:
        say(console(stderr=True), f"warning: {warning}", "yellow")
    contents = f"{counted(written.findings, 'finding')} and {counted(written.runs, 'run')}"
    say(console(), f"Wrote {contents} to {output / 'index.html'}, with junit.xml and summary.md beside it.")


def serve(
    corpus: CorpusFile = DEFAULT_PATH,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8377,
    token: Annotated[
        str | None, typer.Option(envvar="NPUFUZZ_TOKEN", metavar="TEXT", help="Every request must give it.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another host name to answer to. May be repeated.")
    ] = None,
) -> None:
    """Show a corpus live in a browser, with triage and a JSON API."""
    from fuzzer.reports.site import server

    guard = server.guard_for(host, token, allow_host or [])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve(corpus, host, port, guard, lambda address: say(console(), f"Serving {corpus} at {address}"))
