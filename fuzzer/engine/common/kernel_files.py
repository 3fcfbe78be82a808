"""Turns a stored generated kernel into a file that workers can import."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from fuzzer.backends import front_ends
from fuzzer.generator.vetting import TARGET, vet


def written(source: str, folder: Path, environment: Mapping[str, str]) -> Path:
    """In a new folder within this one. `environment` is the worker's."""
    vet(source)
    path = Path(tempfile.mkdtemp(dir=folder), f"{TARGET}.py")
    path.write_text(front_ends.in_its_names(source, front_ends.of(environment)))
    return path
