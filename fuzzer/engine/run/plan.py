"""What a run is asked to do, and what it gives back."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from fuzzer.corpus.records import Finding, TargetResult


@dataclass(frozen=True)
class Plan:
    seed: int
    seconds: float = math.inf  # Of search, for all jobs together.
    cases: float = math.inf  # For each job.
    fail_fast: bool = False
    is_time_given: bool = True  # False where `seconds` is only the default.


@dataclass(frozen=True)
class RunResult:
    backend: str
    seed: int
    targets: list[TargetResult]
    findings: list[Finding]
    not_reached: list[str]  # As FILE::NAME. They are not among the targets.
    cann: str | None = None  # The release whose last stage it ran.
    not_covered: dict[str, str] = field(default_factory=dict)  # Why, by name.


class Observer(Protocol):
    def note(self, text: str) -> None: ...

    def found(self, finding: Finding) -> None: ...
