"""The commands that show a corpus as pages: `report` and `serve`."""

import typer

commands = typer.Typer()
