"""A search that tested little or nothing says so, and says why."""

from collections import Counter
from dataclasses import replace

import pytest
from stocking import FINDING

from fuzzer.corpus.records import TargetResult
from fuzzer.engine.common.messages import Tally
from fuzzer.engine.run.batches import shortfall
from fuzzer.faults import Kind
from fuzzer.reports.terminal import warnings

ADVICE = replace(FINDING, kind=Kind.IMPRECISE)
RESULT = TargetResult(FINDING.target, FINDING.file, 500, 9000, 1.0, 2.0, {}, {}, 0, ["kernel"], {}, "--time", None)


@pytest.mark.parametrize(
    ("tally", "findings", "said"),
    [
        (Tally(skipped=Counter(["unsupported: sort"])), [], "no case could be run: unsupported: sort"),
        (Tally(skipped=Counter(["unsupported: sort"])), [FINDING], ""),
        (Tally(cases=1, outputs=4), [ADVICE], "its launcher launched no Triton kernel"),
        (Tally(cases=1, outputs=4, kernels={"kernel"}), [], ""),
        (Tally(cases=1, elements=4), [], ""),
        (Tally(cases=50), [], "its launcher launched no Triton kernel"),
    ],
)
def test_what_is_an_error(tally, findings, said):
    error = shortfall(tally, findings, had_all_its_cases=True)
    assert error.startswith(said) and bool(error) == bool(said)


@pytest.mark.parametrize(
    ("fields", "findings", "said"),
    [
        (dict(cases=1, judged=0, kernels=[]), [], "nothing was judged in 1 case, which is too few"),
        (dict(cases=20, judged=0), [], "only 0% of its output"),
        (dict(unchecked=1), [], "1 compiled variant of add went unchecked"),
        (dict(oversized=3, rejected={"too large": 3}), [], "3 drawn cases were not run"),
        (dict(judged=0.2), [ADVICE], "only 20% of its output"),
    ],
)
def test_what_is_a_warning(fields, findings, said):
    (warning,) = warnings([replace(RESULT, **fields)], findings, [])
    assert said in warning
