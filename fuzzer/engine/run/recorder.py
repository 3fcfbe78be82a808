"""A run's own record in the corpus: its opening, the hits of its findings, and samples of its totals."""

import platform
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata

from fuzzer.corpus.records import Finding, Occasion, Sample, source_hash
from fuzzer.corpus.runs import MOST_SAMPLES
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.group import Worker

_SAMPLES_APART = 4 / MOST_SAMPLES  # As a share of the run so far, so that the corpus seldom has to thin them.


@dataclass(frozen=True)
class Recorder:
    """What all who file a run's findings share."""

    corpus: Corpus
    run: int
    backend: str
    targets: int
    environment: dict[str, str]
    announce: Callable[[Finding], None]
    note: Callable[[str], None]

    @classmethod
    def open(
        cls,
        corpus: Corpus,
        worker: Worker,
        seed: int,
        announce: Callable[[Finding], None],
        note: Callable[[str], None],
        subject: str,
        targets: int = 1,
    ) -> "Recorder":
        """Starts a run on this worker's back end, and says that it fuzzes `subject`."""
        backend, environment = worker.settings.name, our_versions() | worker.environment()
        run = corpus.start_run(backend, seed, environment)
        note(f"Fuzzing {subject} on {environment.get('device')}, with seed {seed}")
        return cls(corpus, run, backend, targets, environment, announce, note)

    def add_hits(self, hits: Mapping[str, int], source: str = "") -> None:
        """By the findings' IDs. `source` is the text of their target's file."""
        if hits:
            occasion = Occasion(f"run {self.run}", source_hash(source), self.backend, self.environment)
            self.corpus.add_hits(self.run, hits, occasion)


class Sampler:
    """Times the samples from its own making: one a second at first, and fewer as the run grows long."""

    def __init__(self) -> None:
        self._started = self._next = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._next

    def take(self, recorder: Recorder, cases: int, coverage: int, findings: int) -> None:
        seconds = time.monotonic() - self._started
        self._next = time.monotonic() + max(1, seconds * _SAMPLES_APART)
        recorder.corpus.add_sample(recorder.run, Sample(round(seconds, 2), cases, coverage, findings))


def our_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for name in ("npufuzz", "torch", "numpy", "hypothesis"):
        versions[name] = next((each.version for each in metadata.distributions(name=name)), "not installed")
    return versions
