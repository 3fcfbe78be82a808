"""Tells a launcher's clean refusal of a call from a failure on it."""

import re

from fuzzer.backends.interface import Execution
from fuzzer.backends.sites import statement_at
from fuzzer.cases.case import Case
from fuzzer.engine.worker.backward import Passes
from fuzzer.faults import RAISED_KINDS, Blame, Fault, Kind
from fuzzer.targets.model import Target

_ON_PURPOSE = re.compile(r"^(assert|raise)\b|static_assert|\b_check\w*\(")
# What torch and Triton say where a launcher leaves it to them to check a size.
_OF_A_SIZE = re.compile(r"is invalid for input of size|must match the size|power of (2|two)|sum exactly to")
_NO_DERIVATIVE = re.compile(r"derivative for \S+ is not implemented|Could not run 'aten::\w+_backward")
_NAMES_A_TYPE = re.compile(r"(?i)dtype|float|half|bool|integ|int\d|fp\d|bf16")
_OF_A_TYPE = re.compile(
    r"(?i)not implemented for|(un|not |only )support|expected dtype|KeyError.*torch\."
    r"|must be (a )?(float|int)|dtype must"
)


def refusal_of_call(target: Target, case: Case, faults: list[Fault]) -> Fault | None:
    """Where the specs are a guess. A model must take its file's own sizes, and any others unless it says otherwise."""
    if not target.seen or target.rules or (target.is_model and target.seen[0].items() <= case.inputs.items()):
        return None
    by_torch = (each for each in faults if _is_clean(each) and _OF_A_SIZE.search(each.summary) and not target.is_model)
    return next(filter(_is_on_purpose, faults), next(by_torch, None))


def may_refuse_dtype(fault: Fault) -> bool:
    return _is_on_purpose(fault) or (_is_clean(fault) and bool(_OF_A_TYPE.search(fault.summary)))


def is_about_the_dtype(refusal: Fault, with_another: list[Fault]) -> bool:
    """Another error with the other dtype may be the refusal of that one, so then the words must tell."""
    raised = {each.signature for each in with_another if each.kind in RAISED_KINDS}
    said = f"{refusal.summary} {refusal.site.text if refusal.site else ''}"
    return not raised or (refusal.signature not in raised and bool(_NAMES_A_TYPE.search(said)))


def lacks_backward(execution: Execution) -> bool:
    """torch raises or warns where a library has replaced an operator that autograd knew only by its parts."""
    if isinstance(passes := execution.result, Passes):
        return bool(passes.seen.variables) and passes.seen.unreached == passes.seen.variables
    return any(_NO_DERIVATIVE.search(fault.summary) for fault in execution.faults)


def _is_on_purpose(fault: Fault) -> bool:
    return bool(_is_clean(fault) and fault.site and _ON_PURPOSE.search(statement_at(fault.site)))


def _is_clean(fault: Fault) -> bool:
    """Not a crash of the compiler, nor an assertion that failed on the device."""
    is_on_device = fault.kind is Kind.EXCEPTION and "program" in fault.details
    return fault.kind in RAISED_KINDS and fault.blame is not Blame.COMPILER and not (fault.fatal or is_on_device)
