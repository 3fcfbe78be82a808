"""Runs the command from a chosen checkout, in an empty folder and with an empty compile cache."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

THIS = Path(__file__).resolve().parents[1]


def ready(checkout: str | Path) -> Path:
    """With its bytecode, as an installed wheel has."""
    folder = Path(checkout).resolve()
    if not (folder / "fuzzer" / "__init__.py").exists():
        sys.exit(f"{folder} has no package `fuzzer`")
    compileall.compile_dir(folder / "fuzzer", quiet=1)
    return folder


@contextmanager
def started(checkout: Path, *arguments: object, script: Path | None = None) -> Iterator[subprocess.Popen[str]]:
    """With one worker on the emulator. `script` takes the place of `-m fuzzer`. It is ended with the block."""
    program = [script] if script else ["-m", "fuzzer"]
    command = [*map(str, (sys.executable, *program, *arguments)), "--backend", "emulator", "--jobs", "1", "--json"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        variables = {"PYTHONPATH": str(checkout), "NPUFUZZ_CACHE": f"{folder}/cache", "SHAPES_FILE": f"{folder}/shapes"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=folder, env=os.environ | variables, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()
                process.communicate()


def output_of(process: subprocess.Popen[str]) -> str:
    output, errors = process.communicate()
    if process.returncode not in (0, 1) or not output:
        sys.exit(errors)
    return output


def cpu_seconds() -> float:
    """Of this process and all that it has started."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total
