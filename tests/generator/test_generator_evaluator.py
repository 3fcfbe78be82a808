"""The evaluator's answers, against values worked out apart from it, and what it refuses to answer."""

import numpy as np
import pytest

from fuzzer.generator.checking import checked
from fuzzer.generator.evaluation import evaluate
from fuzzer.generator.forms import cast, offset, row_major, spread
from fuzzer.generator.rules import make
from fuzzer.generator.tree import Assign, Effect, Expr, Invalid, Kernel, Loop, Type, arange, buffer, const, variable

LANES, PID = arange(4), Expr("program_id", Type("int32"), (), (0,))
INTEGERS, FLOATS = (make("load", offset(buffer("x", dtype), LANES)) for dtype in ("int32", "float32"))
ONES = spread(const(1, "int8"), (2, 2))


def run(*body, grid=(1,), x=(1, 2, 3, 4)):
    return evaluate(checked(Kernel(body, grid)), {"x": np.array(x), "out": np.array([99])})


def store(value, place=None):
    return Effect(make("store", offset(buffer("out", value.dtype, "output"), place or row_major(value.shape)), value))


def block(size, start, checked_axes=(0,)):
    pointer = make("block", buffer("x", "int32"), const(size), const(1), const(start), attrs=((4,), (0,)))
    return make("block_load", pointer, attrs=(checked_axes, "zero"))


def described(size, start):
    descriptor = make("descriptor", buffer("x", "int32"), const(size), const(start), attrs=((4,),))
    return make("block_load", descriptor, attrs=((0,), "zero"))


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (make("assume", INTEGERS, const(0, "bool")), "assumed"),
        (make("multiple_of", INTEGERS, attrs=(2, False)), "hint"),
        (make("multiple_of", INTEGERS, attrs=(4, True)), "hint"),
        (make("histogram", INTEGERS, attrs=((4,),)), "no bin"),
        (make("pow", INTEGERS, const(20)), "range"),
        (make("%", cast(INTEGERS, "int64"), const(2**25, "int64")), "limit"),
        (described(6, 1), "aligned"),
    ],
)
def test_a_broken_promise_is_refused(value, reason):
    with pytest.raises(Invalid, match=reason):
        run(store(value))


@pytest.mark.parametrize(
    ("value", "x", "expected"),
    [
        (make("//", INTEGERS, const(2)), [-7, -1, 1, 7], [-3, 0, 0, 3]),
        (make("%", INTEGERS, const(-3)), [-7, -1, 1, 7], [-1, -1, 1, 1]),
        (make("+", INTEGERS, const(1)), [2**31 - 1], [-(2**31)] * 4),
        (cast(INTEGERS, "int8"), [127, 128, 256, -129], [127, -128, 0, 127]),
        (cast(FLOATS, "int32"), [-1.5, 1.5], [-1, 1, -1, 1]),
        (cast(FLOATS, "bfloat16"), [257, 259], [256, 260, 256, 260]),
        (make("maximum", FLOATS, const(0, "float32"), attrs=(False,)), [np.nan, 2], [0, 2, 0, 2]),
        (make("reduce", INTEGERS, attrs=("argmax", 0, False, 0)), [-900, -200, -200, -300], [1]),
        (make("scan", INTEGERS, attrs=("cumsum", 0, True, 0)), [1, 2, 3, 4], [10, 9, 7, 4]),
        (make("scan", INTEGERS, LANES, attrs=("recurrence", 0, False, 1)), [2], [0, 1, 4, 11]),
        (cast(make("//", cast(INTEGERS, "uint8"), const(2, "uint8")), "int32"), [-1, 257], [127, 0, 127, 0]),
        (cast(make("umulhi", *[cast(INTEGERS, "uint32")] * 2), "int32"), [-1, 2**16], [-2, 1, -2, 1]),
        (make("reduce", make("cat", INTEGERS, LANES), attrs=("sum", 0, False, 0)), [10], [46]),
        (
            make("load", make("via_integer", buffer("x", "int32"), make("^", LANES, const(1)))),
            [5, 6, 7, 8],
            [6, 5, 8, 7],
        ),
        (make("load", make("recast", buffer("x", "int8"), attrs=("int32",))), [1, 2, 0], [0x01000201]),
        (cast(make(">>", cast(INTEGERS, "uint64"), const(62, "uint64")), "int32"), [-1, 5], [3, 0, 3, 0]),
        (make("+", cast(INTEGERS, "bool"), const(1, "bool")), [0, 5], [True, False, True, False]),
        (make(">", cast(INTEGERS, "bool"), const(0, "bool")), [0, 5], [False, True, False, True]),
        (cast(INTEGERS, "float32"), [2**24 + 1, 2**24 + 3], [2**24, 2**24 + 4] * 2),
        (make("saturate", INTEGERS, attrs=("int8",)), [127, 128, 5, -129], [127, 127, 5, -128]),
        (make("cast_toward_zero", FLOATS, attrs=("bfloat16",)), [259, -259], [258, -258, 258, -258]),
        (make("round", FLOATS), [0.5, -2.5, 1.25, 7], [1, -3, 1, 7]),
        (make("ilogb", FLOATS), [0.75, -8, 15, 1], [-1, 3, 3, 0]),
        (make("pow", INTEGERS, LANES), [0, 5, -3, -2], [1, 5, 9, -8]),
        (make("histogram", INTEGERS, attrs=((3,),)), [2, 0, 2, 2], [1, 0, 3]),
        (make("topk", INTEGERS, attrs=((2,),)), [3, 9, -1, 4], [9, 4]),
        # The known answer of Philox, for a counter and a key of 0.
        (cast(make("randint", const(0), const(0)), "int64"), [], [0x6627E8D5]),
        (described(6, 4), range(1, 9), [5, 6, 0, 0]),
        (block(3, 1), [5, 6, 7, 8], [6, 7, 0, 0]),
        (block(3, -2), [5, 6, 7, 8], [0, 0, 5, 6]),
    ],
)
def test_values(value, x, expected):
    assert run(store(value), x=x).expected["out"].tolist() == expected


def test_a_buffer_ends_at_the_last_active_lane():
    masked = make("load", INTEGERS.args[0], make("<", LANES, const(3)), const(-1))
    done = run(store(masked))
    assert (done.arguments["x"].tolist(), done.expected["out"].tolist()) == ([1, 2, 3], [1, 2, 3, -1])


def test_a_pointer_is_carried_through_a_loop():
    pointer, total = variable("p", INTEGERS.args[0].type), variable("v", INTEGERS.type)
    trip = (Assign("v", make("+", total, make("load", pointer))), Assign("p", offset(pointer, const(1))))
    loop = Loop("range", "k", const(5), const(0), const(-2), trip)
    done = run(Assign("p", INTEGERS.args[0]), Assign("v", LANES), loop, store(total), x=range(10, 20))
    assert done.expected["out"].tolist() == [33, 37, 41, 45]


def test_a_guard_is_read_even_when_the_counter_ends_the_loop():
    guard = cast(make("load", offset(buffer("x", "int32"), const(2))), "bool")
    loop = Loop("while", "k", const(0), const(0), const(1), (store(LANES),), guard)
    assert run(loop).arguments["x"].tolist() == [1, 2, 3]


def test_kernels_may_share_an_atomic_whose_result_they_drop():
    add = make("atomic", offset(buffer("x", "int32"), make("//", LANES, const(2))), const(1), attrs=("add",))
    assert run(Effect(add), grid=(3,)).expected["x"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("statement", "x", "grid", "reason"),
    [
        (store(LANES), [0], (2,), "race"),
        (store(LANES, make("+", LANES, PID)), [0], (2,), "race"),
        (Assign("old", make("atomic", buffer("x", "int32"), const(1), attrs=("add",))), [0], (2,), "race"),
        (store(LANES, make("//", LANES, const(2))), [0], (1,), "two lanes"),
        (store(LANES, make("-", LANES, const(1))), [0], (1,), "out of bounds"),
        (store(block(3, 0, checked_axes=())), [0], (1,), "unchecked axis"),
        (store(make("//", LANES, INTEGERS)), [0], (1,), "quotient"),
        (store(make("<<", LANES, INTEGERS)), [32], (1,), "shift"),
        (store(make("+", FLOATS, const(1, "float32"))), [2.0**24], (1,), "rounded"),
        (store(make("+", FLOATS, const(1, "float32"))), [2.0**100], (1,), "rounded"),
        (store(make("reduce", FLOATS, attrs=("sum", 0, False, 0))), [2.0**24, 1, -(2.0**24), 1], (1,), "rounded"),
        (store(cast(cast(FLOATS, "uint8"), "int32")), [-2], (1,), "range"),
        (store(make("+", make("dot", ONES, ONES), const(2**31 - 1))), [0], (1,), "saturates"),
        (store(make("dot", ONES, ONES, spread(const(2**31 - 1), (2, 2)))), [0], (1,), "saturates"),
        (store(cast(FLOATS, "int8")), [300], (1,), "range"),
        (store(make("reduce", INTEGERS, attrs=("argmax untied", 0, False, 0))), [1], (1,), "tie"),
    ],
)
def test_what_the_language_leaves_open_is_refused(statement, x, grid, reason):
    with pytest.raises(Invalid, match=reason):
        run(statement, grid=grid, x=x)
