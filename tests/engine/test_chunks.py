"""Cases that are launched together, and judged in tiers, get the verdicts that they get alone."""

import random

import pytest
from commands import fuzz, load, write
from forking import fresh_process

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.cases.drawing import quick_recipe
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.engine.common.effort import Effort
from fuzzer.engine.common.heartbeat import Heartbeat
from fuzzer.engine.common.messages import Symptom
from fuzzer.engine.worker.chunks import Attempt, Chunks
from fuzzer.engine.worker.execute import Executor
from fuzzer.limits import Limits

TARGETS = """
import itertools
import triton
import triton.language as tl

INPUTS = dict(N=Int(1, 24), x=Tensor("N", low=1, high=9))
kept, ticks = {}, itertools.count()

@triton.jit(do_not_specialize=["n"])
def _scale(x, out, n, factor):
    lanes = tl.arange(0, 32)
    tl.store(out + lanes, tl.load(x + lanes, mask=lanes < n) * factor, mask=lanes < n)

def scale(x, out=None, factor=2.0, more=0):
    out = torch.empty_like(x) if out is None else out
    _scale[(1,)](x, out, len(x) + more, factor)
    return out

@target(lambda x: x * 2, INPUTS)
def reuses_its_output(x):
    return scale(x, kept.setdefault("out", x.new_empty(32))[: len(x)])

@target(lambda x: x * 2, INPUTS)
def reuses_an_array(x):
    array = kept.setdefault("array", torch.zeros(32).numpy())[: len(x)]
    array[:] = scale(x).cpu().numpy()
    return array

@target(lambda x: x.mul_(2), INPUTS, writes="x")
def reuses_an_earlier_input(x):
    kept.get("x", x.new_empty(0)).zero_()
    kept["x"] = scale(x, x)

@target(lambda x: x * kept["factor"], INPUTS)
def notes_its_factor(x):
    kept["factor"] = float(len(x))
    return scale(x, factor=kept["factor"])

@target(lambda x: x * kept["factor"], INPUTS)
def notes_a_new_factor(x):
    kept["factor"] = 2 + next(ticks) / 4096
    return scale(x, factor=kept["factor"])

@target(lambda x: x * 2, INPUTS, gradients="x")
def wrong_gradient(x):
    return scale(x.detach()) + (x - x.detach()) * (2 + (len(x) % 3 == 0))

@target(lambda x: x * 2, INPUTS)
def wrong_value(x):
    return scale(x, factor=2.0 + (len(x) % 3 == 0))

@target(lambda x: x * 2, INPUTS)
def wrong_once(x):
    kept["calls"] = kept.get("calls", 0) + 1
    return scale(x, factor=2.0 + (kept["calls"] == 3))

@target(lambda x: x * 2, INPUTS)
def changes_its_input(x):
    return scale(x, x if len(x) % 3 == 0 else None)

@target(lambda x: x * 2, INPUTS)
def overruns(x):
    return scale(x, more=int(len(x) % 3 == 0))

@target(lambda x: x * 2, INPUTS)
def leaves_unwritten(x):
    return scale(x, more=-(len(x) % 3 == 0))
"""
IN_A_RUN = """
@target(lambda x: x * 2, INPUTS)
def wrong_late(x):
    kept["calls"] = kept.get("calls", 0) + 1
    return scale(x, factor=2.0 + (kept["calls"] > 500 and len(x) % 3 == 0))

# The second result is exact, but could have overflowed in another order.
@target(lambda x: (x[:1] * 2, x.new_tensor([3e38, -3e38, 1]).sum()), INPUTS)
def half_judged(x):
    return scale(x)[:1], torch.tensor([3e38, -3e38, 1]).sum()
"""
RIGHT = ["reuses_its_output", "reuses_an_array", "reuses_an_earlier_input", "notes_its_factor", "notes_a_new_factor"]
WRONG = {
    "wrong_gradient": "mismatch",
    "wrong_value": "mismatch",
    "wrong_once": "mismatch",
    "changes_its_input": "input-modified",
    "overruns": "out-of-bounds",
    "leaves_unwritten": "uninitialized",
}


def symptoms(outcome):
    return outcome.skipped, list(map(Symptom.of, outcome.faults))


def run_both_ways(file):
    """For each target: what its cases show alone and together, and whether they may still run together."""
    executor, found = Executor(selection.load(Settings("emulator")), Heartbeat(file.with_name("heartbeat"))), {}
    for name, target in load(file).items():
        rng, kept = random.Random(0), target.launcher.function.__globals__["kept"]
        drawn = [expand(target, quick_recipe(target, rng), Landmarks(), Limits.case_bytes) for _ in range(16)]
        kept.clear()
        alone = {recipe.seed: symptoms(executor.run(target, case)[0]) for case, recipe in drawn}
        kept.clear()
        chunks, attempts = Chunks(executor, target), [Attempt(*each, "", False, Effort(quick=True)) for each in drawn]
        together = {each.recipe.seed: symptoms(outcome) for each, outcome, _ in chunks.run(attempts, [], bool)}
        found[name] = alone, together, chunks.pays(10**6, 0)
    return found


@pytest.fixture(scope="module")
def both_ways(tmp_path_factory):
    with fresh_process() as worker:
        return worker.submit(run_both_ways, write(tmp_path_factory.mktemp("chunks") / "ops.py", TARGETS)).result()


@pytest.mark.parametrize("name", RIGHT)
def test_waiting_raises_no_false_alarm(both_ways, name):
    alone, together, goes_on = both_ways[name]
    assert together == alone == {seed: ("", []) for seed in alone}
    assert goes_on == (name in ("reuses_its_output", "reuses_an_earlier_input"))


@pytest.mark.parametrize("name", WRONG)
def test_waiting_loses_no_fault(both_ways, name):
    alone, together, _ = both_ways[name]
    assert together == alone
    assert {each.kind for _, shown in together.values() for each in shown} == {WRONG[name]}


def test_a_fault_that_first_shows_in_a_chunk_is_reported(tmp_path):
    done = fuzz(f"{write(tmp_path / 'ops.py', TARGETS + IN_A_RUN)}::wrong_late", tmp_path / "corpus.db", cases=700)
    assert (done.code, done.only("wrong_late")["kind"]) == (1, "mismatch")


def test_the_judged_share_holds_for_cases_that_pass_at_once(tmp_path):
    done = fuzz(f"{write(tmp_path / 'ops.py', TARGETS + IN_A_RUN)}::half_judged", tmp_path / "corpus.db", cases=400)
    assert (done.target("half_judged")["cases"], done.target("half_judged")["judged"]) == (400, 0.5)
