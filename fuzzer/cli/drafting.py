"""The command that writes a target file: `init`."""

import shlex
import sys
import threading
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fuzzer.backends import socs
from fuzzer.cli.options import AsJson, Backend, Soc, duration, stop_on_signals
from fuzzer.errors import NpufuzzError
from fuzzer.limits import Limits
from fuzzer.reports import documents
from fuzzer.reports.console import console, one_line, say
from fuzzer.wording import counted

if TYPE_CHECKING:
    from fuzzer.drafting.session import Drafted


def init(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A script, or a pytest file, folder or node ID, that calls the launcher."),
    ],
    rest: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LAUNCHER] [-- ARGUMENT...]",
            help="The function that launches the kernel, as in softmax or Softmax.apply. It is found if there is only "
            "one. What follows -- goes to the script or to pytest.",
        ),
    ] = None,
    launcher: Annotated[str, typer.Option("--launcher", metavar="NAME", help="Another way to give LAUNCHER.")] = "",
    reference: Annotated[
        str,
        typer.Option(
            "--reference",
            "-r",
            metavar="NAME",
            help="What gives the right answer: naive_softmax, torch.softmax, refs.py::softmax, or a lambda. If not "
            "given, what FILE compares the launcher's result with.",
        ),
    ] = "",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="fuzz_LAUNCHER.py if not given.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite that file.")] = False,
    backend: Backend = "auto",
    soc: Soc = socs.DEFAULT,
    time: Annotated[
        float,
        typer.Option(parser=duration, metavar="SECONDS", help="Stop FILE after this long, and use what was seen."),
    ] = 120,
    cases: Annotated[
        int, typer.Option(min=0, help="The cases to try the new file on. With 0 it is only written.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """Write a target file, from the calls that a script or a unit test makes to a launcher.

    It runs FILE, which needs no card, and says what it guessed. Read the new file, then give it to `npufuzz run`.

    \b
    Examples:
      npufuzz init test_softmax.py softmax --reference torch.softmax
      npufuzz init train.py RMSNorm.apply -r rms_norm_torch -o fuzz/rms.py -- --steps 3
    """
    from fuzzer.backends.interface import Settings
    from fuzzer.cli.progress import Progress
    from fuzzer.drafting import session, watching
    from fuzzer.engine.pool.opening import open_pool
    from fuzzer.engine.pool.process import Stopped

    own, arguments = _split(rest or [])
    if len(own) + bool(launcher) > 1:
        raise NpufuzzError("name one launcher, the reference after --reference, and the file's own arguments after --")
    settings = Settings(backend, socs.find(soc).name)
    job = session.job_for(source, launcher or "".join(own), reference, arguments, settings)
    if output:
        session.require_free(output, force, [job.path])
    note, stop = Progress().note, stop_on_signals(threading.Event())
    with closing(open_pool(settings, Limits(), stop, note, workers=1)) as pool:
        group = pool.groups[0]
        note(f"Running {source}{' with pytest' * job.is_test}")
        try:
            seen = watching.watch(replace(job, settings=group.main.settings), time, stop, note)
            drafted = session.write_draft(job, seen, output, force, group, cases, note)
        except Stopped:
            raise NpufuzzError("interrupted") from None
    if as_json:
        documents.emit({**asdict(drafted), "path": str(drafted.path)})
    else:
        _print_result(drafted, ["--backend", backend] * (backend != "auto") + ["--soc", soc] * (soc != socs.DEFAULT))
    if lacks := [*drafted.gaps, *filter(None, [drafted.trial.error])]:
        raise NpufuzzError(f"{drafted.path} is written, but needs editing before it runs: {' '.join(lacks)}")


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """At the --, which the parser leaves out."""
    passed_on = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    cut = max(0, len(words) - passed_on)
    return words[:cut], words[cut:]


def _print_result(drafted: "Drafted", options: list[str]) -> None:
    out, trial = console(), drafted.trial
    say(out, f"Wrote {drafted.path}, from {counted(drafted.calls, 'call')}.{' It guessed:' * bool(drafted.guesses)}")
    for guess in drafted.guesses:
        say(out, f"  - {one_line(guess)}")
    if drafted.gaps or trial.error:
        return
    if trial.failure:
        say(out, f"It runs, and case {trial.cases} fails. If that input is valid, here is your first finding:", "red")
        say(out, f"  {one_line(trial.failure)}")
    elif trial.cases:
        say(out, f"It runs, and {counted(trial.cases, 'case')} passed.", "green")
    say(out, f"Next: {shlex.join(['npufuzz', 'run', str(drafted.path), *options])}")
