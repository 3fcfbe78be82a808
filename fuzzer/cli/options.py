"""The options that several commands share, and how their values are read."""

import math
import re
import secrets
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.backends import registry, releases
from fuzzer.errors import NpufuzzError

DEFAULT_SECONDS = 60
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def duration(text: str) -> float:
    written = str(text).strip().lower()
    if written in ("forever", "inf"):
        return math.inf
    part = r"(\d+\.?\d*|\.\d+) ?(min|[smhd]|$) ?"
    parts = re.findall(part, written) if re.fullmatch(f"(?:{part})+", written) else []
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if not seconds:
        raise typer.BadParameter(f"{text!r} is no length of time: write 90, 90s, 10m, 8h or forever")
    return seconds


def indices(text: str) -> list[int]:
    """Of cards, written as in 0,2,4-7."""
    found: dict[int, None] = {}
    for part in text.replace(",", " ").split():
        span = re.fullmatch(r"(?:npu:|cuda:)?(\d{1,4})(?:-(\d{1,4}))?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise NpufuzzError(f"--devices: {part!r} is no card: write numbers or ranges, as in 0,2,4-7")
        found |= dict.fromkeys(range(int(span[1]), int(span[2] or span[1]) + 1))
    return list(found)


def budget(seed: int | None, time: float | None, cases: int | None) -> tuple[int, float, float]:
    """The three with their defaults."""
    seconds = time or (math.inf if cases else DEFAULT_SECONDS)
    return secrets.randbelow(10**6) if seed is None else seed, seconds, cases or math.inf


def stop_on_signals(stop: threading.Event) -> threading.Event:
    """Ctrl-C, SIGTERM and a closed terminal set it, so that a command ends in order, with all that it found stored."""
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (not under_nohup)):
        signal.signal(number, lambda *_: stop.set())
    return stop


BACKENDS = "|".join([registry.AUTO, *registry.BACKENDS])
Backend = Annotated[str, typer.Option(metavar=BACKENDS, help="Where the kernels run.")]
Time = Annotated[
    float | None,
    typer.Option(parser=duration, metavar="SECONDS", help="The whole search's budget: 90s, 10m, 8h, forever."),
]
Seed = Annotated[int | None, typer.Option(min=-(2**63), max=2**63 - 1, help="Random if not given.")]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=1024, help="The number of workers. One for each card or core if not given.")
]
Devices = Annotated[str, typer.Option(metavar="LIST", help="The cards to use, as in 0,2,4-7.")]
Log = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the progress lines there.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Print every target, known finding and remark.")]
Soc = Annotated[str, typer.Option(metavar="NAME", help="The chip that the emulator stands for.")]
RELEASES = "|".join(releases.RELEASES)
Cann = Annotated[
    str | None,
    typer.Option(metavar=RELEASES, help="The release of the later passes. If not given, the installed CANN's, or 9.1."),
]
CorpusFile = Annotated[Path, typer.Option("--corpus", metavar="FILE", help="The SQLite file that keeps the findings.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
FindingId = Annotated[str, typer.Argument(metavar="ID", help="A finding's ID, or the start of it.")]
CaseTime = Annotated[
    float, typer.Option(parser=duration, metavar="SECONDS", help="A launcher that takes longer on one case hangs.")
]
CaseMemory = Annotated[int, typer.Option(min=1, metavar="MIB", help="The most that one case's input tensors may hold.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")]
FailFast = Annotated[bool, typer.Option("--fail-fast", help="Stop at the first new finding, once shrunk.")]
ShrinkTime = Annotated[
    float, typer.Option(parser=duration, metavar="SECONDS", help="The budget for shrinking one finding.")
]
