"""Shows a run as it goes, on standard error: a live table on a terminal, and plain lines elsewhere."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from logging.handlers import RotatingFileHandler
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live

from fuzzer.corpus.records import Finding
from fuzzer.engine.run.loop import Loop
from fuzzer.errors import NpufuzzError
from fuzzer.limits import MIB
from fuzzer.reports.console import console, say, table, text
from fuzzer.reports.terminal import headline, style_of
from fuzzer.wording import counted

_SECONDS_BETWEEN_LINES = 10
_SLOWING = 60  # Later lines are this share of the run apart, so that a year's come to under a thousand.
_MOST_ROWS = 12
_MOST_LINES, _HOUR = 6, 3600  # Of notes, and of findings, in each hour.
_LOG_BYTES = 10 * MIB  # And one older file of that size.


class Progress:
    def __init__(self, log: Path | None = None, verbose: bool = True) -> None:
        """Unless it is `verbose`, it prints only a few lines an hour. The log gets them all."""
        self.console, self.verbose = console(stderr=True), verbose
        self._started, self._printed = time.monotonic(), Counter[tuple[str, int]]()
        self._log = None
        if log:
            try:
                self._log = RotatingFileHandler(log, "a", _LOG_BYTES, 1, "utf-8", errors="backslashreplace")
            except OSError as error:
                raise NpufuzzError(f"cannot write the log {log}: {error.strerror}") from None

    def note(self, text: str) -> None:
        self._limited("notes", text)

    def found(self, finding: Finding) -> None:
        if self.verbose or finding.is_alarming:
            self._limited("findings", headline(finding), style_of(finding))
        else:
            self._logged(headline(finding))

    def _limited(self, sort: str, said: str, style: str = "") -> None:
        line, key = self._logged(said), (sort, int((time.monotonic() - self._started) // _HOUR))
        self._printed[key] += 1
        if self.verbose or self._printed[key] <= _MOST_LINES:
            say(self.console, said if self.console.is_terminal else line, style)
        elif self._printed[key] == _MOST_LINES + 1:
            say(self.console, f"More {sort} follow: --verbose prints them as they come.", style)

    def _logged(self, said: str) -> str:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {' '.join(text(said).plain.splitlines())}"
        if self._log:
            self._log.handle(logging.makeLogRecord({"msg": line}))
        return line

    @contextmanager
    def following(self, loop: Loop) -> Iterator[None]:
        done, started = threading.Event(), time.monotonic()

        def report() -> None:
            due = 0.0
            while not done.wait(max(_SECONDS_BETWEEN_LINES, (time.monotonic() - started) / _SLOWING)):
                line, seconds = self._logged(status(loop)), time.monotonic() - started
                if not self.console.is_terminal and (self.verbose or seconds >= due):
                    say(self.console, line)
                    due = seconds + min(1.5 * seconds, _HOUR)

        threading.Thread(target=report, daemon=True).start()
        live = Live(console=self.console, get_renderable=lambda: board(loop), transient=True)
        try:
            with live if self.console.is_terminal else nullcontext():
                yield
        finally:
            done.set()


def status(loop: Loop) -> str:
    if not loop.jobs:
        return "Starting workers"
    cases = sum(job.tally.cases for job in loop.jobs)
    findings = sum(job.found for job in loop.jobs)
    budget = f" of {loop.plan.seconds:.0f}" if loop.plan.seconds < float("inf") else ""
    busy = [job.name for job in loop.jobs if job.is_investigating]
    doing = f"; shrinking a failure of {', '.join(busy)}" if busy else ""
    spent = loop.schedule.spent
    rate = cases / spent if spent else 0
    found = f"{findings} found"
    if (searched := sum(bool(job.batches) for job in loop.jobs)) < len(loop.jobs):
        found += f"; {searched:,} of {len(loop.jobs):,} targets reached"
    if waiting := sum(bool(job.put_off) for job in loop.jobs):
        found += f"; failures of {counted(waiting, 'target')} wait to be shrunk"
    return f"{spent:.0f}{budget} s: {counted(cases, loop.job_set.unit)}, {rate:,.0f} a second, {found}{doing}"


def board(loop: Loop) -> RenderableType:
    shown = sorted(loop.jobs, key=lambda job: not job.found)[:_MOST_ROWS]
    rows = [
        (each.name, f"{each.tally.cases:,}", f"{each.tally.cases / (each.seconds or 1):,.0f}", each.found)
        for each in shown
    ]
    line = text(status(loop), "bold")
    return Group(table(("target", ">cases", ">a second", ">findings"), rows), line) if rows else line
