"""What the command says of itself."""

from importlib import metadata

from typer.testing import CliRunner

from fuzzer.cli.app import app


def test_the_version_is_printed():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.output) == (0, f"npufuzz {metadata.version('npufuzz')}\n")


def test_no_summary_is_cut_short():
    summaries = CliRunner().invoke(app, ["--help"]).output.partition("Commands:")[2]
    assert "doctor" in summaries and "..." not in summaries
