"""How far a result that passed is from the true one, for the support map."""

import numpy as np
import torch

from fuzzer.oracle.comparison import NOTICED_SHARE, Expectation, flat
from fuzzer.oracle.evaluation import evaluate
from fuzzer.oracle.precision import Rigour
from fuzzer.oracle.verdict import Question, Verdict


def worst_ulp(question: Question, verdict: Verdict) -> float:
    """In units of the last place of the launcher's dtype. An op that has one right answer measures 0."""
    with np.errstate(all="ignore"):
        outputs = (verdict.plain or evaluate(question, Rigour.PLAIN).outputs).values()
        return max((_worst(got, expected) for got, expected in outputs if got.is_floating_point()), default=0.0)


def _worst(got: torch.Tensor, expected: Expectation) -> float:
    """Leaves out the elements that say nothing of accuracy: not finite, flushed, or lost to cancellation."""
    info, value = torch.finfo(got.dtype), flat(expected.centre).astype(np.float64)
    size = np.abs(value)
    errors = np.abs(flat(got) - value) / (info.eps * np.exp2(np.floor(np.log2(np.maximum(size, info.tiny)))))
    telling = np.isfinite(errors) & (size >= expected.flushed_below)
    if expected.allowance is not None:
        telling &= flat(expected.allowance) <= NOTICED_SHARE * size
    return float(errors[telling].max(initial=0))
