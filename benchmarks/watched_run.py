"""Runs the product's own loop for a benchmark, with an empty corpus."""

import os
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from fuzzer.backends import releases
from fuzzer.backends.interface import Settings
from fuzzer.corpus.records import Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.opening import open_pool
from fuzzer.engine.run.loading import TargetJobSet
from fuzzer.engine.run.loop import Loop
from fuzzer.engine.run.plan import Plan, RunResult
from fuzzer.faults import Blame
from fuzzer.limits import Limits
from fuzzer.targets.locate import select

KNOWN_BUGS = sorted((Path(__file__).parents[1] / "tests" / "known_bugs" / "kernels").glob("*.py"))
_LIMITS = Limits()


class Watched:
    """One run. It ends when the kernel is blamed for a fault of the kind `until`, or after a `total` of cases."""

    def __init__(
        self,
        paths: list[str],
        backend: str = "emulator",
        until: str = "",
        total: int = 0,
        jobs: int = 1,
        limits: Limits = _LIMITS,
        cann: str | None = None,
        corpus: Path | None = None,
        **plan: Any,
    ) -> None:
        self.until, self.stop, self.started = until, threading.Event(), time.monotonic()
        self.found_after: float | None = None  # Seconds, from before any process was started.
        self.found_id = ""
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Corpus(corpus or Path(folder, "corpus.db"))) as store,
            closing(open_pool(Settings(backend, cann=releases.find(cann)), limits, self.stop, print, jobs)) as pool,
        ):
            self.loop = Loop(
                TargetJobSet(select(paths), plan.pop("sampled", None)), Plan(**plan), pool, store, self, self.stop
            )
            if total:
                threading.Thread(target=self._stop_after, args=[total], daemon=True).start()
            self.result: RunResult = self.loop.run()

    def _stop_after(self, total: int) -> None:
        while not self.stop.wait(1):
            if sum(job.tally.cases for job in self.loop.jobs) >= total:
                self.stop.set()

    def note(self, text: str) -> None:
        pass

    def found(self, finding: Finding) -> None:
        if (finding.kind, finding.blame) == (self.until, Blame.KERNEL) and self.found_after is None:
            self.found_after, self.found_id = time.monotonic() - self.started, finding.id
            self.stop.set()


def pin_to_one_core() -> None:
    """This process and all that it starts, compilers included."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
