"""The command that writes a finding out for somebody else: `export`."""

import typer

commands = typer.Typer()
