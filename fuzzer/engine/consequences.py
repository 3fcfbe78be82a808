"""Finds out whether a wrong gradient is only what showed of a bug that other values show earlier.

A weight of 0, or a row of one element, hides a bug from the result and from some gradients, but not from all.
"""

import numpy as np

from fuzzer.cases.case import Case, is_gradient
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.layouts import Arrangement
from fuzzer.dtypes import is_float
from fuzzer.engine import traits
from fuzzer.engine.backward import may_be_a_consequence, may_come_of
from fuzzer.engine.lab import Lab
from fuzzer.engine.messages import Symptom
from fuzzer.faults import Fault

_ROOMY = 4  # In a shorter row, a normalisation's gradient is zero or nearly.
_SMALL = 2.0**-10  # Values at which an epsilon matters.


def cause_nearby(lab: Lab, outline: Outline, case: Case, fault: Fault) -> tuple[Case, Fault] | None:
    """A case like this one, and its fault of which `fault` may come."""
    if not may_be_a_consequence(fault):
        return None

    def shown(by: Case | None) -> list[tuple[Case, Fault]]:
        return [(by, other) for other in lab.run(by).faults] if by else []

    seen = shown(_ordinary(lab, case))
    # A gradient that is wrong by itself on ordinary values owes nothing to a bug that needs others.
    if Symptom.of(fault) not in (Symptom.of(other) for _, other in seen):
        seen += shown(lab.fit(case, Edit(traits.perturbed(case)))) + shown(_ordinary(lab, case, _SMALL))
    # More rows may wake a second bug in the forward pass, so there only gradients count.
    if (roomy := _roomy(lab, outline, case)) is not case:
        seen += [(by, other) for by, other in shown(_ordinary(lab, roomy)) if is_gradient(other.details.get("output"))]
    return next(((by, other) for by, other in seen if may_come_of(fault, other)), None)


def _ordinary(lab: Lab, case: Case, scale: float = 1) -> Case | None:
    rng, values = np.random.default_rng(0), dict[str, object]()
    for name, tensor in traits.drawn_tensors(case).items():
        if is_float(tensor.values.dtype):
            values[name] = Arrangement.of(tensor).arrange(np.asarray(scale * rng.standard_normal(tensor.shape)))
    return lab.fit(case, Edit(values))


def _roomy(lab: Lab, outline: Outline, case: Case) -> Case:
    for name, size in traits.integers(case, outline).items():
        grown = lab.fit(case, Edit({name: _ROOMY})) if 0 < size < _ROOMY else None
        case = grown if grown and grown.elements > case.elements else case
    return case
