"""The op table covers what the vendor documents, and its references mean what Triton's ops mean."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from math import inf, nan, pi

import numpy as np
import ops_worker
import pytest

INTEGERS = {"int8", "int16", "int32", "int64"}
FLOATS = {"float16", "bfloat16", "float32"}
EVERY = INTEGERS | FLOATS | {"bool"}
# From the table of supported ops in triton-ascend 3.2.0's manual.
DOCUMENTED = [
    (EVERY, "load store full zeros zeros_like cat broadcast broadcast_to expand_dims reshape view ravel join split"),
    (EVERY, "interleave flip add sub mul div mod eq ne lt le gt ge abs maximum minimum sum max min reduce cumsum"),
    (EVERY, " ".join(["cumprod", *(f"cast_to_{dtype}" for dtype in EVERY)])),
    (EVERY - {"int64"}, "where permute trans"),
    (EVERY | {"uint32"}, "logical_and logical_or"),
    ((EVERY | {"uint32"}) - {"bfloat16"}, "associative_scan"),
    (INTEGERS | FLOATS, "neg cdiv argmax argmin block_pointer tensor_descriptor"),
    (INTEGERS | {"bool"}, "floordiv bitwise_and bitwise_or bitwise_xor invert logical_not xor_sum"),
    (INTEGERS, "lshift rshift"),
    (
        FLOATS,
        "exp exp2 log log2 sin cos erf sqrt sqrt_rn rsqrt sigmoid softmax floor ceil clamp fma fdiv div_rn gather",
    ),
    (FLOATS | {"int8"}, "dot"),
    ({"int32"}, "arange umulhi"),
    ({"int32", "uint32", "int64"}, "histogram"),
    ((INTEGERS | FLOATS) - {"int64"}, "atomic_max atomic_min"),
    ((INTEGERS | FLOATS | {"uint32"}) - {"int64"}, "atomic_add"),
    (INTEGERS | {"uint32"}, "atomic_and atomic_or atomic_xor"),
    (INTEGERS | {"uint32", "float16", "float32"}, "atomic_xchg"),
    ({"int16", "int32", "int64", "uint32", "float16", "float32"}, "atomic_cas"),
    (set(), "sort dot_scaled inline_asm_elementwise multiple_of max_contiguous"),
]


@pytest.fixture(scope="module")
def ask():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        yield lambda function, *arguments: worker.submit(function, *arguments).result()


def test_each_documented_op_has_a_row_that_excuses_only_undocumented_dtypes(ask):
    rows = ask(ops_worker.documented_dtypes)
    wanted = {name: dtypes for dtypes, names in DOCUMENTED for name in names.split()}
    assert {name: rows.get(name) for name in wanted} == wanted


def test_each_function_of_libdevice_has_a_row(ask):
    rows = {name.removeprefix("libdevice_") for name in ask(ops_worker.documented_dtypes)}
    functions = ask(ops_worker.libdevice_functions)
    assert "sinh" in functions
    assert functions - rows == set()


@pytest.mark.parametrize(
    ("name", "dtype", "operands", "wanted"),
    [
        ("floordiv", "int32", ([-7, 7], [2, -2]), [-3, -3]),
        ("mod", "int32", ([-7, 7], [2, -2]), [-1, 1]),
        ("mod", "float32", ([-7, 7], [2, -2]), [1, -1]),
        ("cdiv", "int8", ([0, 6, 7], [3, 3, 3]), [0, 2, 3]),
        ("div", "int32", ([1, 1], [2, 0]), [0.5, inf]),
        ("add", "bool", ([True], [True]), [2]),
        ("add", "uint32", ([2**32 - 1], [2]), [1]),
        ("rshift", "uint32", ([2**31], [31]), [1]),
        ("umulhi", "int32", ([2**31 - 1], [8]), [3]),
        ("maximum", "float32", ([nan], [1]), [[1], [nan]]),
        ("cast_to_int8", "int32", ([200],), [-56]),
        ("cast_to_int32", "float32", ([-1.9],), [-1]),
        ("round", "float32", ([0.5, -2.5, 0.49999997, 2**23 + 1, inf],), [1, -3, 0, 2**23 + 1, inf]),
        ("nearbyint", "float32", ([0.5, -2.5],), [0, -2]),
        ("gamma", "float32", ([5, -0.5, -1.5, -0.0],), [24, -2 * pi**0.5, 4 / 3 * pi**0.5, -inf]),
        ("ilogb", "float32", ([1, -0.75, 2.0**-149],), [0, -1, -149]),
        ("ldexp", "float32", ([2.0**-149, 0], [276, 280]), [2.0**127, 0]),
    ],
)
def test_a_reference_gives_tritons_meaning(ask, name, dtype, operands, wanted):
    got = ask(ops_worker.expected, name, dtype, operands)
    np.testing.assert_allclose(got, wanted, rtol=1e-6 if name == "gamma" else 0)
