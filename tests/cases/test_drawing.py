"""Every drawn case meets its specs, and the kinds of case that find bugs really turn up."""

import math
import random

import numpy as np
import psutil
import pytest
from commands import declare, draw

from fuzzer.cases.assembly import Rejected
from fuzzer.cases.case import Alias, span
from fuzzer.cases.drawing import quick_recipe
from fuzzer.cases.encoding import fingerprint
from fuzzer.cases.expansion import expand
from fuzzer.cases.layouts import Arrangement
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.storage import lay_out, materialize, to_numpy
from fuzzer.dtypes import DTYPES, bits, finite_range, widened
from fuzzer.errors import TargetError
from fuzzer.limits import Limits

SIZES = "M=Int(1, 9), N=Int(1, 40), "


def quickly(target, count):
    """Without Hypothesis, which takes most of a draw's time and has no say in the values."""
    rng = random.Random(0)
    return [expand(target, quick_recipe(target, rng), Landmarks(), Limits().case_bytes).case for _ in range(count)]


def tensors(inputs, keywords="", count=300, source=draw):
    return [case.tensors["x"] for case in source(declare(inputs, keywords), count)]


def all_values(inputs):
    return np.concatenate([tensor.values.ravel() for tensor in tensors(SIZES + inputs, source=quickly)])


def share(cases, test):
    return sum(map(bool, map(test, cases))) / len(cases)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_an_unbounded_float_reaches_its_whole_dtype(dtype):
    values = widened(all_values(f"x=Tensor('M N', '{dtype}')"))
    smallest = float(np.nextafter(DTYPES[dtype].type(0), DTYPES[dtype].type(1)))
    assert np.isnan(values).any()
    assert np.signbit(values[values == 0]).any()
    assert {math.inf, -math.inf, smallest, *finite_range(DTYPES[dtype])} <= set(values.tolist())


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64"])
def test_an_unbounded_integer_reaches_both_ends(dtype):
    values = all_values(f"x=Tensor('M N', '{dtype}')")
    assert (values.min(), values.max()) == finite_range(DTYPES[dtype])


@pytest.mark.parametrize(
    ("dtype", "low", "high", "reached"),
    [
        ("float16", 0.1, 0.3, (0.10003662109375, 0.2998046875)),
        ("bfloat16", -6e4, 6e4, (-59904, 59904)),
        ("float16", -1e9, -1, (-65504, -1)),
        ("float32", 0, None, (0, finite_range(DTYPES["float32"])[1])),
        ("float8_e4m3fn", -1000, 1000, (-448, 448)),
        ("int8", -2.5, 1000, (-2, 127)),
        ("uint64", 2**64 - 3, None, (2**64 - 3, 2**64 - 1)),
        ("int64", 2**53 + 1, 2**53 + 1, (2**53 + 1, 2**53 + 1)),
    ],
)
def test_bounds_are_rounded_inward_and_reached(dtype, low, high, reached):
    values = all_values(f"x=Tensor('M N', '{dtype}', low={low}, high={high})")
    values = widened(values) if "float" in dtype else values
    assert (values.min().item(), values.max().item()) == reached


def test_also_and_exclude():
    labels = all_values("x=Tensor('M N', 'int64', low=0, high=5, also=(-100,), exclude=(0, 3))")
    assert set(labels.tolist()) == {-100, 1, 2, 4, 5}
    floats = all_values("x=Tensor('M N', exclude=(0, float('nan')))")
    assert np.isinf(floats).any()
    assert not (np.isnan(floats) | (floats == 0)).any()


def test_bounds_follow_earlier_integers():
    cases = draw(
        declare("N=Int(1, 50), K=Int('N//2', 'N'), f=Float(-1, 'K'), x=Tensor('8', 'int32', low=0, high='N-1')")
    )
    for case in cases:
        n, k, f = (case.inputs[name] for name in "NKf")
        assert n // 2 <= k <= n
        assert type(f) is float
        assert -1 <= f <= k
        assert 0 <= case.tensors["x"].values.min() <= case.tensors["x"].values.max() < n


def test_whole_row_patterns_turn_up():
    drawn = tensors("x=Tensor('4 64', low=-1e4, high=1e4, also=(float('-inf'),))", count=1000, source=quickly)
    rows = [tensor.values[0] for tensor in drawn]
    finite = [row for row in rows if np.isfinite(row).all()]
    assert share(rows, lambda row: (row[:32] == -np.inf).all() and np.isfinite(row[32:]).any()) > 0.01
    assert share(finite, lambda row: (row < 0).all()) > 0.05
    assert share(finite, lambda row: (row == row[0]).all()) > 0.05
    assert share(finite, lambda row: 0 < 100 * row.std() < abs(row.mean())) > 0.02
    assert share(finite, lambda row: (row == np.rint(row)).all() and abs(row).max() < 30 and row.std() > 0) > 0.1
    assert share(finite, lambda row: (row % 1 == 0.5).sum() > 8) > 0.02


def test_sizes_gather_at_a_kernels_tiles_and_constants():
    cases = draw(declare("N=Int(0, 100000), x=Tensor('N')"), 1000, Landmarks(tiles=(384,), constants=(777,)))
    sizes = [case.inputs["N"] for case in cases]
    assert {0, 1, 383, 384, 385, 769, 777, 778} <= set(sizes)
    assert max(sizes) > 65536


def test_cases_stay_small_though_each_axis_gets_long():
    cases = draw(declare("x=Tensor('A B C')"), 500)
    assert np.median([case.elements for case in cases]) < 1 << 16
    assert all(max(case.inputs[name] for case in cases) > 2048 for name in "ABC")


def test_large_lower_bounds_still_leave_variety():
    assert len({tensor.shape for tensor in tensors("M=Int(400, 999), N=Int(400, 999), x=Tensor('M N')", count=20)}) > 8


def test_a_batch_is_zero_to_four_sizes_and_the_same_everywhere():
    cases = draw(declare("x=Tensor('*b 3'), y=Tensor('2 *b'), s=Tensor('', optional=True)"))
    assert {len(case.inputs["b"]) for case in cases} == {0, 1, 2, 3, 4}
    assert all(case.tensors["x"].shape[:-1] == case.tensors["y"].shape[1:] == case.inputs["b"] for case in cases)
    assert {case.inputs["s"] and case.inputs["s"].shape for case in cases} == {None, ()}


def test_layouts():
    assert all(tensor.is_dense for tensor in tensors(SIZES + "x=Tensor('M N')", count=30))
    rows = tensors(SIZES + "x=Tensor('M N', layout='rows')")
    assert {tensor.strides[-1] for tensor in rows} == {1}
    assert share(rows, lambda tensor: tensor.strides[0] > tensor.shape[1]) > 0.1
    free = tensors(SIZES + "x=Tensor('M N', layout='any')")
    for feature in (
        lambda tensor: tensor.is_dense,
        lambda tensor: tensor.strides == (1, tensor.shape[0]),
        lambda tensor: 0 in tensor.strides,
        lambda tensor: tensor.offset,
        lambda tensor: min(tensor.strides) > 1,
        lambda tensor: span(tensor.shape, tensor.strides) > 2**31 > max(tensor.strides),
    ):
        assert share(free, feature) > 0.02


@pytest.mark.parametrize("keywords", ["writes='x'", "scratch='x'", "writes='view'"])
def test_a_written_tensor_never_overlaps_itself(keywords):
    for tensor in tensors(
        SIZES + "x=Tensor('M 3 N', layout='any'), view=Derived(lambda x: x[0])", keywords, source=quickly
    ):
        offsets = np.tensordot(tensor.strides, np.indices(tensor.shape), 1)
        assert np.unique(offsets).size == offsets.size


def test_a_laid_out_tensor_has_its_values_and_takes_little_memory():
    drawn = tensors(
        SIZES + "T=Choice('bfloat16', 'float64', 'bool'), x=Tensor('M N', 'T', layout='any')", source=quickly
    )
    before = psutil.Process().memory_info().rss
    laid_out = [lay_out(tensor) for tensor in drawn]
    assert sum(Arrangement.of(tensor).far is not None for tensor in drawn) > 5
    assert psutil.Process().memory_info().rss - before < 100 << 20
    for data, tensor in zip(drawn, laid_out, strict=True):
        assert (tensor.stride(), tensor.storage_offset()) == (data.strides, data.offset)
        assert (bits(to_numpy(tensor)) == bits(data.values)).all()


def test_derived_values_sizes_and_aliases():
    target = declare(
        "lengths=Tensor('3', 'int32', low=0, high=9), total=Derived(lambda lengths: lengths.sum()),"
        "x=Tensor('total+1 4', layout='any'), column=Derived(lambda x: x[:, 1]),"
        "order=Derived(lambda: torch.randperm(9))"
    )
    cases = draw(target, 50)
    for case in cases:
        assert case.tensors["x"].shape[0] == case.tensors["lengths"].values.sum() + 1
        assert isinstance(case.inputs["column"], Alias)
        inputs = materialize(case.inputs, lambda _, data: lay_out(data))
        assert inputs["column"].data_ptr() == inputs["x"][:, 1].data_ptr()
    assert len({case.tensors["order"].values.tobytes() for case in cases}) > 40
    assert list(map(fingerprint, cases)) == list(map(fingerprint, draw(target, 50)))


def test_assume_filters_on_numbers_and_tensors():
    cases = draw(declare(SIZES + "x=Tensor('2', 'int8')", "assume=lambda M, N, x: M > N and x[0] > 0"), 30)
    assert all(case.inputs["M"] > case.inputs["N"] and case.tensors["x"].values[0] > 0 for case in cases)


@pytest.mark.parametrize("source", ["x", "view"])
def test_what_a_derived_function_changes_in_place_is_kept(source):
    inputs = f"x=Tensor('4', high=-1), view=Derived(lambda x: x[:]), y=Derived(lambda {source}: {source}.neg_())"
    for case in quickly(declare(inputs), 3):
        assert (case.tensors["y"].values == -case.tensors["x"].values).all()
        assert (case.tensors["y"].values > 0).all()


@pytest.mark.parametrize("nest", ["(x, x)", "{'a': x}", "[(1, x)]"])
def test_derived_tensors_in_a_container_are_refused(nest):
    with pytest.raises(TargetError, match=r"input 'y'.*a Derived of its own"):
        quickly(declare(f"x=Tensor('4'), y=Derived(lambda x: {nest})"), 1)


def test_an_infinite_lower_bound_is_an_empty_range():
    with pytest.raises(Rejected, match="is empty"):
        quickly(declare("least=Derived(lambda: float('inf')), N=Int('least', 9)"), 1)
