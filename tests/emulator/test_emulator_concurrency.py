"""Races and endless loops are reported; sound sharing and long loops are not."""

import time

import pytest
import torch
from emulation import clean, launched, only_fault, run, tl, triton

from fuzzer.errors import Unsupported


@triton.jit
def act(cell, sink, what: tl.constexpr):
    if what == "read":
        tl.store(sink + tl.program_id(0), tl.load(cell))
    elif what == "write":
        tl.store(cell, tl.program_id(0) + 1)
    elif what == "same":
        tl.store(cell, 9)
    elif what == "atomic":
        tl.atomic_add(cell, 1)


@triton.jit
def pair(cell, sink, FIRST: tl.constexpr, SECOND: tl.constexpr, BOTH: tl.constexpr):
    if tl.program_id(0) == 0:
        act(cell, sink, FIRST)
    else:
        act(cell, sink, SECOND)
    act(cell, sink, BOTH)


@pytest.mark.parametrize(
    ("first", "second", "both", "races"),
    [
        ("read", "read", "", False),
        ("same", "same", "", False),
        ("same", "same", "read", False),
        ("atomic", "atomic", "", False),
        ("write", "", "", False),
        ("write", "write", "", True),
        ("write", "read", "", True),
        ("read", "write", "", True),
        ("write", "atomic", "", True),
        ("atomic", "read", "", True),
        ("write", "", "atomic", True),
        ("atomic", "atomic", "read", True),
    ],
)
def test_two_programs_on_one_element(first, second, both, races):
    cell, sink = torch.zeros(1, dtype=torch.int32), torch.zeros(2, dtype=torch.int32)
    execution = run(lambda: pair[(2,)](cell, sink, first, second, both))
    assert [(fault.kind, fault.details["argument"]) for fault in execution.faults] == [("race", "cell")] * races


@triton.jit
def shift(out, x, distance, stride):
    i = tl.program_id(0) * stride + tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i + distance) + 1)


def test_views_of_one_tensor_share_their_history_within_a_launch_only():
    x = torch.zeros(16)
    clean(lambda: [shift[(3,)](x, x, 0, 4), shift[(2,)](x[2:], x[2:], 0, 4)])
    fault = only_fault(run(lambda: shift[(3,)](x, x[2:], 0, 4)), "race")
    assert (fault.details["index"], fault.details["program"]) == (4, [1, 0, 0])
    assert "program (0, 0, 0) touches" in fault.summary


def test_races_are_found_in_sparse_storage():
    x = torch.empty_strided((2, 8), (2**32, 1)).copy_(torch.arange(8))
    clean(lambda x: shift[(2,)](x, x, 0, 2**32), x=x, writable=["x"])
    execution = run(lambda x: shift[(2,)](x[1], x[1], 0, 2), x=x, writable=["x"])
    assert {(fault.kind, fault.details["index"]) for fault in execution.faults} == {("race", 2)}


@triton.jit
def parity(out, x):
    i = tl.arange(0, 8)
    own = tl.sum(tl.load(x + i, mask=i % 2 == tl.program_id(0), other=0.0))
    tl.store(out + tl.program_id(0), own)


def test_lanes_that_an_irregular_mask_discards_do_not_race():
    x = torch.ones(8)
    clean(lambda: parity[(2,)](x, x))
    assert {fault.kind for fault in run(lambda: parity[(2,)](x[1:], x)).faults} == {"race"}


@triton.jit
def locked(total, lock, RELEASE: tl.constexpr, LATE: tl.constexpr):
    i = tl.arange(0, 4)
    while tl.atomic_xchg(lock, 1) == 1:
        pass
    if not LATE:
        tl.store(total + i, tl.load(total + i) + 1)
    if RELEASE:
        tl.atomic_xchg(lock, 0)
    if LATE:
        tl.store(total + i, tl.load(total + i) + 1)


def with_lock(release, late):
    return run(lambda: launched(locked, (5,), torch.zeros(4), torch.zeros(1, dtype=torch.int32), release, late))


def test_a_lock_orders_what_it_encloses():
    execution = with_lock(release=True, late=False)
    assert not execution.faults and execution.result.tolist() == [5] * 4, execution.faults
    only_fault(with_lock(release=True, late=True), "race")


def test_a_lock_that_is_never_released_hangs():
    fault = only_fault(with_lock(release=False, late=False), "hang")
    assert "while" in fault.site.text and fault.details["program"] == [1, 0, 0]


@triton.jit
def swap(out, cell):
    tl.store(out, tl.atomic_cas(cell, 0, 5))


def test_the_front_ends_atomic_cas_returns_the_new_value():
    """It copies the result after the update, not before. That is a miscompile, and must show."""
    out, cell = torch.zeros(2, 1, dtype=torch.int32)
    assert clean(lambda: launched(swap, (1,), out, cell)).item() == 5


@triton.jit
def last_one_sums(out, parts, counter):
    tl.store(parts + tl.program_id(0), 2.0)
    if tl.atomic_add(counter, 1) == 3:
        tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))


def test_a_counter_of_finished_programs_orders_them():
    counter = torch.zeros(1, dtype=torch.int32)
    assert clean(lambda: launched(last_one_sums, (4,), torch.zeros(1), torch.zeros(4), counter)).item() == 8


@triton.jit
def ticket_then_tally(total, tickets, tally):
    ticket = tl.atomic_add(tickets, 1)
    tl.store(total, tl.load(total) + ticket + 1)
    tl.atomic_add(tally, 1)


def test_an_atomic_orders_only_what_came_before_the_write_that_it_saw():
    cells = [torch.zeros(1, dtype=torch.int32) for _ in range(3)]
    assert only_fault(run(lambda: ticket_then_tally[(3,)](*cells)), "race").details["argument"] == "total"


@triton.jit
def barrier(counter):
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < tl.num_programs(0):
        pass


def test_waiting_for_a_later_program_is_unsupported_and_no_hang():
    with pytest.raises(Unsupported, match="waits for a later one"):
        run(lambda: barrier[(3,)](torch.zeros(1, dtype=torch.int32)))


@triton.jit
def count_to(out, end, step):
    i = end * 0
    total = tl.zeros((64,), tl.float32)
    while i != end:
        for _ in range(step):
            total += 1
        i += step
    tl.store(out + tl.arange(0, 64), total)


def test_an_endless_loop_is_stopped_at_its_own_line():
    assert clean(lambda: launched(count_to, (1,), torch.zeros(64), 4_000_000, 2))[0] == 4_000_000
    execution = run(lambda: count_to[(1,)](torch.zeros(64), 7, 2))
    assert only_fault(execution, "hang").site.text == "while i != end:"
    assert not execution.completed


@triton.jit
def counted(out, end, FORM: tl.constexpr):
    total = 0.0
    i = end * 0
    if FORM == "for":
        for _ in range(end):
            total = tl.sqrt(total + 2)
    elif FORM == "joined":
        while (total < 3) & (i != end):
            total = tl.sqrt(total + 2)
            i += 1
    elif FORM == "flag":
        going = end > 0
        while going:
            total = tl.sqrt(total + 2)
            i += 1
            going = i.to(tl.float32) < end
    else:  # A few long trips, with nothing that counts them.
        bits = end * 0 + 1
        while (bits & 255) != 0:
            for _ in range(end // 8):
                total = tl.sqrt(total + 2)
            bits *= 2
    tl.store(out, total)


@pytest.mark.parametrize("form", ["for", "joined", "flag", "few"])
def test_a_finite_loop_gets_the_time_it_needs(form):
    def seconds(trips):
        start = time.thread_time()
        assert clean(lambda: launched(counted, (1,), torch.zeros(1), trips, form)).item() == pytest.approx(2)
        return time.thread_time() - start

    seconds(800)
    seconds(min(int(1e7 * 2 / seconds(10_000_000)), 2**31 - 1))  # Longer than a loop without progress may last.


def test_an_absurdly_long_loop_is_a_hang():
    only_fault(run(lambda: counted[(1,)](torch.zeros(1), 2**60, "for")), "hang")


@triton.jit
def bisect(out, high, IN_MEMORY: tl.constexpr):
    low = high * 0
    visits = tl.zeros((8,), tl.float32)
    while low < high:
        low = (low + high + (tl.load(out).to(tl.int32) if IN_MEMORY else 0)) // 2
        visits += 1
    tl.store(out + tl.arange(0, 8), visits)


def test_a_loop_whose_counter_stalls_is_stopped_at_once_whatever_else_it_changes():
    fault = only_fault(run(lambda: bisect[(1,)](torch.zeros(8), 1000, False)), "hang")
    assert fault.site.text == "while low < high:" and "changes nothing" in fault.summary


def test_so_is_one_that_stalls_on_what_it_reads():
    fault = only_fault(run(lambda: bisect[(1,)](torch.zeros(8), 1000, True)), "hang")
    assert fault.site.text == "while low < high:" and "changes nothing" in fault.summary


@triton.jit
def counts_its_waiting(flag, out):
    spins = 0
    if tl.program_id(0) == 0:
        while tl.atomic_add(flag, 0) == 0:
            spins += 1
        tl.store(out, spins)
    else:
        tl.atomic_xchg(flag, 1)


def test_a_wait_that_counts_its_trips_is_no_hang_either():
    with pytest.raises(Unsupported, match="waits for a later one"):
        run(lambda: counts_its_waiting[(2,)](*torch.zeros(2, 1, dtype=torch.int32)))
