"""A search that tested little or nothing says so, and says why."""

from collections import Counter
from dataclasses import replace

import pytest
from stocking import FINDING

from fuzzer.corpus.records import Status, TargetResult
from fuzzer.engine.common.messages import Tally
from fuzzer.engine.run.shortfall import shortfall
from fuzzer.faults import Kind
from fuzzer.reports.run_summary import warnings

ADVICE = replace(FINDING, kind=Kind.IMPRECISE)
SORT = Counter({"unsupported: sort": 9})
RESULT = TargetResult(FINDING.target, FINDING.file, 500, 9000, 1.0, 2.0, {}, {}, 0, ["kernel"], {}, "--time", None)


@pytest.mark.parametrize(
    ("tally", "findings", "said"),
    [
        (Tally(skipped=SORT), [], "no case could be run: unsupported: sort"),
        (Tally(skipped=SORT), [FINDING], ""),
        (Tally(skipped=SORT), [replace(FINDING, status=Status.WONTFIX)], "no case could be run"),
        (Tally(cases=8, judged=4, skipped=SORT), [ADVICE], "only 8 of 17 cases were tested: unsupported: sort"),
        (Tally(cases=9, judged=4, skipped=SORT), [], ""),
        (Tally(cases=2, judged=4, refused=Counter({("int8", "no"): 30})), [], "only 2 of 32 cases were tested: no"),
        (Tally(cases=1, judged=4, untested=Counter({"drowned": 60})), [], "in 60 cases, drowned"),
        (Tally(cases=3), [], "`rejects` forbids all 3"),
        (Tally(cases=3), [replace(FINDING, status=Status.CONFIRMED)], ""),
    ],
)
def test_what_is_an_error(tally, findings, said):
    error = shortfall(tally, findings)
    assert error.startswith(said) and bool(error) == bool(said)


@pytest.mark.parametrize(
    ("fields", "findings", "said"),
    [
        (dict(cases=20, judged=0.1), [], "only 10% of its output"),
        (dict(unchecked=1), [], "1 compiled variant of add went unchecked"),
        (dict(oversized=3, rejected={"too large": 3}), [], "3 drawn cases were not run"),
        (dict(judged=0.2), [ADVICE], "only 20% of its output"),
    ],
)
def test_what_is_a_warning(fields, findings, said):
    (warning,) = warnings([replace(RESULT, **fields)], findings, [])
    assert said in warning
