"""What a run is asked to do, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fuzzer.corpus.records import Finding, TargetResult
from fuzzer.targets.locate import Selection


@dataclass(frozen=True)
class Plan:
    selections: Sequence[Selection]
    seed: int
    seconds: float = math.inf  # Of search, for all targets together.
    cases: float = math.inf  # For each target.
    fail_fast: bool = False
    # The targets in this folder come last and briefly, and only while there is time. All others get a case at least.
    sampled: Path | None = None


@dataclass(frozen=True)
class RunResult:
    backend: str
    seed: int
    targets: list[TargetResult]
    findings: list[Finding]
    not_reached: list[str]  # As FILE::NAME. They are not among the targets.


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def found(self, finding: Finding) -> None: ...
