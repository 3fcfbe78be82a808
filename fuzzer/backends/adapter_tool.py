"""`triton-adapter-opt`, the program that runs the front end's passes in triton-ascend 3.2.0."""

import os
import pty
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from select import select
from typing import NamedTuple

PROGRAM = "backends/ascend/triton-adapter-opt"  # In Triton's package.
# What it is passed for a kernel with the default options.
FLAGS = (
    "--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False",
    "--triton-to-annotation",
    "--triton-to-unstructure=compile-on-910-95=False force-simt-template=False",
    "--triton-to-hivm",
    "--triton-to-hfusion",
    "--triton-to-llvm",
    "--bubble-up-operation",
    "--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False "
    "compile-on-910-95=False",
)
_LOGGING = ("--log-actions-to=-", "--mlir-disable-threading", "--mlir-print-debuginfo", "--mlir-print-local-scope")
_ACTION = re.compile(r"(?m)^\[thread .*?\] (begins|completed) (.*)$")
_REWRITE = re.compile(r'pattern: (?:\S*::)?(\w*)\S* \(.*?"([\w.]+)"\(')
_PLACE = re.compile(r'"([^"]+\.py)":(\d+):\d+')
_ERROR = re.compile(r"(?m)^(.+\.py):(\d+):\d+: error: ")


class Stop(NamedTuple):
    file: str
    line: int
    op: str = ""  # With the pattern that was rewriting it, if it stopped in one.
    pattern: str = ""


def where_it_stops(package: Path, ttir: str, seconds: float) -> Stop | None:
    """A crash names no op, so the passes run again with a log of their rewrites."""
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as module:
        print(ttir, file=module, flush=True)
        log = _printed([package / PROGRAM, module.name, *FLAGS, *_LOGGING, "-o", os.devnull], seconds)
    unfinished: list[str] = []
    for verb, action in _ACTION.findall(log):
        unfinished = [*unfinished, action] if verb == "begins" else unfinished[:-1]
    for action in reversed(unfinished):
        if (rewrite := _REWRITE.search(action)) and (place := _PLACE.search(action)):
            return Stop(place[1], int(place[2]), rewrite[2], rewrite[1])
    return Stop(error[1], int(error[2])) if (error := _ERROR.search(log)) else None


def _printed(command: list[str | Path], seconds: float) -> str:
    """To a terminal, or a crash would lose the end of the log in a buffer."""
    reader, writer = pty.openpty()
    deadline, parts = time.monotonic() + seconds, [b""]
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1", "TERM": "dumb"}
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=environment) as process:
        os.close(writer)
        with os.fdopen(reader, "rb", 0) as terminal, suppress(OSError):  # Linux ends a terminal with an error.
            while select([terminal], [], [], max(deadline - time.monotonic(), 0))[0] and time.monotonic() < deadline:
                parts.append(terminal.read(1 << 16))
        process.kill()
    return b"".join(parts).decode(errors="replace") if time.monotonic() < deadline else ""
