"""What triton-ascend adds to the language and to a launch."""

import pytest
import torch
import triton
import triton.language as tl
from interpreter_worker import execute, result_of
from triton.language.extra.ascend import libdevice
from triton.runtime.libentry import libentry

from fuzzer.errors import Unsupported


@triton.jit
def _library(out, x, NAME: tl.constexpr):
    i = tl.arange(0, 6)
    tl.store(out + i, getattr(libdevice, NAME)(tl.load(x + i)))


def library_functions_match_torch():
    x = torch.tensor([0.1, 0.25, 0.4, 0.6, 0.75, 0.9])
    names = "tan atan tanh log1p reciprocal relu round acos sinh expm1 isnan erfinv lgamma signbit"
    for name in names.split():
        got = result_of(_library, torch.zeros(6), x, NAME=name)
        torch.testing.assert_close(got, getattr(torch, name)(x).float(), rtol=1e-4, atol=1e-4, msg=name)


@triton.jit
def _rearrange(out, x, index, start):
    i = tl.arange(0, 6)
    values = tl.load(x + i)
    tl.store(out + i, tl.sort(values, descending=True))
    tl.store(out + 6 + i, tl.flip(values, 0))
    tl.store(out + 12 + i, tl.gather(values, tl.load(index + i), 0))
    tl.store(out + 18 + i, tl.insert_slice(values, -tl.extract_slice(values, (start,), (2,), (2,)), (0,), (2,), (1,)))
    tl.store(out + 24, tl.get_element(values, (start,)))


def tiles_are_sorted_flipped_gathered_and_sliced():
    x, index = torch.tensor([3.0, 1, 4, 1.5, 9, 2]), torch.tensor([5, 0, 0, 2, 1, 4])
    parts = [x.sort(descending=True).values, x.flip(0), x[index], -x[2:6:2], x[2:], x[2:3]]
    got = result_of(_rearrange, torch.zeros(25), x, index.int(), 2, multibuffer=False, debug=True)
    assert got.tolist() == torch.cat(parts).tolist()


@triton.jit
def _scaled_product(out, a, scales):
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tile, exponents = tl.load(a + rows * 32 + columns), tl.load(scales + rows)
    tl.store(out + rows * 32 + columns, tl.dot_scaled(tile, exponents, "bf16", tile, exponents, "bf16"))


def dot_scaled_scales_rows_on_the_left_and_columns_on_the_right():
    a, scales = torch.randint(-4, 5, (32, 32), generator=torch.manual_seed(0)), torch.arange(32) % 5 - 2
    got = result_of(_scaled_product, torch.zeros(32, 32), a.bfloat16(), scales.to(torch.int8))
    assert torch.equal(got, (a @ a) * 2.0 ** (scales[:, None] + scales))


@triton.jit
def _select_rows(out, x, index):
    rows, columns = tl.arange(0, 2), tl.arange(0, 4)[None, :]
    tile = libdevice.index_select_simd(x, 0, tl.load(index + rows), (3, 5), (-1, 2), (-1, 4))
    tl.store(out + rows[:, None] * 3 + columns, tile, mask=columns < 3)


def selected_rows_stop_at_the_tensors_edge():
    x, index = torch.arange(15.0).reshape(3, 5), torch.tensor([2, 0], dtype=torch.int32)
    assert torch.equal(result_of(_select_rows, torch.zeros(2, 3), x, index), x[index, 2:])


@triton.jit
def _replace_one(out, index):
    i = tl.arange(0, 4)
    tl.store(out + i, libdevice.set_element(tl.load(out + i), tl.load(index + tl.arange(0, 1)), -tl.load(out)))


def one_element_of_a_tile_can_be_set():
    assert result_of(_replace_one, torch.ones(4), torch.tensor([2], dtype=torch.int32)).tolist() == [1, 1, -1, 1]


@triton.jit
def _padding(out, x, CARE: tl.constexpr):
    i = tl.arange(0, 2)
    tl.store(out + i, tl.load(x + i, mask=i < 1, care_padding=CARE))


def padding_is_poison_for_those_who_do_not_care():
    assert result_of(_padding, torch.ones(2), torch.ones(1), CARE=True).tolist() == [1, 0]
    assert result_of(_padding, torch.ones(2), torch.ones(1), CARE=False).isnan().tolist() == [False, True]


def the_grid_and_the_options_are_checked():
    (fault,) = execute(lambda x: _padding[256, 256](x, x, CARE=True), x=torch.ones(2)).faults
    assert (fault.kind, fault.signature) == ("limit", "_padding: grid too large"), fault
    (fault,) = execute(lambda x: _padding[(1,)](x, x, CARE=True, multibufer=True), x=torch.ones(2)).faults
    assert "multibufer" in fault.summary, fault


@triton.jit
def _narrow_atomics(out, x):
    i = tl.arange(0, 4)
    tl.atomic_add(out + i, tl.load(x + i), mask=i < 3)
    tl.atomic_max(out + 4 + i, tl.load(x + i))
    tl.atomic_min(out + 8, -3)


def atomics_take_8_and_16_bits():
    for dtype in (torch.int8, torch.int16, torch.float16, torch.bfloat16):
        got = result_of(_narrow_atomics, -torch.ones(9, dtype=dtype), torch.tensor([-2, 0, 5, 7], dtype=dtype))
        assert got.tolist() == [-3, -1, 4, -1, -1, 0, 5, 7, -3], dtype


@libentry()
@triton.jit
def _increment(out, STEP: tl.constexpr):
    tl.store(out, tl.load(out) + STEP)


def a_cached_entry_launches_again():
    out = torch.zeros(1)
    assert [result_of(_increment, out, STEP=2).item() for _ in range(2)] == [2, 4]


@triton.jit
def _assembly(out):
    tl.store(out, tl.inline_asm_elementwise("nop", "=r,r", [tl.load(out)], tl.float32, True, 1))


def what_cannot_run_is_unsupported():
    with pytest.raises(Unsupported, match="inline_asm"):
        result_of(_assembly, torch.zeros(1))


@triton.jit
def _misspelt(out):
    tl.store(out, tl.lod(out))


def a_slip_in_the_kernel_is_no_fault_of_the_interpreters():
    (fault,) = execute(lambda: _misspelt[(1,)](torch.zeros(1))).faults
    assert "no attribute 'lod'" in fault.summary, fault
