"""Accesses outside a tensor or outside scratch are reported and harmless; all others pass."""

import itertools
import random

import pytest
import torch
from emulation import clean, launched, only_fault, run, tl, triton


@triton.jit
def copy(out, x, start, step, n):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + start + i * step, mask=i < n, other=0), mask=i < n)


@triton.jit
def fill(out, start, n):
    i = tl.arange(0, 8)
    tl.store(out + start + i, 7, mask=i < n)


def test_a_bad_read_names_its_place_and_gives_poison():
    x = torch.arange(5, dtype=torch.int8)
    execution = run(lambda x: launched(copy, (1,), torch.zeros(8, dtype=x.dtype), x, 2, 1, 5), x=x, poison=0x7B)
    fault = only_fault(execution, "out-of-bounds")
    assert fault.details == {"access": "read", "argument": "x", "index": 5, "program": [0, 0, 0]}
    assert fault.site.function == "copy" and "tl.load" in fault.site.text
    assert execution.result.tolist() == [2, 3, 4, 0x7B, 0x7B, 0, 0, 0]


def test_a_write_into_the_gaps_of_a_view_is_dropped():
    whole = torch.zeros(2, 4)
    execution = run(lambda: fill[(1,)](whole[:, :2], 0, 6))
    assert only_fault(execution, "out-of-bounds").details["index"] == 2
    assert whole.tolist() == [[7, 7, 0, 0], [7, 7, 0, 0]]


def test_a_write_may_reach_another_passed_view_but_not_one_between():
    q, k, v = torch.zeros(15).split(5)
    assert only_fault(run(lambda: copy[(1,)](q, v, 0, 0, 6)), "out-of-bounds").details["index"] == 5
    clean(lambda: copy[(1,)](q, k, 0, 0, 8))


@pytest.mark.skipif(not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this torch cannot move a storage")
def test_a_tensor_whose_storage_was_freed_has_no_elements():
    freed = torch.zeros(4, device="npu")
    freed.untyped_storage().resize_(0)
    only_fault(run(lambda: fill[(1,)](freed, 0, 4)), "out-of-bounds")
    only_fault(run(lambda: copy[(1,)](torch.zeros(8), freed, 0, 0, 4)), "out-of-bounds")


@pytest.mark.parametrize("start", [-(2**60), -(2**31), 2**31, 2**40, 2**61 + 2**40])
def test_wild_addresses_harm_nothing(start):
    only_fault(run(lambda: fill[(1,)](torch.zeros(4), start, 8)), "out-of-bounds")
    only_fault(run(lambda: copy[(1,)](torch.zeros(8), torch.zeros(4), 0, start, 2)), "out-of-bounds")


def test_an_empty_tensor_has_no_elements():
    only_fault(run(lambda: fill[(1,)](torch.zeros(0), 0, 2)), "out-of-bounds")
    clean(lambda: fill[(1,)](torch.zeros(0), 0, 0))
    only_fault(run(lambda: fill[(0,)](torch.zeros(0), 0, 2)), "limit")


def test_exactly_the_elements_of_any_layout_may_be_read():
    rng = random.Random(0)
    for _ in range(300):
        shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
        strides, span = [0] * len(shape), 1
        for axis in rng.sample(range(len(shape)), len(shape)):
            strides[axis] = rng.choice([0, span, span, span + 1, 2 * span + 1])
            span += strides[axis] * (shape[axis] - 1)
        x = torch.arange(span, dtype=torch.int32).as_strided(shape, strides)
        start, step = rng.randint(-2, span), rng.randint(-2, 4)
        execution = run(lambda x, *, a=start, b=step: launched(copy, (1,), x.new_zeros(8), x, a, b, 8), x=x)
        valid = set(x.flatten().tolist())
        expected = [place if place in valid else -1 for place in itertools.islice(itertools.count(start, step), 8)]
        assert execution.result.tolist() == expected, (shape, strides, start, step)
        assert bool(execution.faults) == (-1 in expected)


def test_strides_past_32_bits_are_followed():
    x = torch.empty_strided((3,), (2**31 + 1,), dtype=torch.int8).copy_(torch.tensor([4, 5, 6]))
    assert clean(lambda x: launched(copy, (1,), x.new_zeros(3), x, 0, x.stride(0), 3), x=x).tolist() == [4, 5, 6]


@triton.jit
def _before(x):
    return tl.load(x + tl.program_id(0) - 1)


@triton.jit
def two_faults(out, x):
    tl.store(out + tl.program_id(1), _before(x))


def test_each_site_is_reported_once_with_its_own_function():
    execution = run(lambda: two_faults[1, 9](torch.zeros(3), torch.zeros(3)))
    found = [(fault.site.function, fault.details["index"], fault.details["program"]) for fault in execution.faults]
    assert found == [("_before", -1, [0, 0, 0]), ("two_faults", 3, [0, 3, 0])]


@triton.jit
def slice_of_block(out, x, start):
    block = tl.load(x + tl.arange(0, 8))
    tl.store(out + tl.arange(0, 4), tl.extract_slice(block, (start,), (4,), (1,)))
    tl.store(out + 4, tl.get_element(block, (start,)))


def test_scratch_is_checked_too():
    x = torch.arange(8.0)
    assert clean(lambda: launched(slice_of_block, (1,), torch.zeros(5), x, 4)).tolist() == [4, 5, 6, 7, 4]
    for start, faults in ((5, 1), (-9, 2), (2**30, 2)):
        execution = run(lambda at=start: slice_of_block[(1,)](torch.zeros(5), x, at))
        assert [fault.details["argument"] for fault in execution.faults] == ["scratch"] * faults


@triton.jit
def through_table(table, n):
    target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    i = tl.arange(0, 8)
    tl.store(target + i, 1.0, mask=i < n)


def test_pointers_made_from_integers_are_checked():
    tensors = [torch.zeros(4, device="npu") for _ in range(2)]
    table = torch.tensor([tensor.data_ptr() for tensor in tensors])
    clean(lambda: through_table[(2,)](table, 4))
    assert torch.cat(tensors).tolist() == [1] * 8
    only_fault(run(lambda: through_table[(2,)](table, 5)), "out-of-bounds")
    only_fault(run(lambda: through_table[(1,)](table * 0, 4)), "out-of-bounds")


def test_a_store_that_changes_a_read_only_input_is_a_lead():
    x = torch.tensor([7.0, 7.0, 1.0])
    assert not run(lambda x: fill[(1,)](x, 0, 2), x=x).leads
    assert not run(lambda x: fill[(1,)](x, 0, 3), x=x, writable=["x"]).leads
    (lead,) = run(lambda x: fill[(1,)](x, 0, 3), x=x).leads
    assert (lead.kind, lead.details["input"], lead.details["index"]) == ("input-modified", "x", 2)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.int64])
def test_a_load_of_unwritten_memory_is_a_lead(dtype):
    def launcher(written):
        buffer = torch.empty(8, dtype=dtype)
        buffer[:written] = 1
        copy[(1,)](torch.zeros(8, dtype=dtype), buffer, 0, 1, 8)

    assert not run(launcher, written=8).leads
    (lead,) = run(launcher, written=6).leads
    assert (lead.kind, lead.details["index"]) == ("uninitialized", 6)


@triton.jit
def unpadded(out, x, n):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i, mask=i < n, care_padding=False))


def test_unwritten_scratch_holds_the_poison():
    x = torch.ones(2, dtype=torch.int8)
    for poison in (0x7B, 0):
        assert clean(lambda: launched(unpadded, (1,), x.new_zeros(4), x, 2), poison=poison).tolist() == [
            1,
            1,
            poison,
            poison,
        ]


@triton.jit
def column_major(out, x):
    source = tl.make_block_ptr(x, (4, 8), (1, 4), (0, 0), (4, 8), (0, 1))
    target = tl.make_block_ptr(out, (4, 8), (1, 4), (0, 0), (4, 8), (0, 1))
    tile = tl.load(source)
    tl.store(target, tile)


def test_a_block_pointer_is_reported_where_it_is_used():
    faults = run(lambda: column_major[(1,)](torch.zeros(9), torch.zeros(9))).faults
    assert [fault.site.text for fault in faults] == ["tile = tl.load(source)", "tl.store(target, tile)"]


@triton.jit
def bytewise(out, x, skip):
    i = tl.program_id(0) * 2 + tl.arange(0, 2)
    tl.store(out.to(tl.pointer_type(tl.int8)) + i, tl.load((x + skip).to(tl.pointer_type(tl.int8)) + i))


def test_a_pointer_cast_to_a_narrower_type_is_checked_by_the_byte():
    x = torch.tensor([1.5, 2.7])
    assert clean(lambda: launched(bytewise, (2,), torch.zeros(1), x, 0)).item() == x[0]
    assert only_fault(run(lambda: bytewise[(3,)](torch.zeros(1), x, 0)), "out-of-bounds").details["index"] == 4


def test_the_front_end_counts_an_offset_before_a_pointer_cast_in_the_new_type():
    """The kernel skips two floats and the compiled code two bytes. That is a miscompile, and must show."""
    x = torch.arange(12, dtype=torch.int8)
    out = clean(lambda: launched(bytewise, (2,), torch.zeros(1), x.view(torch.float32), 2))
    assert out.view(torch.int8).tolist() == [2, 3, 4, 5]


@triton.jit
def masked_loads(out, x, n, FORM: tl.constexpr):
    i = tl.arange(0, 4)
    if FORM == "scalar":
        tl.store(out, tl.load(x + 3, mask=n > 3, other=0.0))
    elif FORM == "irregular":
        tl.store(out + i, tl.load(x + i, mask=i % 2 == 0, other=0.0))
    else:
        tl.store(out + i, tl.where(i < 3, tl.load(x + i, mask=i <= n, other=0.0), 1.0))


@pytest.mark.parametrize("form", ["scalar", "irregular", "the kernel's own"])
def test_an_overrun_says_so_where_the_front_end_dropped_the_mask(form):
    fault = only_fault(run(lambda: masked_loads[(1,)](torch.zeros(4), torch.zeros(3), 3, form)), "out-of-bounds")
    assert ("discarded lanes" in fault.summary) == (form != "the kernel's own")
