"""The commands `run`, `compiler` and `replay`. They import the engine late, so that the others start at once."""

import atexit
import math
import sys
import tempfile
import threading
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from fuzzer import bundled
from fuzzer.backends import releases, socs
from fuzzer.backends.registry import AUTO
from fuzzer.cli import options
from fuzzer.cli.options import BACKENDS, AsJson, CaseMemory, CaseTime, CorpusFile, indices, stop_on_signals
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.limits import MIB, Limits
from fuzzer.reports import documents, libraries
from fuzzer.reports.console import console, say
from fuzzer.wording import listed

if TYPE_CHECKING:
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress
    from fuzzer.engine.pool.forkserver import ForkServer
    from fuzzer.engine.run.job import JobSet
    from fuzzer.engine.run.plan import Plan

_MOST_REMARKS = 5  # Lines of each sort at the end of a run.


def run(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH[::NAME]]...", help="Target files or folders. Without any, the bundled kernels."),
    ] = None,
    aten: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE[:FUNCTION]", help="Fuzz every torch operator that this library overrides."),
    ] = None,
    tests: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Fuzz every launcher that this pytest file or folder calls."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Keep the targets whose names match, as in 'add*,mul'."),
    ] = None,
    backend: options.Backend = AUTO,
    time: options.Time = None,
    cases: Annotated[int | None, typer.Option(min=1, help="The number of cases for each target.")] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    devices: options.Devices = "",
    ray: options.Ray = None,
    log: options.Log = None,
    corpus: CorpusFile = DEFAULT_PATH,
    fail_fast: options.FailFast = False,
    as_json: AsJson = False,
    verbose: options.Verbose = False,
    soc: options.Soc = socs.DEFAULT,
    cann: options.Cann = None,
    case_time: CaseTime = Limits.case_seconds,
    case_memory: CaseMemory = Limits.case_bytes // MIB,
    shrink_time: options.ShrinkTime = Limits.shrink_seconds,
) -> None:
    """Fuzz targets, for 60 s unless --time or --cases says otherwise. Exits 1 on a new or regressed finding."""
    workers = (jobs, indices(devices), ray, _fork_server(ray))
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress
    from fuzzer.engine.run.libraries import operators_of
    from fuzzer.engine.run.loading import TargetJobSet
    from fuzzer.engine.run.plan import Plan
    from fuzzer.targets.locate import Only, select, written_folder

    progress, stop = Progress(log, verbose or as_json), threading.Event()
    wanted, folder = Only(only or ()), written_folder(corpus)
    finders = [operators_of(each, folder, wanted, progress.note) for each in aten or ()]
    if tests:
        from fuzzer.drafting.suite import draft_suite

        finders.append(partial(draft_suite, tests, folder, wanted, stop, progress.note))
    is_bundled = not (paths or finders)
    selections = select([str(bundled.KERNELS)] if is_bundled else paths or [])
    job_set = TargetJobSet(selections, bundled.OPS if is_bundled and not only else None, finders, wanted)
    plan = Plan(*options.budget(seed, time, cases), fail_fast, is_time_given=bool(time))
    settings = Settings(backend, socs.find(soc).name, cann=releases.find(cann))
    limits = Limits(case_memory * MIB, case_time, shrink_time)
    _fuzz(job_set, plan, settings, limits, workers, corpus, progress, stop, as_json)


def compiler(
    backend: options.Backend = AUTO,
    time: options.Time = None,
    cases: Annotated[int | None, typer.Option(min=1, help="The number of kernels.")] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    devices: options.Devices = "",
    ray: options.Ray = None,
    log: options.Log = None,
    corpus: CorpusFile = DEFAULT_PATH,
    fail_fast: options.FailFast = False,
    as_json: AsJson = False,
    verbose: options.Verbose = False,
    soc: options.Soc = socs.DEFAULT,
    cann: options.Cann = None,
    case_time: CaseTime = Limits.case_seconds,
    case_memory: CaseMemory = Limits.case_bytes // MIB,
    shrink_time: options.ShrinkTime = math.inf,
) -> None:
    """Fuzz the compiler with generated kernels, for 60 s by default. Exits 1 on a new or regressed finding."""
    workers = (jobs, indices(devices), ray, _fork_server(ray))
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress
    from fuzzer.engine.compiler.job import GeneratedJobSet
    from fuzzer.engine.run.plan import Plan

    # No kernel is compiled twice, so in the user's cache they would only push out what is.
    settings = Settings(backend, socs.find(soc).name, cann=releases.find(cann), temporary_cache=True)
    plan, limits = (
        Plan(*options.budget(seed, time, cases), fail_fast),
        Limits(case_memory * MIB, case_time, shrink_time),
    )
    with tempfile.TemporaryDirectory(prefix="npufuzz-", ignore_cleanup_errors=True) as folder:
        _fuzz(
            GeneratedJobSet(Path(folder)),
            plan,
            settings,
            limits,
            workers,
            corpus,
            Progress(log, verbose or as_json),
            threading.Event(),
            as_json,
        )


def _fork_server(ray: str | None) -> "ForkServer | None":
    """Started first, so that it imports torch while this process imports the engine."""
    from fuzzer.engine.pool.forkserver import ForkServer

    if ray is not None:
        return None
    atexit.register((server := ForkServer()).close)  # An error may come before a pool has taken it over.
    return server


def _fuzz(
    job_set: "JobSet",
    plan: "Plan",
    settings: "Settings",
    limits: Limits,
    workers: tuple[int | None, list[int], str | None, "ForkServer | None"],
    corpus: Path,
    progress: "Progress",
    stop: threading.Event,
    as_json: bool,
) -> NoReturn:
    from fuzzer.engine.pool.opening import open_pool
    from fuzzer.engine.run.loop import Loop
    from fuzzer.reports import run_summary

    with (
        redirect_stdout(sys.stderr),  # Ray prints there when a node dies.
        closing(Corpus(corpus)) as store,
        closing(open_pool(settings, limits, stop, progress.note, *workers)) as pool,
    ):
        stop_on_signals(stop)  # After Ray, which sets a handler of its own.
        loop = Loop(job_set, plan, pool, store, progress, stop)
        with progress.following(loop):
            result = loop.run()
    has_run = result.findings or any(target.dtypes for target in result.targets)
    out, verbose = console(), progress.verbose
    if as_json:
        findings = [finding.to_json() for finding in result.findings]
        documents.emit(asdict(result) | {"findings": findings} | job_set.figures())
    elif has_run:
        run_summary.print_targets(out, result.targets, result.cann, verbose)
    coverage = libraries.coverage_lines(result.targets, result.not_covered, verbose)
    for line in run_summary.at_most(coverage, _MOST_REMARKS, verbose):
        say(progress.console if as_json or not has_run else out, line)
    warnings = run_summary.warnings(result.targets, result.findings, result.not_reached)
    for warning in run_summary.at_most(warnings, _MOST_REMARKS, verbose):
        say(progress.console, f"warning: {warning}", "yellow")
    errors = [target.error for target in result.targets if target.error]
    if has_run and not as_json:
        run_summary.print_outcome(out, result.findings, corpus, not errors, verbose)
    if errors:
        raise NpufuzzError("\n".join(run_summary.at_most(errors, _MOST_REMARKS, verbose)))
    if result.not_covered and not (result.findings or any(target.cases for target in result.targets)):
        raise NpufuzzError("no target could be fuzzed")
    if not has_run:
        raise NpufuzzError(f"interrupted before any {job_set.unit} had run")
    has_failed = any(finding.is_alarming for finding in result.findings)
    if not has_failed and (short := [job.label for job in loop.jobs if job.lacks_cases]):
        ended = "interrupted" if stop.is_set() else "--time ran out"
        raise NpufuzzError(f"{ended} before these had enough cases to pass: {listed(short)}")
    raise typer.Exit(has_failed)


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Without any, every finding.")] = None,
    backend: Annotated[
        str | None, typer.Option(metavar=BACKENDS, help="If not given, the one on which each was found.")
    ] = None,
    shipped: Annotated[bool, typer.Option("--shipped", help="Replay the bundled compiler bugs.")] = False,
    device: Annotated[int, typer.Option(min=0, metavar="N", help="The card to use.")] = 0,
    cann: Annotated[
        str | None,
        typer.Option(metavar=options.RELEASES, help="If not given, the installed one, or each finding's own."),
    ] = None,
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
            for each in replaying.replay(stored, store, backend, limits, progress.note, stop, device, cann=cann):
                results.append(each)
                if not each.error:
                    verdict = "reproduced" if each.reproduced else "did not reproduce"
                    place = f"{each.finding.kind} in {each.finding.file}::{each.finding.target}"
                    say(out, f"{each.finding.id} {verdict} ({place}): {each.remark}", "red" if each.has_failed else "")
                elif each.is_waived and not ids:
                    say(out, f"warning: {each.error}", "yellow")
        except Stopped:
            raise NpufuzzError("interrupted") from None
    if as_json:
        findings = [
            {**each.finding.to_json(), "reproduced": each.reproduced, "remark": each.remark, "error": each.error}
            for each in results
        ]
        documents.emit({"backend": results[0].backend if results else backend, "findings": findings})
    elif not stored:
        say(out, "No findings to replay.")
    if errors := [each.error for each in results if each.error and (ids or not each.is_waived)]:
        raise NpufuzzError("\n".join(errors))
    raise typer.Exit(any(each.has_failed for each in results))
