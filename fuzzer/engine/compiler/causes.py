"""The causes that a hunt has met, and how far it steers away from each."""

import random
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fuzzer.corpus.records import Finding
from fuzzer.engine.compiler.symptoms import READ_OUTSIDE, WRITE_OUTSIDE, WRONG_RESULT
from fuzzer.faults import Kind
from fuzzer.programs.traits import COMMON, Traits

# A cause is let be once the programs with its needs have passed this many times for each time that one has failed.
_PASSES_PER_HIT = 8
_LEAST_LENIENCE = 0.02
# So it is while it has spoilt fewer than one program in so many: other bugs may have the same rare needs.
_PROGRAMS_PER_HIT = 400


class Cause(NamedTuple):
    """A symptom, with the traits that a reduced program could not do without."""

    symptom: str
    needs: Traits = frozenset()

    @classmethod
    def of(cls, finding: Finding) -> "Cause":
        return cls(finding.signature, frozenset(finding.needs))

    def explains(self, symptom: str, present: Traits) -> bool:
        """A wrong address may also go astray without reaching a result."""
        is_faint = self.symptom == WRONG_RESULT and symptom in (READ_OUTSIDE, WRITE_OUTSIDE, Kind.RACE)
        return (symptom == self.symptom or is_faint) and not self.needs <= COMMON and self.needs <= present


def most_particular(causes: Iterable[Cause], symptom: str, suspects: list[Traits]) -> Cause | None:
    """Of those that explain the symptom in any of the suspects."""
    fitting = [cause for cause in list(causes) if any(cause.explains(symptom, each) for each in suspects)]
    return max(fitting, key=lambda each: (each.symptom == symptom, len(each.needs), sorted(each.needs)), default=None)


class Causes(dict[Cause, str]):
    """The ID of each one's finding."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        super().__init__((Cause.of(each), each.id) for each in findings)
        self.hits: Counter[Cause] = Counter()
        self._passes: Counter[Traits] = Counter()
        self._programs = 0

    def note_pass(self, present: list[Traits]) -> None:
        """Of a program with these traits behind its outputs."""
        self._passes.update(needs for needs in self._failures() if any(needs <= each for each in present))

    def is_loose(self, cause: Cause) -> bool:
        """Whether its needs are far from enough for it, so that they explain little."""
        return self._passes[cause.needs] > self.hits[cause]

    def avoided(self, rng: random.Random) -> list[Traits]:
        """For one program. Traits are coarse, so needs are avoided only as far as they bring a failure on."""
        self._programs += 1
        return [
            needs
            for needs, failures in self._failures().items()
            if rng.random() > max((self._passes[needs] + 1) / failures / _PASSES_PER_HIT, _LEAST_LENIENCE)
            and failures * _PROGRAMS_PER_HIT > self._programs
        ]

    def _failures(self) -> Counter[Traits]:
        """A read that reaches no result hides nothing."""
        failures: Counter[Traits] = Counter()
        for cause in list(self):
            if not cause.needs <= COMMON and cause.symptom != READ_OUTSIDE:
                failures[cause.needs] += self.hits[cause] + 1
        return failures
