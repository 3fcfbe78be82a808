"""Loops that show no progress: the finite ones end, and the endless ones are stopped. Each returns its signatures."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import torch
import triton
import triton.language as tl
from interpreter_worker import backends, execute

from fuzzer.backends.emulator.runtime import control

_FOR_EVER = 1e5


@contextmanager
def _impatiently(time_limit=_FOR_EVER):
    """Loops are judged every millisecond."""
    backend, periods = backends[0], mock.patch.multiple(control, PERIOD=1, SHORT_PERIOD=1)
    with periods, mock.patch.object(backend, "settings", replace(backend.settings, launcher_seconds=time_limit)):
        yield


@triton.jit
def _walk(out, following, end, HOW: tl.constexpr):
    node, count, lanes = 0, 0, tl.arange(0, 2)
    if HOW == "list":
        while node >= 0:
            count += 1
            tl.store(out, count)
            node = tl.load(following + node)
    elif HOW == "tensor":
        nodes = lanes * 0
        while tl.max(nodes) >= 0:
            count += 1
            nodes = tl.load(following + nodes)
    elif HOW == "memory":
        while tl.load(out + 1) >= 0:
            count += 1
            tl.store(out + 1, tl.load(following + tl.load(out + 1)))
    elif HOW == "wraps":
        going = end > 0
        while going:
            count += 1
            node = (node + 1) % end
            going = node != 0
    else:  # Only a store, which the count decides, ends it.
        while tl.load(out + 1) == 0:
            count += 1
            tl.store(out + 1, count // end)
    tl.store(out, count)


def _walked(how, length, last):
    order = torch.cat([torch.zeros(1).long(), 1 + torch.randperm(length - 1, generator=torch.manual_seed(0))])
    following = torch.full((length,), last, dtype=torch.int32)
    following[order[:-1]] = order[1:].int()
    return execute(
        lambda: _walk[(1,)](torch.zeros(2, dtype=torch.int32, device="npu"), following.to("npu"), length, how)
    )


def finite_ones_end():
    length = 1_000_000
    for how in ("list", "tensor", "memory", "wraps", "flag"):
        with _impatiently():
            execution = _walked(how, length, -1)
        assert execution.completed and not execution.faults, (how, execution.faults)


def cycles_are_found_without_waiting_for_the_time_limit():
    with _impatiently():
        return [_hang(_walked(how, 7, 3)) for how in ("list", "tensor")]


@triton.jit
def _wander(out, state):
    while state != 0:
        state = (state * 6364136223846793005 + 2) | 1
    tl.store(out, state)


def one_that_shows_nothing_is_stopped_by_the_time_limit_and_sooner_the_next_time():
    with _impatiently(time_limit=1.2):
        executions = [execute(lambda: _wander[(1,)](torch.zeros(1, device="npu"), 2**40 + 1)) for _ in range(2)]
    first, second = (int(each.faults[0].summary.split()[-2].replace(",", "")) for each in executions)
    assert first > 2 * second
    return list(map(_hang, executions))


def _hang(execution):
    [fault] = execution.faults
    assert fault.kind == "hang" and fault.site.text.startswith("while"), fault
    return fault.signature
