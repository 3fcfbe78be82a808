"""The commands that move findings between corpora, and to and from git."""

import typer

commands = typer.Typer()
