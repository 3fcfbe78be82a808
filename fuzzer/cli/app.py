"""Puts the commands together, and turns errors into exit code 2."""

import re
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from fuzzer.cli import doctor, drafting, exporting, fuzzing, publishing, reading, sharing
from fuzzer.errors import NpufuzzError
from fuzzer.reports.console import console, say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "init": drafting.init,
    "run": fuzzing.run,
    "compiler": fuzzing.compiler,
    "replay": fuzzing.replay,
    "list": reading.list_findings,
    "show": reading.show,
    "triage": reading.triage,
    "support": reading.support_map,
    "export": exporting.export,
    "report": publishing.report,
    "serve": publishing.serve,
    "merge": sharing.merge,
    "save": sharing.save,
    "load": sharing.load,
    "doctor": doctor.doctor,
}
for name, command in _COMMANDS.items():
    # Its first sentence, which Click wraps where it would cut a summary of its own making short.
    app.command(name, short_help=re.split(r"(?<=\.)\s", command.__doc__ or "")[0])(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        print(f"npufuzz {metadata.version('npufuzz')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A differential fuzzer for Triton kernels on Huawei Ascend NPUs."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="npufuzz")
    except (NpufuzzError, OSError) as error:
        say(console(stderr=True), f"error: {error}", "red")
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)  # Python's own 1 would read as a finding.
