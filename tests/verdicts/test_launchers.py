"""Launchers as libraries write them: each gets the verdict that a card would give."""

import pytest
from verdict_support import Project, declaration, kernel, negate

EXTRAS = """
from torch.utils.checkpoint import checkpoint

CONFIGS = [triton.Config(dict(BLOCK=16)), triton.Config(dict(BLOCK=32))]

def wide_enough(configs, named, **options):
    return [each for each in configs if each.kwargs["BLOCK"] >= named["n"]]

class Negate(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: launch_plain(x))
    backward = staticmethod(lambda ctx, dy: launch_plain(dy.contiguous()))

@triton.jit
def _through_table(table, out, n):
    at = tl.arange(0, 256)
    tl.store(out + at, -tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + at, mask=at < n), mask=at < n)

def through_table(x, copy):
    out = torch.empty_like(x)
    _through_table[(1,)](torch.tensor([copy.data_ptr()], device=x.device), out, len(x))
    return out

def retrying(x):
    out = x.clone()
    for block in (65536, 256):
        try:
            return _plain[(1,)](x, out, len(x), BLOCK=block) and out
        except triton.compiler.errors.MLIRCompilationError:
            pass

def with_both_tuners(x):
    launch_first(x), launch_second(x)
    return -x + (_first.best_config.kwargs != _second.best_config.kwargs)

@triton.jit
def _norm(x, out, n):
    at = tl.program_id(0) * n + tl.arange(0, 512)
    inside = tl.arange(0, 512) < n
    v = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    v = tl.where(inside, v - tl.sum(v) / n, 0.0)
    tl.store(out + at, v / tl.sqrt(tl.sum(v * v) / (n - 1) + 1e-5), mask=inside)

@target(
    reference=lambda x: torch.nn.functional.layer_norm(x, x.shape[1:]),
    inputs=dict(M=Int(1, 32), N=Int(64, 512), x=Tensor("M N", "bfloat16", low=-8, high=8)),
)
def slightly_biased(x):
    out = torch.empty_like(x)
    _norm[(len(x),)](x, out, x.shape[1])
    return out
"""
TUNED = dict(tuner="@triton.autotune(CONFIGS, key=[])", grid="(1,)", block="", sizes="2, 16")
PRUNED = "@triton.autotune(CONFIGS, key=[], prune_configs_by=dict(early_config_prune=wide_enough))"
MANY = "@triton.autotune([triton.Config(dict(BLOCK=16), num_stages=n) for n in (1, 1, 33, 1) + (1,) * 34], key=[])"
WITH_A_REFUSAL = "@triton.autotune([triton.Config(dict(BLOCK=block)) for block in (65536, 65536, 8)], key=[])"
RIGHT = {
    "checkpointed": dict(result="checkpoint(Negate.apply, x, use_reentrant=True)", options="gradients='x'"),
    "swaps_data": dict(
        reference="lambda x: x.neg_()", result="setattr(x, 'data', launch_plain(x))", options="writes='x'"
    ),
    "looks_up_winner": dict(TUNED, result="launch_first(x) + 0 * _first.cache[(str(x.dtype),) * 2].kwargs['BLOCK']"),
    "pins": dict(result="launch_plain(x) * x.cpu().pin_memory().is_pinned()"),
    "retries": dict(result="retrying(x)"),
    "card_address": dict(result="through_table(x, x.clone())"),
}
WRONG = {
    "host_address": dict(result="through_table(x, x.cpu())"),
    "one_bad_config": dict(TUNED, result="launch_many(x) + (_many.best_config.num_stages == 33)"),
    "tuners_disagree": dict(TUNED, result="with_both_tuners(x)"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("launchers"))
    kernels = kernel("plain"), kernel("first", **TUNED), kernel("second", **TUNED)
    kernels += (kernel("many", **TUNED | dict(tuner=MANY)),)
    stale = negate("key_lacks_n", **TUNED | dict(tuner=PRUNED, sizes="2, 32"))
    refused = negate("beside_a_refusal", **TUNED | dict(tuner=WITH_A_REFUSAL, sizes="9, 16"))
    project.write(
        EXTRAS, *kernels, stale, refused, *(declaration(name, **each) for name, each in (RIGHT | WRONG).items())
    )
    return project.run("--shrink-time", 4, cases=40)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_launcher_passes(run, name):
    assert (run.findings(name), run.target(name)["error"]) == ([], None)


@pytest.mark.parametrize("name", [*WRONG, "key_lacks_n", "beside_a_refusal", "slightly_biased"])
def test_a_wrong_one_is_blamed(run, name):
    assert {each["blame"] for each in run.findings(name) if each["kind"] != "imprecise"} == {"kernel"}
