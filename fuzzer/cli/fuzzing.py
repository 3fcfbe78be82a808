"""The commands that run kernels: `run` and `replay`. They import the engine late, so that the others start at once."""

import sys
import threading
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from fuzzer import bundled
from fuzzer.backends import socs
from fuzzer.cli import options
from fuzzer.cli.options import BACKENDS, AsJson, CaseMemory, CaseTime, CorpusFile, duration, indices, stop_on_signals
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Kind
from fuzzer.limits import MIB, Limits
from fuzzer.reports import documents, terminal
from fuzzer.reports.console import console, say


def run(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH[::NAME]]...", help="Target files or folders. Without any, the bundled kernels."),
    ] = None,
    backend: options.Backend = "auto",
    time: options.Time = None,
    cases: Annotated[int | None, typer.Option(min=1, help="The number of cases for each target.")] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    devices: options.Devices = "",
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")] = None,
    log: options.Log = None,
    corpus: CorpusFile = DEFAULT_PATH,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first new finding, once shrunk.")] = False,
    as_json: AsJson = False,
    soc: options.Soc = socs.DEFAULT,
    case_time: CaseTime = Limits.case_seconds,
    case_memory: CaseMemory = Limits.case_bytes // MIB,
    shrink_time: Annotated[
        float, typer.Option(parser=duration, metavar="SECONDS", help="The budget for shrinking one finding.")
    ] = Limits.shrink_seconds,
) -> None:
    """Fuzz targets, for 60 s unless --time or --cases says otherwise. Exits 1 on a new or regressed finding."""
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress, board, status
    from fuzzer.engine.pool.pools import open_pool
    from fuzzer.engine.run.loop import Loop
    from fuzzer.engine.run.plan import Plan
    from fuzzer.targets.locate import select

    progress, settings = Progress(log), Settings(backend, socs.find(soc).name)
    plan = Plan(
        select(paths or []),
        *options.budget(seed, time, cases),
        fail_fast=fail_fast,
        sampled=None if paths else bundled.OPS,
    )
    limits, stop = Limits(case_memory * MIB, case_time, shrink_time), threading.Event()
    with (
        redirect_stdout(sys.stderr),  # Ray prints there when a node dies.
        closing(Corpus(corpus)) as store,
        closing(open_pool(settings, limits, stop, progress.note, jobs, indices(devices), ray)) as pool,
    ):
        stop_on_signals(stop)  # After Ray, which sets a handler of its own.
        loop = Loop(plan, pool, store, progress, stop)
        with progress.following(partial(status, loop), partial(board, loop)):
            result = loop.run()
    if as_json:
        documents.emit(asdict(result))
    elif any(target.dtypes for target in result.targets) or result.findings:
        terminal.print_run(console(), result.targets, result.findings, corpus)
    for warning in terminal.warnings(result.targets, result.findings, result.not_reached):
        say(progress.console, f"warning: {warning}", "yellow")
    if errors := [target.error for target in result.targets if target.error]:
        raise NpufuzzError("\n".join(errors))
    if not (result.findings or any(target.dtypes for target in result.targets)):
        raise NpufuzzError("interrupted before any case had run")
    raise typer.Exit(any(finding.is_alarming for finding in result.findings))


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Without any, every finding.")] = None,
    backend: Annotated[
        str | None, typer.Option(metavar=BACKENDS, help="If not given, the one on which each was found.")
    ] = None,
    shipped: Annotated[bool, typer.Option("--shipped", help="Replay the bundled compiler bugs.")] = False,
    device: Annotated[int, typer.Option(min=0, metavar="N", help="The card to use.")] = 0,
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
    case_time: CaseTime = Limits.case_seconds,
    case_memory: CaseMemory = Limits.case_bytes // MIB,
) -> None:
    """Run stored reproducers on today's source, and mark those that are fixed. Exits 1 if one reproduces."""
    from fuzzer.cli.progress import Progress
    from fuzzer.corpus import triaged
    from fuzzer.engine.pool.process import Stopped
    from fuzzer.engine.run import replay as replaying

    progress, limits, results = Progress(), Limits(case_memory * MIB, case_time), []
    out, stop = progress.console if as_json else console(), stop_on_signals(threading.Event())
    if shipped:
        ids = [*(ids or ()), *(each.id for each, _ in triaged.bundled_findings().values() if not each.duplicate_of)]
    with closing(Corpus.existing(corpus, ids or ())) as store:
        stored = [store.look_up(each) for each in ids or [finding.id for finding in store.findings()]]
        try:
            for each in replaying.replay(stored, store, backend, limits, progress.note, stop, device):
                results.append(each)
                if not each.error:
                    verdict = "reproduced" if each.reproduced else "did not reproduce"
                    place = f"{each.finding.kind} in {each.finding.file}::{each.finding.target}"
                    say(out, f"{each.finding.id} {verdict} ({place}): {each.remark}", "red" if each.reproduced else "")
                elif each.is_waived and not ids:
                    say(out, f"warning: {each.error}", "yellow")
        except Stopped:
            raise NpufuzzError("interrupted") from None
    if as_json:
        findings = [
            {**asdict(each.finding), "reproduced": each.reproduced, "remark": each.remark, "error": each.error}
            for each in results
        ]
        documents.emit({"backend": results[0].backend if results else backend, "findings": findings})
    elif not stored:
        say(out, "No findings to replay.")
    if errors := [each.error for each in results if each.error and (ids or not each.is_waived)]:
        raise NpufuzzError("\n".join(errors))
    raise typer.Exit(any(each.reproduced and each.finding.kind is not Kind.IMPRECISE for each in results))
