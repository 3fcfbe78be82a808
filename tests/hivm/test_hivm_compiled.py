"""Kernels through the real compiler: right after every pass, and reported once a sync or a buffer is spoilt."""

import re

import numpy as np
import pytest
from modules import BIASED_KERNEL, MIXED_KERNEL, PIPELINED_KERNEL, VECTOR_KERNEL, after_each_pass, last_stage, launch

from fuzzer.faults import Kind

A, B = np.random.default_rng(0).integers(-4, 5, (2, 3, 16, 16)).astype(np.float32)
KERNELS = {"vector": (VECTOR_KERNEL, np.abs((A * B).sum(0))), "mixed": (MIXED_KERNEL, np.abs((A @ B).sum(0)))}


def run(module):
    out = np.zeros((2, 16, 16), np.float32)
    return out, launch(module, grid=2, a=A, b=B, out=out, n=len(A))


def found(module):
    return {(fault.kind, fault.signature) for fault in run(module)[1].faults}


def without(module, *words):
    """The module less the lines that have all the words."""
    kept = [line for line in module.splitlines() if not all(word in line for word in words)]
    assert len(kept) < len(module.splitlines())
    return "\n".join(kept)


@pytest.mark.parametrize("cann", ["8.5", "9.1"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_right_after_every_pass(name, cann):
    linalg, expected = KERNELS[name]
    dumps = after_each_pass(linalg, cann)
    assert len(dumps) > 15
    for pass_name, module in [*dumps, ("last", last_stage(linalg, cann))]:
        out, report = run(module)
        assert (out == expected).all() and not report.faults and not report.advice, pass_name


def test_a_pipelined_loop_is_right_after_every_pass():
    dumps = after_each_pass(PIPELINED_KERNEL, "9.1")
    assert "cv-pipelining" in dict(dumps)
    for pass_name, module in dumps:
        out, report = run(module)
        assert (out == np.abs(A @ B).sum(0)).all() and not report.faults, pass_name


def test_a_bias_may_be_narrower_than_the_tile_of_the_product():
    a = np.random.default_rng(0).integers(-4, 5, (20, 20)).astype(np.float32)
    out = np.zeros_like(a)
    assert not launch(last_stage(BIASED_KERNEL, "9.1"), a=a, row=a[3].copy(), out=out).faults
    assert (out == a @ a + a[3]).all()


@pytest.mark.parametrize(("source", "target"), [("MTE2", "V"), ("V", "MTE3"), ("V", "MTE2")])
def test_a_missing_flag_is_a_race(source, target):
    module = without(last_stage(VECTOR_KERNEL, "9.1"), f"set_pipe = #hivm.pipe<PIPE_{source}>", f"<PIPE_{target}>")
    assert (Kind.RACE, f"products: no flag from {source} to {target}") in found(module)


def test_a_missing_barrier_is_a_race():
    module = without(last_stage(VECTOR_KERNEL, "9.1"), "pipe_barrier", "PIPE_V")
    assert found(module) == {(Kind.RACE, "products: no barrier on V")}


def test_a_flag_that_nothing_sets_is_a_hang():
    module = without(last_stage(VECTOR_KERNEL, "9.1"), "set_flag", "wait_pipe = #hivm.pipe<PIPE_MTE3>")
    (fault,) = run(module)[1].faults
    assert (fault.kind, fault.signature) == (Kind.HANG, "products: endless wait for a flag from V to MTE3")
    assert fault.site.line


def test_cores_that_do_not_wait_for_each_other_race():
    module = without(last_stage(MIXED_KERNEL, "9.1"), "sync_block_wait")
    assert (Kind.RACE, "dots: no flag from FIX to MTE2 of another core") in found(module)


def test_a_core_that_no_other_signals_hangs():
    module = without(last_stage(MIXED_KERNEL, "9.1"), "sync_block_set")
    assert found(module) == {(Kind.HANG, "dots: endless wait for another core")}


def test_buffers_at_one_address_overlap():
    module = last_stage(VECTOR_KERNEL, "9.1")
    first = re.search(r'pointer_cast"\((%\d+)\)', module)[0]
    module = re.sub(r'pointer_cast"\((%\d+)\)', first, module)
    assert (Kind.RACE, "products: buffers overlap in UB") in found(module)
