"""How far a compiler run keeps away from each cause that it has met."""

import random
from collections import Counter
from collections.abc import Iterable

from fuzzer.engine.common.kernel_symptoms import KernelSymptom
from fuzzer.engine.compiler.causes import Cause
from fuzzer.generator.traits import Traits, marks

# A cause is let be once the kernels with its needs have passed this many times for each time that one has failed.
_PASSES_PER_HIT = 8
_LEAST_LENIENCE = 0.02
# So it is while it has spoilt fewer than one kernel in so many: other bugs may have the same rare needs.
_KERNELS_PER_HIT = 400


class Steering:
    def __init__(self, causes: Iterable[Cause]) -> None:
        self._failures: Counter[Traits] = Counter()
        self._passes: Counter[Traits] = Counter()
        self._kernels = 0
        for cause in causes:
            self.note_failure(cause)

    def note_failure(self, cause: Cause) -> None:
        """A read that reaches no result hides nothing."""
        if cause.is_telling and not cause.symptom.endswith(KernelSymptom.BAD_READ):
            self._failures[_avoidable(cause)] += 1

    def note_pass(self, present: list[Traits]) -> None:
        """Of a kernel with these traits behind its outputs."""
        self._passes.update([needs for needs in list(self._failures) if any(needs <= each for each in present)])

    def is_loose(self, cause: Cause) -> bool:
        """Whether its needs are far from enough for it, so that they explain little."""
        return self._passes[_avoidable(cause)] > self._failures[_avoidable(cause)]

    def avoided(self, rng: random.Random) -> list[Traits]:
        """For one kernel. Traits are coarse, so needs are avoided only as far as they bring a failure on."""
        self._kernels += 1
        return [
            needs
            for needs, failures in list(self._failures.items())
            if rng.random() > max((self._passes[needs] + 1) / failures / _PASSES_PER_HIT, _LEAST_LENIENCE)
            and failures * _KERNELS_PER_HIT > self._kernels
        ]


def _avoidable(cause: Cause) -> Traits:
    return cause.needs - marks(cause.needs)
