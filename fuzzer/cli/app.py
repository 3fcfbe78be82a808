"""Puts the commands together, and turns errors into exit code 2."""

import sys
import traceback

import typer

from fuzzer.cli import compiling, doctor, drafting, exporting, fuzzing, publishing, reading, sharing
from fuzzer.errors import NpufuzzError
from fuzzer.reports.console import console, say

app = typer.Typer(
    help="A differential fuzzer for Triton kernels on Huawei Ascend NPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(drafting.init)
app.command()(fuzzing.run)
app.command()(compiling.compiler)
app.command()(fuzzing.replay)
app.command("list")(reading.list_findings)
app.command()(reading.show)
app.command()(reading.triage)
app.command("support")(reading.support_map)
for module in (exporting, publishing, sharing):
    app.add_typer(module.commands)
app.command()(doctor.doctor)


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
