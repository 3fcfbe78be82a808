"""Kernels that are written for a newer release than the front end at hand, and faults of the vendor's Python layer."""

import subprocess
import sys

import pytest
from commands import fuzz, npufuzz, write

KERNELS = """
import triton
import triton.language as tl
from triton.language.extra.cann import extension

ROW = dict(x=Tensor("8", "int32", low=-9, high=9))

def launched(kernel, x, *others, **options):
    out = torch.empty_like(x)
    kernel[(1,)](x, out, *others, **options)
    return out

@triton.jit
def _affine(x, out, factors):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at) * factors[0] + factors[1])

@target(reference=lambda x: x * 2 + 3, inputs=ROW)
def with_a_tuple(x):
    return launched(_affine, x, (2, 3))

@target(reference=lambda x: x * 2 + 3, inputs=ROW)
def wrong_with_a_tuple(x):
    return launched(_affine, x, (2, 4))

@triton.jit
def _slip(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 8)), 0, no_such=1))

@target(reference=lambda x: x, inputs=ROW)
def slip(x):
    return launched(_slip, x)

@triton.jit
def _square(x, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = extension.extract_slice(tl.load(x + at), (0, 0), (16, 16), (1, 1))
    tl.store(out + at, tl.dot(tile, tile, allow_tf32=True))

WHOLE = dict(k=Tensor("16 16", "int8", low=-3, high=3), x=Derived(lambda k: k.float()))

@target(reference=lambda x: x @ x, inputs=WHOLE)
def current_options(x):
    return launched(_square, x, has_auto_blockify_blacklist_op=False)

@triton.jit
def _look_up(x, out, n):
    tl.store(out, tl.load(x + n.to(tl.uint8)))

@target(reference=lambda x, n: x[n], inputs=dict(n=Int(128, 255), x=Tensor("256", "int32", low=0, high=9)))
def unsigned_offset(x, n):
    out = x.new_empty(())
    _look_up[(1,)](x, out, n)
    return out

@triton.jit
def _copy(x, out):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)))

@target(reference=lambda x: x, inputs=dict(N=Int(0, 3), x=Tensor("N")))
def empty_grid(x):
    out = torch.empty_like(x)
    _copy[(len(x),)](x, out)
    return out

@triton.jit
def _described(x, out):
    source, result = tl.make_tensor_descriptor(x, [8], [1], [8]), tl.make_tensor_descriptor(out, [8], [1], [8])
    result.store([0], source.load([0]) + 1)

@target(reference=lambda x: x + 1, inputs=ROW)
def with_descriptors(x):
    return launched(_described, x)

@triton.jit
def _by_version(x, out, LANES: tl.constexpr):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(x + at, mask=at < LANES), mask=at < 8)

@target(reference=lambda x: x, inputs=ROW)
def wrong_on_old_triton(x):
    return launched(_by_version, x, 9 if triton.__version__ < "3.3" else 8)

@triton.jit
def _set_first(x, out):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.extra.cann.libdevice.set_element(tl.load(x + at), tl.arange(0, 1), tl.load(x + 1)))

@target(reference=lambda x: x, inputs=ROW)
def wrong_in_the_vendors_language_only(x):
    return launched(_set_first, x)
"""
AS_3_2_2 = """
import os
from fuzzer.backends import front_ends, toolchain

if toolchain.front_end().is_ascend:
    from triton.backends.ascend import compiler

    toolchain.front_end = lambda: front_ends.find(front_ends.ASCEND, "3.2.2")
    compiler.ttir_to_linalg = lambda *arguments, **options: os.abort()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("newer") / "ops.py", KERNELS).parent


@pytest.fixture(scope="module")
def run(folder):
    return fuzz(folder / "ops.py", folder / "corpus.db", cases=24)


def test_what_the_front_end_lacks_is_no_finding_and_the_run_says_how_it_was_checked(run):
    target = run.target("with_a_tuple")
    assert not run.findings("with_a_tuple") and (target["cases"], target["error"]) == (24, None)
    assert target["advice"][0].startswith("checked at the triton-ir stage only")


def test_a_bug_in_such_a_kernel_is_found_replayed_exported_and_known_again(run, folder):
    finding, corpus = run.only("wrong_with_a_tuple"), folder / "corpus.db"
    assert [finding[key] for key in ("kind", "blame", "stage")] == ["mismatch", "kernel", "triton-ir"]
    assert npufuzz("replay", finding["id"], "--corpus", corpus, "--json").only("wrong_with_a_tuple")["reproduced"]
    assert (
        "--npu-upstream" in npufuzz("export", finding["id"], "--corpus", corpus, "--output", folder / "test_bug.py").out
    )
    done = subprocess.run([sys.executable, "test_bug.py"], cwd=folder, capture_output=True, text=True)
    assert (
        done.returncode == 1
        and "expected" in done.stdout
        and "The compiler is not checked" in done.stdout + done.stderr
    )
    npufuzz("triage", finding["id"], "confirmed", "--corpus", corpus)
    assert fuzz(f"{folder}/ops.py::wrong_with_a_tuple", corpus, cases=24).code == 0


def test_what_no_release_accepts_is_still_the_kernels_error(run):
    assert (run.only("slip")["kind"], run.only("slip")["blame"]) == ("compile-error", "kernel")


def test_todays_options_names_and_tf32_reach_the_last_stage(run):
    assert not run.findings("current_options") and run.target("current_options")["last_stage"]["reached"]


def test_a_kernel_that_is_right_in_upstreams_ir_is_not_blamed(run):
    assert {(each["blame"], each["stage"]) for each in run.findings("unsigned_offset")} == {("compiler", "triton-ir")}


def test_a_case_that_the_language_had_not_foreseen_is_checked_in_upstreams_ir(run):
    assert not run.findings("with_descriptors") and run.target("with_descriptors")["cases"] == 24


def test_a_pass_in_upstreams_ir_clears_only_the_same_launch(run):
    finding = run.only("wrong_on_old_triton")
    assert finding["blame"] == "kernel" and "makes other launches" in finding["evidence"]


def test_the_evidence_says_when_upstream_could_not_run_the_case(run):
    finding = run.only("wrong_in_the_vendors_language_only")
    assert finding["blame"] == "kernel" and "upstream Triton could not check" in finding["evidence"]


def test_an_abort_of_passes_that_run_in_the_process_is_a_compile_error(tmp_path):
    file = write(tmp_path / "ops.py", KERNELS + AS_3_2_2)
    finding = fuzz(f"{file}::empty_grid", tmp_path / "corpus.db", "--shrink-time", 1, cases=1).findings("empty_grid")[0]
    assert (finding["kind"], finding["blame"]) == ("compile-error", "compiler")


def test_an_empty_grid_is_refused_as_by_cann(run):
    assert (run.only("empty_grid")["kind"], run.only("empty_grid")["elements"]) == ("limit", 0)
