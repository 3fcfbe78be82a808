"""Code in the native subset gives what Python gives."""

import ctypes

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzer.backends.emulator.native import jit, subset
from fuzzer.backends.emulator.native.assembly import Module

LIMIT = 37


class Pair(subset.Record):
    first: int
    second: int


def arithmetic(a: int, b: int) -> int:
    return (a + b) * -a - (a & b | a ^ LIMIT) + (a << 3) + (b >> 2) + min(a, b) * max(a, b) + abs(b)


def division(a: int, b: int) -> int:
    return abs(a) // (abs(b) + 1) * 1000 + abs(a) % (abs(b) + 1)


def logic(a: int, b: int) -> int:
    chained = -5 < a <= b != 3
    return chained + 2 * (a == b or (a > 0 and b >= 0)) + 4 * (not a) + (8 if a < b else 16)


def short_circuit(a: int, b: int) -> int:
    return b != 0 and abs(a) // abs(b) > 1


@subset.inlined
def halved(a: int) -> int:
    return a >> 1


def control(a: int, b: int) -> int:
    total = 0
    for step in range(abs(a) % 9):
        if step == b:
            return -total
        if step & 1:
            total += step * b
        elif step:
            total -= 1
        else:
            total = LIMIT
    while b > 0:
        b = halved(b)
        total += 1
    return total


def recursion(a: int, b: int) -> int:
    return abs(a) if b == 0 else recursion(b, abs(a) % abs(b))


def swap(pair: Pair, by: int) -> int:
    old = pair.first
    pair.first = pair.second
    pair.second = old
    pair.second += by
    return old


def truncating(a: int, b: int) -> int:
    return a // b * 10 + a % b


def unsupported(a: int) -> int:
    return [a][0]


AS_IN_PYTHON = (arithmetic, division, logic, short_circuit, control, recursion)
NUMBERS = st.integers(-6, 6) | st.integers(-(2**30), 2**30)


@pytest.fixture(scope="module", params=[0, 1, 2], ids=["quick", "plain", "optimised"])
def native(request):
    module = Module()
    for function in (*AS_IN_PYTHON, swap, truncating):
        subset.define(module, function)
    library = jit.Library(jit.assemble(str(module), request.param))
    signature = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)
    return lambda function, *arguments: signature(library.address(subset.symbol(function)))(*arguments)


@given(a=NUMBERS, b=NUMBERS)
def test_it_agrees_with_python(native, a, b):
    assert [native(each, a, b) for each in AS_IN_PYTHON] == [each(a, b) for each in AS_IN_PYTHON]


def test_a_records_fields_are_those_of_its_structure(native):
    pair = Pair.structure()(3, 4)
    assert (native(swap, ctypes.addressof(pair), 10), pair.first, pair.second) == (3, 4, 13)


def test_division_truncates_and_arithmetic_wraps(native):
    assert native(truncating, -7, 2) == -31
    assert native(arithmetic, 2**40 + 1, 2**41) == ctypes.c_int64(arithmetic(2**40 + 1, 2**41)).value


def test_what_is_outside_the_subset_is_refused():
    with pytest.raises(SyntaxError, match="not in the native subset"):
        subset.define(Module(), unsupported)
