"""Arithmetic, comparisons and logic."""

import inspect
import math

import torch
import triton.language as tl
from forms import (
    BITS,
    DTYPES,
    FLOATS,
    HAS_OLD_NAMES,
    INTEGERS,
    NON_FINITE,
    NUMBERS,
    VALUES,
    elementwise,
    numeric,
    without,
)

from fuzzer import Derived, Tensor

# `care_padding` came with 3.2.0 too, and tells it from an upstream Triton that has been given its names.
_FLOORS = HAS_OLD_NAMES and "care_padding" in inspect.signature(tl.load).parameters


def _legal_divisor(x, divisor):
    """An integer quotient is undefined for a divisor of 0, and for the one that overflows."""
    if divisor.is_floating_point():
        return divisor
    wide = divisor.long()
    overflows = (wide == -1) & (x.long() == torch.iinfo(numeric(x.dtype)).min)
    return wide.masked_fill((wide == 0) | overflows, 1).to(divisor.dtype)


def _ceiling_quotient(x, y):
    return torch.ceil(x / y) if x.is_floating_point() else x // y + (x % y != 0)


def _remainder(x, y):
    """Of integers it has the dividend's sign, as in C. Of floats, triton-ascend 3.2.0 gives it the divisor's."""
    return torch.remainder(x, y) if x.is_floating_point() and _FLOORS else torch.fmod(x, y)


def _quotient_dtype(dtype):
    return dtype if dtype.is_floating_point else torch.float32


DIVISION = dict(divisor=Tensor("N", "T"), y=Derived(_legal_divisor))
# The vendor documents int64's remainder only within this reach.
WITHIN_REACH = Tensor("N", "T", low="-REACH", high="REACH", also=NON_FINITE)
REMAINDER = DIVISION | dict(
    REACH=Derived(lambda T: 2**24 if T == "int64" else math.inf), x=WITHIN_REACH, divisor=WITHIN_REACH
)
# Triton defines `cdiv` of integers as (x + y - 1) // y, which holds while no term is negative and the sum fits.
ROUNDING_UP = dict(
    LEAST=Derived(lambda T: -math.inf if T in FLOATS else 0),
    MOST=Derived(lambda T: math.inf if T in FLOATS else torch.iinfo(numeric(getattr(torch, T))).max // 2),
    x=Tensor("N", "T", low="LEAST", high="MOST", also=NON_FINITE),
    y=Tensor("N", "T", low="LEAST+1", high="MOST", also=NON_FINITE),
)
# A shift by the type's width or more, or by a negative count, is undefined.
SHIFT = dict(WIDTH=Derived(lambda T: 8 * getattr(torch, T).itemsize), y=Tensor("N", "T", low=0, high="WIDTH-1"))
# The vendor documents umulhi for no negative operand.
NOT_NEGATIVE = Tensor("N", "T", low=0)

elementwise("add", "x + y", torch.add, VALUES, gives=numeric)
elementwise("sub", "x - y", torch.sub, VALUES, gives=numeric)
elementwise("mul", "x * y", torch.mul, VALUES, gives=numeric)
elementwise("div", "x / y", torch.div, VALUES, gives=_quotient_dtype)
elementwise("floordiv", "x // y", lambda x, y: x.div(y, rounding_mode="trunc"), BITS, gives=numeric, **DIVISION)
elementwise("mod", "x % y", _remainder, VALUES, gives=numeric, **REMAINDER)
elementwise("cdiv", "tl.cdiv(x, y)", _ceiling_quotient, NUMBERS, gives=numeric, **ROUNDING_UP)
elementwise("umulhi", "tl.umulhi(x, y)", lambda x, y: x.long() * y >> 32, ["int32"], x=NOT_NEGATIVE, y=NOT_NEGATIVE)
elementwise("neg", "-x", torch.neg, NUMBERS, gives=numeric)
elementwise("abs", "tl.abs(x)", torch.abs, VALUES, gives=numeric)

# A NaN loses to any number, unless it is told to propagate.
for name, ignoring, propagating in [("maximum", torch.fmax, torch.maximum), ("minimum", torch.fmin, torch.minimum)]:
    both = f"tl.{name}(x, y), tl.{name}(x, y, tl.PropagateNan.ALL)"
    elementwise(name, both, lambda x, y, ops=(ignoring, propagating): tuple(op(x, y) for op in ops), VALUES)

elementwise("eq", "x == y", torch.eq, VALUES, gives=torch.bool)
elementwise("ne", "x != y", torch.ne, VALUES, gives=torch.bool)
elementwise("lt", "x < y", torch.lt, VALUES, gives=torch.bool)
elementwise("le", "x <= y", torch.le, VALUES, gives=torch.bool)
elementwise("gt", "x > y", torch.gt, VALUES, gives=torch.bool)
elementwise("ge", "x >= y", torch.ge, VALUES, gives=torch.bool)
elementwise(
    "where",
    "tl.where(z != 0, x, y)",
    lambda x, y, z: x.where(z != 0, y),
    without(VALUES, "int64"),
    z=Tensor("N", "bool"),
)

elementwise("bitwise_and", "x & y", torch.bitwise_and, BITS)
elementwise("bitwise_or", "x | y", torch.bitwise_or, BITS)
elementwise("bitwise_xor", "x ^ y", torch.bitwise_xor, BITS)
elementwise("invert", "~x", torch.bitwise_not, BITS)
# triton-ascend's `not` is bitwise.
elementwise("logical_not", "not x", torch.bitwise_not, BITS)
elementwise("logical_and", "x.logical_and(y)", torch.logical_and, DTYPES, gives=torch.bool)
elementwise("logical_or", "x.logical_or(y)", torch.logical_or, DTYPES, gives=torch.bool)
elementwise("lshift", "x << y", torch.bitwise_left_shift, INTEGERS, gives=numeric, **SHIFT)
elementwise("rshift", "x >> y", torch.bitwise_right_shift, INTEGERS, gives=numeric, **SHIFT)
