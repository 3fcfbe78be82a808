"""The command that fuzzes the compiler with generated kernels: `compiler`."""

import tempfile
import threading
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.backends import socs
from fuzzer.cli import options
from fuzzer.cli.options import AsJson, CorpusFile
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.limits import Limits
from fuzzer.reports import documents, terminal
from fuzzer.reports.console import console, say


def compiler(
    backend: options.Backend = "auto",
    time: options.Time = None,
    cases: Annotated[int | None, typer.Option(min=1, help="The number of programs.")] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    devices: options.Devices = "",
    log: options.Log = None,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
    soc: options.Soc = socs.DEFAULT,
) -> None:
    """Fuzz the compiler with generated kernels, for 60 s by default. Exits 1 on a new or regressed finding."""
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress
    from fuzzer.engine.compiler.job import Hunt
    from fuzzer.engine.pool.pools import open_pool
    from fuzzer.engine.run.plan import Plan

    progress, stop = Progress(log), options.stop_on_signals(threading.Event())
    plan = Plan([], *options.budget(seed, time, cases))
    with tempfile.TemporaryDirectory(prefix="npufuzz-", ignore_cleanup_errors=True) as folder:
        # No program is compiled twice, so in the user's cache they would only push out what is.
        settings = Settings(backend, socs.find(soc).name, cache=Path(folder, "cache"))
        with (
            closing(Corpus(corpus)) as store,
            closing(open_pool(settings, Limits(), stop, progress.note, jobs, options.indices(devices))) as pool,
        ):
            hunt = Hunt(plan, pool, store, progress, stop, Path(folder))
            with progress.following(hunt.status):
                result = hunt.run()
    (programs,) = result.targets
    if as_json:
        documents.emit(asdict(result))
    elif programs.cases:
        terminal.print_run(console(), result.targets, result.findings, corpus)
    for warning in terminal.warnings(result.targets, result.findings, []):
        say(progress.console, f"warning: {warning}", "yellow")
    if not (programs.cases or result.findings):
        raise NpufuzzError(
            f"no program was run: {next(iter(programs.skipped), f'it was ended by {programs.ended_by}')}"
        )
    raise typer.Exit(any(finding.is_alarming for finding in result.findings))
