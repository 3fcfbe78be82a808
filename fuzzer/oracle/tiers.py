"""The first tier of a verdict. What the reference itself returns is never wrong, so it needs no allowance."""

import numpy as np

from fuzzer.oracle.comparison import Expectation, is_identical, wrong_places
from fuzzer.oracle.evaluation import run_natively
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Question, Verdict


def pass_at_once(question: Question) -> Verdict | None:
    """None unless every element equals torch's. Without an allowance, all of them count as judged."""
    if question.tolerance not in ("auto", "strict"):  # A stated tolerance begins with torch's result anyway.
        return None
    elements = 0
    with np.errstate(all="ignore"):
        if (items := run_natively(question)) is None:
            return None
        for item in items:
            if not (isinstance(item, Pair) and _is_equal(item)):
                return None
            elements += item.got.numel()
    return Verdict([], elements, elements)


def _is_equal(pair: Pair) -> bool:
    if pair.got.dtype is pair.expected.dtype:
        return is_identical(pair.got, pair.expected)
    return not wrong_places(pair.got, Expectation(pair.expected)).size
