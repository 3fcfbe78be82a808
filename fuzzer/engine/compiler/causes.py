"""A cause, and which failures it explains."""

from collections.abc import Iterable
from typing import NamedTuple

from fuzzer.corpus.records import Finding
from fuzzer.engine.common.kernel_symptoms import KernelSymptom, Mark, are_alike
from fuzzer.faults import LAST_STAGE, CompileFailure, Kind
from fuzzer.generator.evaluation import FACTS
from fuzzer.generator.traits import (
    COMMON,
    INCIDENTAL,
    SHAPES,
    WIDTHS,
    Traits,
    coarse,
    details,
    is_operation,
    marks,
    operation,
)

# A reduction of these is often left with more than they need: they turn on where things lie in memory, or take long.
_FICKLE = (KernelSymptom.BAD_READ, KernelSymptom.CRASH, CompileFailure.NO_END)
_ASTRAY = (KernelSymptom.BAD_READ, KernelSymptom.BAD_WRITE, Kind.RACE)
_LATE_RACE = LAST_STAGE + Kind.RACE
# The compiler has one rewrite for both ops of such a pair.
_PAIRS = {"!=": "==", "minimum": "maximum", "reduce min": "reduce max", "reduce argmin": "reduce argmax"}
_MIRRORED = {operation(one): operation(other) for one, other in _PAIRS.items()}


class Cause(NamedTuple):
    """A symptom, with the traits that a reduced kernel could not do without."""

    symptom: str
    needs: Traits = frozenset()

    @classmethod
    def of(cls, finding: Finding) -> "Cause":
        return cls(finding.signature, frozenset(finding.needs))

    @property
    def is_telling(self) -> bool:
        return not coarse(self.needs) <= COMMON

    @property
    def names_a_rewrite(self) -> bool:
        """Whether it has a pass, and an op that the pass gets wrong."""
        has_op = any(map(is_operation, coarse(self.needs) - INCIDENTAL))
        return self.symptom.startswith(LAST_STAGE) and bool(marks(self.needs)) and has_op

    def explains(self, symptom: str, present: Traits) -> bool:
        return self._may_show_as(symptom) and self.needs <= present and self.is_telling

    def explains_roughly(self, symptom: str, present: Traits) -> bool:
        """If the kinds of access do not matter."""
        return self._may_show_as(symptom) and coarse(self.needs) | marks(self.needs) <= present and self.is_telling

    def is_behind(self, reduced: "Cause", is_finished: bool) -> bool:
        """Whether the two are one: the compiler took the same way, and what else the other needs is incidental."""
        own, other = coarse(self.needs), coarse(reduced.needs)
        ways = marks(reduced.needs) - ({Mark.SHOWN} - self.needs)
        # A failure at the last stage whose pass has no name says too little to explain one whose pass has.
        alike = (ways,) if self.symptom.startswith(LAST_STAGE) else (ways, frozenset())
        if not self._may_show_as(reduced.symptom) or marks(self.needs) not in alike:
            return False
        if ways and self.symptom.startswith(LAST_STAGE):
            return self.is_telling and _is_one_rewrite(self.needs, reduced.needs, is_finished and self.names_a_rewrite)
        is_near = other - own <= INCIDENTAL or (is_finished and reduced.symptom in _FICKLE)
        return own == other or (own <= other and self.is_telling and is_near)

    def supersedes(self, earlier: "Cause") -> bool:
        """Whether that was only a reduction that got stuck. A fact of its inputs may tell two bugs apart."""
        is_plain = earlier.symptom in _FICKLE or not (earlier.needs - self.needs) & FACTS
        is_alike = are_alike(self.symptom, earlier.symptom) or earlier.symptom == _LATE_RACE
        return is_plain and is_alike and self.is_behind(earlier, is_finished=True)

    def as_met_in(self, present: Traits) -> "Cause":
        """With the details that its needs have there."""
        own = coarse(self.needs)
        return Cause(self.symptom, own | marks(self.needs) | details(present, own))

    def _may_show_as(self, symptom: str) -> bool:
        """A wrong address may also go astray without reaching a result."""
        stage = LAST_STAGE * symptom.startswith(LAST_STAGE)
        is_faint = self.symptom == stage + KernelSymptom.WRONG_RESULT and symptom.removeprefix(stage) in _ASTRAY
        # A missing flag goes with any kernel, so only the pass can tie a race there to a wrong result.
        return are_alike(symptom, self.symptom) or (is_faint and (symptom != _LATE_RACE or bool(marks(self.needs))))


def _is_one_rewrite(known: Traits, reduced: Traits, may_have_more: bool) -> bool:
    """Of two failures that one pass brings in. A rewrite is for an op, whatever its shapes and its integers' width."""
    own, other = (frozenset(_MIRRORED.get(each, each) for each in coarse(needs)) for needs in (known, reduced))
    both, incidental = own & other, INCIDENTAL | SHAPES
    shared = frozenset(filter(is_operation, both - {operation("cast")}))
    if operation("dot") in shared:
        # Beside a `dot`, the question is which core runs an atomic, whatever it computes.
        atomics = [each for each in own | other if "atomic" in both and each.startswith(operation("atomic"))]
        incidental |= {*WIDTHS, "float", *atomics}
    elif shared:
        incidental |= {*WIDTHS, "bool"}
    # If each needs something that the other does not, a fact of the inputs tells two bugs apart.
    if may_have_more and own - (incidental - FACTS) <= other:
        return True
    # Without an op in common, what is incidental elsewhere is all that there is.
    has_common = bool(both - incidental or details(known & reduced, shared))
    return own ^ other <= incidental and (own <= other or has_common)


def most_particular(causes: Iterable[Cause], symptom: str) -> Cause | None:
    def particulars(cause: Cause) -> tuple[object, ...]:
        return cause.symptom == symptom, len(coarse(cause.needs)), len(cause.needs), sorted(cause.needs)

    return max(causes, key=particulars, default=None)
