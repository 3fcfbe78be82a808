"""The `doctor` command."""

from dataclasses import asdict

import typer

from fuzzer.cli.options import AsJson
from fuzzer.reports import documents
from fuzzer.reports.console import console, say, text


def doctor(as_json: AsJson = False) -> None:
    """Name each missing or clashing piece of the installation, and its remedy. Exits 2 if `run` cannot work."""
    from fuzzer.backends.health import Status, diagnose_installation

    styles = {Status.OK: "green", Status.WARNING: "yellow", Status.PROBLEM: "red"}
    checks, out = diagnose_installation(), console()
    if as_json:
        documents.emit({"checks": [asdict(check) for check in checks]})
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:
            status = text(f"{check.status:<9}", styles[check.status])
            out.print(status + text(f"{check.name:<{width}}  {check.detail}"), soft_wrap=True)
            if check.remedy:
                say(out, f"{'':<{width + 11}}Remedy: {check.remedy}")
    raise typer.Exit(2 if any(check.status is Status.PROBLEM for check in checks) else 0)
