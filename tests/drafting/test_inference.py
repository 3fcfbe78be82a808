"""Drafts from one watched test run, and one from a script. Each is held to what it must say, and then run."""

import json
import shutil
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.cli.app import app
from fuzzer.drafting import session, watching
from fuzzer.drafting.choosing import choose
from fuzzer.drafting.records import Callee, Origin, Parameter
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import local_group
from fuzzer.errors import NpufuzzError
from fuzzer.limits import Limits

SETTINGS = Settings(selection.without_a_card())


@pytest.fixture(scope="module")
def fork_server():
    with closing(ForkServer()) as fork_server:
        yield fork_server


@pytest.fixture(scope="module")
def watched(tmp_path_factory, fork_server):
    root = shutil.copytree(Path(__file__).with_name("project"), tmp_path_factory.mktemp("a project") / "it's here")
    tests = (root / "checks" / "watched.py").rename(root / "checks" / "test_watched.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        job = session.job_for(str(tests), "", "torch.softmax", [], SETTINGS)
        group = local_group(fork_server, SETTINGS, Limits(), threading.Event())
        yield job, watching.watch(job, 300, threading.Event()), group
        group.retire()


def as_found(reference, seen):
    """As the watcher would have it, for any reference but the one that it was asked for."""
    if reference.startswith("lambda"):
        names = reference.removeprefix("lambda ").partition(":")[0].split(", ")
        return Callee(reference, "", Origin("", reference), tuple(map(Parameter, names)))
    return seen.reference if reference else None


def draft(watched, launcher, reference, output=None):
    job, seen, group = watched
    job, seen = replace(job, launcher=launcher, reference=reference), replace(seen, reference=as_found(reference, seen))
    drafted = session.write_draft(job, seen, output, False, group, 12, print)
    return drafted, drafted.path.read_text()


DRAFTS = {
    "bias_add": (
        "",
        'T=Choice("float32", "float16")',
        'x=Tensor("*batch M N", "T", low=-10, high=10)',
        "options=Choice((0.5, True), (2.0, False))",
        "drawn_bias if with_bias else None",
        "BLOCK=Choice(64)",
        "return plain_bias_add(scale, bias, x, wide=True)",
        "2 calls raised",
    ),
    "ops.gated": ("lambda a, b: a[:, : len(b)] * b", 'Tensor("M 2*n", "float32", layout="rows"', "gated(x, weight, n)"),
    "shop.ops.flat_pick": ("lambda x, rows: x.flatten(0, 1) + rows[:, None]", 'rows=Tensor("B*M"'),
    "shop/ops.py::padded": (
        "lambda x, edges: x + edges[1:]",
        'edges=Tensor("N+1", "float32", low=0.01, high=0.999)',
        "count=Derived(lambda x: x.numel())",
        "triton.next_power_of_2(N)",
    ),
    "grouped": (
        "lambda x, weight, groups: x.view(len(x), groups, -1).flip(1).flatten(1) * weight",
        "groups * N_by_groups",
    ),
    "pick_labels": (
        "lambda x, y: x.gather(1, y.clamp(min=0)[:, None])[:, 0] * (y >= 0)",
        'target=Tensor("M", "int64", low=0, high="N-1", also=("ignore_index",))',
    ),
    "segment_firsts": (
        "lambda values, offsets: values[offsets[:-1].long()]",
        'lengths=Tensor("B", "int32", low=1, high=8)',
        "N=Derived(lambda lengths: int(lengths.sum()))",
        "longest=Derived(lambda lengths: int(lengths.max()))",
    ),
    "scatter": (
        "lambda table, slots, rows: table.index_copy(0, slots, rows)",
        "torch.randperm(M, dtype=torch.int64)[:K]",
        "assume=lambda K, M: K <= M",
        'writes=("table",)',
    ),
    "buckets": ("lambda x, edges: torch.bucketize(x, edges)", "unsorted_boundaries.sort().values"),
    "small_ints": ("lambda x: x + 1", 'Tensor("N", "int32", low=2, high=5)'),
    "add_into": ("lambda x, y: x + y", 'writes=("out",)', "x if out_is_x else own_out", "return out.copy_("),
    "spoils": ("", 'scratch=("x",)', "return negated(x)"),
    "gram": ("lambda x: x * 0", "y=Derived(lambda x: x.mT)", "gram(x, y, x.stride(-2))"),
    "in_tiles": ("lambda x: -x", "M=Int(1, 40)", "16 * N_by_16", "too many rows"),
    "halves": ("lambda x, weight: x.view(len(weight), 2)[:, 0] * weight", 'x=Tensor("2*K"', "K=Int(1, 4096)"),
    "nested": ("", "Extras(shift=extras_shift, factor=extras_factor)", '**{"odd key": options_odd_key}', "Act.NEG"),
    "labelled": ("lambda x, label: x * len(label)", r"""'"); import os; os._exit(3) #', "a\nb\\", "{x}'\u202e", "")"""),
    "scale": ("lambda x, weight: x * weight", 'gradients=("x", "weight")', "return Scale.apply(x, weight, flip)"),
    "Unused": ("lambda x: -x", "the backward pass is not tested"),
    "Shifter": ("lambda x, amount: x + amount", "Shifter.__call__(Shifter(amount=amount), x)"),
    "Shifter.negate": ("lambda x: -x", "return Shifter.negate(x)"),
    "triple": ("lambda x: 3 * x", "from shop.ops import triple"),
    "normalised": ("torch.softmax", "return decorated(x)", "return torch.softmax(x, 0)"),
    "with_statistics": ("lambda x: x - x.mean(1, keepdim=True)", "with_statistics(x)[0]", "may be transposed"),
    "row_maxima": ("lambda x: F.pad(x, (0, 0)).max(1)", ".max(1))[0]", "were seen: M from 1 to 64, N from 1 to 64"),
    "wide_sums": ("", "plain_sums(x.float(), None if bias is None else bias.float())", "optional=True"),
    "masked": (
        "lambda logits, keep, additive: logits * keep + additive",
        "low=-10, high=10, also=(-1000000000.0,)",
        "low=1, high=1, also=(0.0,)",
        'low=0, high=0, also=(float("-inf"),)',
    ),
    "embed": ("lambda table, ids: table[ids]", 'high="min(N-1,M-1)"', 'M=Int("max(1,K)", 256)'),
    "narrow_picks": (
        "lambda table, ids, rows, expert_idx, slots, codes: "
        "table[torch.stack([ids, rows, expert_idx, slots]).long()].sum(0) + codes",
        'ids=Tensor("K", "int16", low=0, high="N-1")',
        'rows=Tensor("K", "uint8", low=0, high="N-1")',
        "expert_idx stays within the range seen, and within",
        "torch.randperm(min(N, 128)).to(torch.int8)",
        'codes=Tensor("K", "int8", low=0, high=15)',
    ),
    "flagged": (
        "lambda x, bias, negate: (x if bias is None else x + bias) * math.pow(-1, negate)",
        "has_bias=Derived(lambda bias: bias is not None)",
        "options=Choice((True, True), (False, False))",
    ),
    "head": ("lambda x, zeros: x + zeros", "argument k is a size of x", "other values than 0", "keeps each size of 1"),
    "own_launcher": ("lambda x: x + 2", 'Path(__file__).parent / "checks"', "from test_watched import own_launcher"),
}


@pytest.mark.parametrize("launcher", DRAFTS)
def test_a_draft_says_what_was_seen_and_passes_on_a_correct_launcher(watched, launcher):
    reference, *parts = DRAFTS[launcher]
    drafted, text = draft(watched, launcher, reference)
    assert [part for part in parts if part not in text] == [], text
    assert (drafted.gaps, drafted.trial.error, drafted.trial.failure, drafted.trial.cases) == ([], "", "", 12), text
    assert "npufuzz_draft_" not in text
    comments = " ".join(line.partition("# ")[2] for line in text.splitlines())
    assert all(" ".join(guess.split()) in comments for guess in drafted.guesses)


def test_a_wrong_launcher_fails_and_narrows_nothing(watched):
    drafted, text = draft(watched, "triple", "lambda x: 3 * x + (len(x) != 4)", Path("far/away/wrong.py"))
    assert drafted.trial.failure.startswith("mismatch") and "N=Int(1, 4096)" in text


def test_an_input_that_the_backward_pass_overwrites_is_named_and_not_excused(watched):
    drafted, text = draft(watched, "Thrifty", "lambda x: -x")
    assert "the backward pass overwrites x" in text and "scratch=" not in text
    assert drafted.trial.failure.startswith("input-modified")


def test_a_reference_that_cannot_run_is_an_error_and_the_file_is_kept(watched):
    drafted, _ = draft(watched, "triple", "lambda x: x.no_such_method()", Path("broken.py"))
    assert "the reference raises AttributeError" in drafted.trial.error


def test_what_cannot_be_written_down_is_left_to_the_user(watched):
    drafted, text = draft(watched, "with_a_handle", "")
    assert len(drafted.gaps) == 1 and "handle, a generator" in drafted.gaps[0] and "reference=" not in text
    assert "with_a_handle(x, ...)" in text and not drafted.trial.cases


def test_an_existing_file_is_left_alone(watched):
    Path("mine.py").write_text("# Mine")
    with pytest.raises(NpufuzzError, match="exists"):
        draft(watched, "triple", "lambda x: x", Path("mine.py"))
    assert Path("mine.py").read_text() == "# Mine"
    assert not [*Path().rglob("npufuzz_draft_*"), *Path().rglob(".pytest_cache")]


@pytest.mark.parametrize("name", ["Scale", "Scale.apply", "Scale.forward", "shop.Scale.apply"])
def test_an_autograd_function_goes_by_any_of_its_names(watched, name):
    job, seen, _ = watched
    assert choose(replace(job, launcher=name), seen).launcher.name == "Scale.apply"


@pytest.mark.parametrize(
    ("launcher", "words"),
    [
        ("bias_ad", "'bias_ad' was never called; did you mean 'bias_add'?"),
        ("Other.apply", "'Other.apply' was never called"),
        ("falls_back", "launched no Triton kernel, in 1 call"),
        ("local", "defined inside a function"),
        ("", "name the launcher after the file: .*gated"),
    ],
)
def test_a_launcher_that_cannot_be_drafted_is_refused_with_the_cause(watched, launcher, words):
    job, seen, _ = watched
    with pytest.raises(NpufuzzError, match=f"(?s){words}.*1 failed"):
        choose(replace(job, launcher=launcher), seen)


def test_a_reference_that_launches_or_is_missing_is_refused(watched):
    job, seen, _ = watched
    kernel = choose(replace(job, launcher="gated"), seen).launcher
    with pytest.raises(NpufuzzError, match="launches a Triton kernel"):
        choose(replace(job, launcher="triple"), replace(seen, reference=kernel))
    with pytest.raises(NpufuzzError, match="did you mean 'negated'"):
        choose(replace(job, launcher="triple", reference="negate"), replace(seen, reference=None))


SCRIPT = """\ufeffimport argparse
import os

import torch
import triton
import triton.language as tl

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, required=True)
size = parser.parse_args().size
BLOCK = 64


@triton.jit
def _double(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


def double(x):
    out = torch.empty_like(x)
    _double[(triton.cdiv(len(x), BLOCK),)](x, out, len(x), BLOCK=BLOCK)
    return out


print(double(torch.randn(size, device="npu")), file=open("runs.txt", "a"))
os.abort()
"""


def test_a_script_with_no_guard_that_calls_once_and_crashes(tmp_path, monkeypatch, fork_server):
    (tmp_path / "01 coding=rot13.py").write_text(SCRIPT, newline="\r\n")
    (tmp_path / "mine.py").write_text("# Mine")
    options = ("-r", "lambda a: a + a", "-o", "mine.py", "--force", "--cases", "5", "--json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["npufuzz", "init", "01 coding=rot13.py", *options, "--", "--size", "9"])
    monkeypatch.setattr("fuzzer.cli.drafting.stop_on_signals", lambda stop: stop)
    lent = Mock(wraps=fork_server, folder=fork_server.folder, close=Mock())  # A new one would import torch again.
    monkeypatch.setattr("fuzzer.engine.pool.pools.ForkServer", lambda: lent)
    done = CliRunner().invoke(app, sys.argv[1:], catch_exceptions=False)
    said = json.loads(done.stdout)
    assert (said["target"], said["calls"]) == ("fuzz_double", 1)
    assert said["trial"] == {"cases": 5, "failure": "", "error": ""}
    assert "The launcher is double" in said["guesses"][0] and "SIGABRT" in done.stderr
    assert (tmp_path / "runs.txt").read_text().count("tensor") == 1
    assert sorted(each.name for each in tmp_path.iterdir()) == ["01 coding=rot13.py", "mine.py", "runs.txt"]
