"""The fixed points of public tests, as literal expectations of our kernels on the emulator.

They are those of triton-ascend's `ceil` and `interleave`, Composable Kernel's nested layouts, Triton's swizzles of dot
operands, and Ascend C's checks of reductions.
"""

import math

import pytest
import torch
from library_mutants import permuting_interleave

from fuzzer import Layout

INTERLEAVE_POINTS = [
    (torch.float32, (2, 64, 16)),
    (torch.float32, (8, 8, 4)),
    (torch.float16, (2, 64, 16)),
    (torch.float16, (8, 8, 4)),
    (torch.int8, (2, 64, 32)),
    (torch.int8, (8, 8, 4)),
]
SWIZZLE_POINTS = [
    ((128, 64), 0, (8, 1, 8)),
    ((64, 256), 1, (8, 1, 8)),
    ((128, 32), 0, (8, 2, 4)),
    ((32, 128), 1, (8, 1, 8)),
    ((32, 32), 0, (8, 2, 4)),
    ((32, 32), 1, (8, 2, 4)),
    ((16, 16), 0, (8, 4, 2)),
    ((16, 16), 1, (8, 4, 2)),
]
VALID_REDUCTION = dict(
    M=32, N=32, OP="sum", PATTERN="RA", PADDED=True, source_size=1024, dst_size=32, GAP=0,
    SRC_AT="VECIN", DST_AT="VECOUT", TMP_AT="VECCALC", TMP_IS="its own",
)  # fmt: skip


def scattered(values, dtype):
    """A (2, 4096, 8) tensor of these values, in the same random order on every call."""
    picks = torch.randint(len(values), (2 * 4096 * 8,), generator=torch.Generator().manual_seed(0))
    return torch.tensor([values[pick] for pick in picks.tolist()], dtype=dtype).view(2, 4096, 8)


def assert_ceil(launch, dtype, values, expected):
    outcome = launch("ceil.py", "ceil", x=scattered(values, dtype), CORES=32, BLOCK=2048, SUB_BLOCK=64)
    assert [each.grid[0] for each in outcome.launches] == [32]
    assert torch.equal(outcome.result.view(torch.uint8), scattered(expected, dtype).view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_ceil_rounds_floats_up(launch, dtype):
    values = [-2.5, -1.0, -0.5, 0.0, 0.25, 1.0, 100.5, -math.inf]
    assert_ceil(launch, dtype, values, [-2.0, -1.0, -0.0, 0.0, 1.0, 1.0, 101.0, -math.inf])


@pytest.mark.parametrize("name", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"])
def test_ceil_leaves_integers_unchanged(launch, name):
    limits = torch.iinfo(getattr(torch, name))
    values = [limits.min, limits.min + 1, 0, 1, 77, limits.max - 1, limits.max]
    assert_ceil(launch, getattr(torch, name), values, values)


def interleaves_constants(launch, file, dtype, shape):
    x, y = torch.full(shape, 100, dtype=dtype), torch.full(shape, 30, dtype=dtype)
    result = launch(file, "interleave", x=x, y=y, TILE=shape).result
    return result.tolist() == [[[100, 30] * shape[2]] * shape[1]] * shape[0]


def interleaves_positions(launch, file, dtype, shape):
    """Numbers every position of the result, a base-128 digit to a launch, since int8 holds no more."""
    numbers = torch.arange(2 * math.prod(shape)).view(*shape[:2], -1)
    digits = [(numbers // weight % 128).to(dtype) for weight in (1, 128)]
    return all(
        launch(file, "interleave", x=each[..., 0::2].clone(), y=each[..., 1::2].clone(), TILE=shape).result.equal(each)
        for each in digits
    )


@pytest.mark.parametrize(("dtype", "shape"), INTERLEAVE_POINTS, ids=str)
def test_interleave_alternates_its_inputs(launch, dtype, shape):
    assert interleaves_constants(launch, "interleave.py", dtype, shape)
    assert interleaves_positions(launch, "interleave.py", dtype, shape)


@pytest.mark.parametrize(("dtype", "shape"), INTERLEAVE_POINTS, ids=str)
def test_constants_cannot_see_a_wrong_order(launch, tmp_path, dtype, shape):
    mutant = permuting_interleave(tmp_path)
    assert interleaves_constants(launch, mutant, dtype, shape)
    assert not interleaves_positions(launch, mutant, dtype, shape)


@pytest.mark.parametrize(
    ("layout", "offsets"),
    [
        (Layout((4, 2)), [0, 1, 2, 3, 4, 5, 6, 7]),
        (Layout(((2, 2), 2)), [0, 1, 2, 3, 4, 5, 6, 7]),
        (Layout(((2, 2), 2), ((4, 1), 2)), [0, 4, 1, 5, 2, 6, 3, 7]),
    ],
    ids=str,
)
def test_over_counting_data_an_element_is_its_offset(launch, layout, offsets):
    counting = torch.arange(8.0)
    assert launch("nested_layout.py", "layout_read", data=counting, L=layout, CORES=1).result.tolist() == offsets
    values = torch.tensor(offsets, dtype=torch.float32)
    written = launch("nested_layout.py", "layout_write", data=torch.zeros(8), values=values, L=layout, CORES=1)
    assert written.after["data"].tolist() == [0, 1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(("shape", "operand", "swizzle"), SWIZZLE_POINTS, ids=str)
def test_the_swizzle_of_a_16_bit_operand(launch, shape, operand, swizzle):
    assert launch("swizzle.py", "swizzle_for", shape=shape, operand=operand, bits=16).result == swizzle
    numbers = torch.arange(math.prod(shape), dtype=torch.int16).view(shape)
    stored = launch("swizzle.py", "swizzle_store", x=numbers, OPERAND=operand, CORES=2).result
    assert torch.equal(stored.sort(dim=1).values, numbers)
    assert len(stored[:, 0].remainder(shape[1]).unique()) == swizzle[2]


@pytest.mark.parametrize(
    ("operand", "bits", "swizzle"), [(0, 8, (16, 4, 2)), (1, 8, (8, 4, 4)), (0, 32, (4, 1, 8)), (1, 32, (8, 1, 4))]
)
def test_the_swizzle_depends_on_the_operand_at_other_widths(launch, operand, bits, swizzle):
    assert launch("swizzle.py", "swizzle_for", shape=(32, 32), operand=operand, bits=bits).result == swizzle


def test_a_swizzle_swaps_vectors_from_the_second_phase_on(launch):
    columns = torch.arange(16, dtype=torch.int16).repeat(16, 1)
    stored = launch("swizzle.py", "swizzle_store", x=columns, OPERAND=0, CORES=2).result
    plain, swapped = list(range(16)), [8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7]
    assert stored.tolist() == ([plain] * 4 + [swapped] * 4) * 2


@pytest.mark.parametrize(
    ("shape", "operand", "bits", "words"),
    [((16, 24), 0, 16, "24 is not"), ((16, 16), 2, 16, "not operand 2"), ((16, 16), 0, 64, "of 64 bits")],
)
def test_a_swizzle_that_cannot_exist_is_refused(launch, shape, operand, bits, words):
    assert words in launch("swizzle.py", "swizzle_for", shape=shape, operand=operand, bits=bits).result


def reduction(launch, memory, **changes):
    return launch(
        "reduce.py", "reduce", memory=memory, tmp=torch.zeros(32, dtype=torch.uint8), **VALID_REDUCTION | changes
    )


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        (dict(M=0, PATTERN="AR"), "an axis is zero"),
        (dict(M=64, PATTERN="AR"), "the source is too small; the destination is too small"),
        (dict(N=64), "the source is too small; the destination is too small"),
        # Ascend C's own test of that shape passes the pattern AR, and so counts one rule.
        (dict(N=64, PATTERN="AR"), "the source is too small"),
        (dict(M=64), "the source is too small"),
        (dict(PADDED=False), "the inner axis is not padded"),
        (dict(SRC_AT="A1"), "the source is not in vector memory"),
        (dict(DST_AT="A1"), "the destination is not in vector memory"),
        (dict(TMP_AT="A1"), "the scratch is not in vector memory"),
        (dict(GAP=-1024, dst_size=1024, DST_AT="VECIN"), "the source overlaps the destination"),
        (dict(N=25, source_size=1023), "the source is too small"),
        (dict(M=129, N=8, source_size=1032), "the scratch is too small"),
    ],
    ids=str,
)
def test_a_bad_reduction_is_refused_with_every_rule_that_it_breaks(launch, changes, rules):
    outcome = reduction(launch, torch.arange(2048.0), **changes)
    assert outcome.result == f"the reduction was refused: {rules}"
    assert not outcome.launches


@pytest.mark.parametrize(
    ("op", "by_row", "by_column"),
    [
        ("sum", [3, 9], [3, 2, 7]),
        ("mean", [1, 3], [1.5, 1, 3.5]),
        ("max", [4, 4], [4, 2, 4]),
        ("min", [-1, 2], [-1, 0, 3]),
        ("prod", [0, 24], [-4, 0, 12]),
        ("any", [1, 1], [1, 1, 1]),
        ("all", [0, 1], [1, 0, 1]),
    ],
)
def test_a_reduction_skips_the_padding_and_writes_only_its_results(launch, op, by_row, by_column):
    memory = torch.tensor([-1, 0, 4, *[math.nan] * 5, 4, 2, 3, *[math.nan] * 5, 9, 9, 9, 9])
    for pattern, expected in [("AR", by_row), ("RA", by_column)]:
        outcome = reduction(launch, memory, M=2, N=3, OP=op, PATTERN=pattern, source_size=16, dst_size=4)
        assert outcome.after["memory"][16:].tolist() == [*expected, 9, 9][:4]


def test_a_reduction_takes_an_axis_of_more_chunks_than_one_program_does(launch):
    length, shape = 128 * 128 + 8, dict(M=1, PATTERN="AR", dst_size=1)
    need = launch("reduce.py", "scratch_bytes", shape=(1, length), pattern="AR").result
    inputs = VALID_REDUCTION | dict(**shape, N=length, source_size=length, tmp=torch.zeros(need, dtype=torch.uint8))
    assert launch("reduce.py", "reduce", memory=torch.ones(length + 1), **inputs).after["memory"][-1] == length


def test_cross_entropy_takes_a_row_that_is_masked_with_the_lowest_float(launch):
    inputs = dict(logits=torch.full((1, 2), torch.finfo(torch.float32).min), labels=torch.tensor([0]), CORES=1)
    assert launch("cross_entropy.py", "cross_entropy", **inputs).result.item() == pytest.approx(math.log(2))


def test_a_launcher_refuses_sizes_that_its_tiles_cannot_take(launch):
    qkv, angles = dict.fromkeys("qkv", torch.ones(1, 1, 1, 65)), dict.fromkeys(("cos", "sin"), torch.ones(1, 65))
    outcomes = {
        "65 features": launch("attention.py", "attention", **qkv, lengths=torch.tensor([1]), CAUSAL=False, CORES=1),
        "65 angles": launch("rope.py", "rope", x=torch.ones(1, 1, 130), positions=torch.tensor([0]), **angles, CORES=1),
        "20, 16 and 16": launch("swizzle.py", "swizzled_dot", a=torch.ones(20, 16), b=torch.ones(16, 16)),
    }
    for words, outcome in outcomes.items():
        assert words in outcome.result and not outcome.launches
