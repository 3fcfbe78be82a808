"""Kernels with and without faults. Each scenario returns its execution's faults, so that back ends can be compared."""

from unittest import mock

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from interpreter_worker import execute

from fuzzer.backends.emulator.runtime import control
from fuzzer.cases.case import TensorData
from fuzzer.errors import Unsupported


def _expect(execution, *expected):
    """Each expectation is a kind, then an argument, an index and a program's first coordinate if it has them."""
    faults = execution.faults + execution.leads
    for fault, (kind, *where) in zip(faults, expected, strict=False):
        seen = [fault.details.get("argument"), fault.details.get("index"), fault.details.get("program", [0])[0]]
        assert (fault.kind, seen[: len(where)]) == (kind, where), fault
    assert len(faults) == len(expected), faults
    return [(fault.kind, fault.signature, fault.site) for fault in faults]


@triton.jit
def _copy(out, x, stride, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i * stride, mask=i < n), mask=i < n)


def a_read_past_the_end_gives_poison():
    execution = execute(lambda out, x: _copy[(2,)](out, x, 1, 6, 4), ["out"], out=torch.zeros(6), x=torch.ones(5))
    assert np.isnan(execution.after["out"]).tolist() == [False] * 5 + [True]
    return _expect(execution, ("out-of-bounds", "x", 5, 1))


def a_write_past_a_view_is_dropped():
    whole = torch.zeros(8)
    execution = execute(lambda x: _copy[(2,)](whole[:5], x, 1, 8, 4), x=torch.ones(8))
    assert whole.tolist() == [1] * 5 + [0] * 3
    return _expect(execution, ("out-of-bounds", "out", 5, 1))


def the_gaps_of_an_input_are_out_of_bounds():
    execution = execute(lambda x: _copy[(1,)](torch.zeros(4), x, 1, 4, 4), x=torch.ones(8)[::2])
    return _expect(execution, ("out-of-bounds", "x", 1, 0))


def huge_and_zero_strides_work():
    for stride in (2**31, 0):
        out, x = torch.zeros(3, dtype=torch.int8), TensorData(np.full(3, 7, np.int8), (stride,))
        _expect(execute(lambda x, out=out: _copy[(1,)](out, x, x.stride(0), 3, 4), x=x))
        assert out.tolist() == [7, 7, 7]


@triton.jit
def _pick(out, x, stride):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0) * stride))


def an_offset_wraps_at_32_bits():
    x = TensorData(np.ones(3, np.int8), (2**30,))
    execution = execute(lambda x: _pick[(3,)](torch.zeros(3), x, x.stride(0)), x=x)
    return _expect(execution, ("out-of-bounds", "x", -(2**31), 2))


def unwritten_memory_and_changed_inputs_are_leads():
    execution = execute(lambda x: _copy[(1,)](x, torch.empty(4), 1, 4, 4), x=torch.ones(4))
    assert not execution.faults and execution.leads[1].details["input"] == "x"
    return _expect(execution, ("uninitialized", "x", 0, 0), ("input-modified", "out", 0, 0))


@triton.jit
def _share(out, lock, HOW: tl.constexpr):
    if HOW == "same":
        tl.store(out, 1)
    elif HOW == "own":
        tl.store(out, tl.program_id(0) + 1)
    elif HOW == "atomic":
        tl.atomic_add(out, 1)
    elif HOW == "peek":
        tl.atomic_add(out, 1)
        tl.store(lock + tl.program_id(0), tl.load(out))
    elif HOW == "neighbour":
        tl.store(lock + tl.program_id(0), tl.load(lock + 1 + tl.program_id(0)) + 1)
    else:
        while tl.atomic_xchg(lock, 1) == 1:
            pass
        if HOW == "unlocks early":
            tl.atomic_xchg(lock, 0)
        tl.store(out, tl.load(out) + 1)
        if HOW == "locked":
            tl.atomic_xchg(lock, 0)


def _sharing(how):
    out, lock = torch.zeros(1, dtype=torch.int32), torch.zeros(4, dtype=torch.int32)
    return execute(lambda: _share[(3,)](out, lock, how)), out.item()


def safe_sharing_is_no_race():
    for how, expected in (("same", 1), ("atomic", 3), ("locked", 3)):
        execution, value = _sharing(how)
        _expect(execution)
        assert value == expected, how


def unsafe_sharing_is_a_race():
    races = [("own", "out", 0), ("peek", "out", 0), ("neighbour", "lock", 1), ("unlocks early", "out", 0)]
    return [_expect(_sharing(how)[0], ("race", argument, index, 1)) for how, argument, index in races]


def a_lock_that_is_never_released_is_a_hang():
    return _expect(_sharing("keeps the lock")[0], ("hang",))


@triton.jit
def _halve(out, n, step):
    while n != 0:
        n -= step
    tl.store(out, n)


def _impatiently():
    return mock.patch.multiple(control, PERIOD=5, SHORT_PERIOD=5)


def a_loop_that_steps_over_its_end_is_a_hang():
    with _impatiently():
        execution = execute(lambda: _halve[(1,)](torch.zeros(1), 2**40 + 1, -2))
    assert not execution.completed
    return _expect(execution, ("hang",))


@triton.jit
def _is_below(count, n):
    return count < n


@triton.jit
def _count_up(out, n, HOW: tl.constexpr):
    count, share, going = 0, 0.0, n > 0
    while going:
        count, share = count + 1, share + 1.0
        going = share < n if HOW == "float" else _is_below(count, tl.cdiv(2 * n, 2)) & (count > 0)
    tl.store(out, count)


def a_long_loop_that_nears_its_end_is_no_hang():
    for how in ("float", "called"):
        out = torch.zeros(1, dtype=torch.int32)
        with _impatiently():
            _expect(execute(lambda out=out, how=how: _count_up[(1,)](out, 2**23, how)))
        assert out.item() == 2**23


@triton.jit
def _wait_for_last(flag):
    if tl.program_id(0) == 0:
        while tl.atomic_add(flag, 0) == 0:
            pass
    else:
        tl.atomic_xchg(flag, 1)


def waiting_for_a_later_program_is_unsupported():
    with pytest.raises(Unsupported):
        execute(lambda: _wait_for_last[(2,)](torch.zeros(1, dtype=torch.int32)))


@triton.jit
def _through_table(out, table, n):
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(source + i, mask=i < n))


def pointers_made_from_integers_are_checked():
    def launch(x, n):
        _through_table[(1,)](out, torch.tensor([x.data_ptr()]), n)

    out = torch.zeros(4)
    _expect(execute(launch, x=torch.ones(3), n=3))
    assert out.tolist() == [1, 1, 1, 0]
    return _expect(execute(launch, x=torch.ones(3), n=4), ("out-of-bounds", "address"))


@triton.jit
def _asserting(x):
    tl.device_assert(tl.load(x) > 0, "positive")


def a_failed_assertion_stops_the_launcher():
    _expect(execute(lambda x: _asserting[(1,)](x, debug=True), x=torch.ones(1)))
    execution = execute(lambda x: _asserting[(1,)](x, debug=True), x=torch.zeros(1))
    assert not execution.completed
    return _expect(execution, ("exception",))
