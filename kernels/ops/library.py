"""The vendor's libdevice, less what it only re-exports. A function's documented dtypes are those that it checks for."""

import math

import torch
from forms import FLOATS, HAS_OLD_NAMES, NON_FINITE, NUMBERS, ON_ASCEND, VALUES, elementwise, numeric, tiled

from fuzzer import Choice, Derived, Tensor

SINGLE = ("float32",)
NO_BFLOAT = ("float32", "float16")


def _round(x):
    """Halves go away from zero, as in C."""
    return x.trunc() + (2 * x.frac()).trunc().nan_to_num(0.0)


def _gamma(x):
    """With the vendor's choices where there is no limit: inf at the negative integers, and -inf at -inf."""
    is_negative = torch.where(x == x.floor(), (x == 0) & x.signbit() | x.isneginf(), (x < 0) & (x.floor() % 2 == 1))
    size = x.lgamma().exp()
    return torch.where(is_negative, -size, size)


def _ldexp(x, y):
    """In three steps, since the whole power of two may be no float32."""
    third = y.long().div(3, rounding_mode="trunc")
    return x.float() * third.exp2() * third.exp2() * (y.long() - 2 * third).exp2()


def _places(shape):
    """Indices along an axis of 8. One outside it is undefined."""
    return Tensor(shape, "int32", low=0, high=7)


def _set_element(x, y, z):
    return torch.where(torch.arange(8) == z[:, None], y[:, None], x)


def _select_rows(x, y):
    return x.gather(1, y.long()[:, :, None].expand(-1, -1, 16))


def _put_row(x, y, z):
    return torch.where(torch.arange(8)[:, None] == z[:, None], x, y)


SCALAR, ROW, TILE = Tensor("N", "T"), Tensor("N 8", "T"), Tensor("N 8 16", "T")
SELECT_ROWS = "libdevice.index_select_simd(x_ptr + tl.program_id(0) * 128, 0, y, [8, 16], [-1, 0], [-1, 16])"
GATHER = "libdevice.gather_out_to_ub(x_ptr + tl.program_id(0) * 8, y, 8, 0, (1,), (4,), (0,))"
PUT_ROW = "libdevice.index_put(y_ptr + tl.program_id(0) * 128, z, x, 0, (8, 16), (0, 0))"
# Zero, the infinities and NaN have no exponent.
HAS_EXPONENT = dict(x=Tensor("N", "T", low=-math.inf, exclude=(0,)))
# `ldexp` takes its whole exponent as a float. These carry any float32 from overflow to underflow.
WHOLE_EXPONENT = dict(
    exponent=Tensor("N", "int32", low=-280, high=280), y=Derived(lambda x, exponent: exponent.to(x.dtype))
)
# An integer has no negative powers.
POWER = dict(LEAST=Derived(lambda T: -math.inf if T in FLOATS else 0), y=Tensor("N", "T", low="LEAST", also=NON_FINITE))


def function(name, operands, reference, documented, **options):
    elementwise(name, f"libdevice.{name}({operands})", reference, documented, **options)


if ON_ASCEND:
    function("acos", "x", torch.acos, FLOATS)
    function("acosh", "x", torch.acosh, FLOATS)
    function("asin", "x", torch.asin, SINGLE)
    function("asinh", "x", torch.asinh, FLOATS)
    function("atan", "x", torch.atan, NO_BFLOAT)
    function("atanh", "x", torch.atanh, FLOATS)
    function("copysign", "x, y", torch.copysign, SINGLE)
    function("cosh", "x", torch.cosh, FLOATS)
    function("cyl_bessel_i0", "x", lambda x: x.i0().where(~x.isinf(), math.inf), NO_BFLOAT)
    function("erfinv", "x", torch.erfinv, SINGLE)
    function("expm1", "x", torch.expm1, FLOATS)
    function("gamma", "x", _gamma, SINGLE)
    function("hypot", "x, y", torch.hypot, FLOATS)
    function("ilogb", "x", lambda x: x.frexp().exponent - 1, NO_BFLOAT, **HAS_EXPONENT)
    function("isinf", "x", torch.isinf, FLOATS, gives=torch.bool)
    function("isnan", "x", torch.isnan, FLOATS, gives=torch.bool)
    function("ldexp", "x, y", _ldexp, NO_BFLOAT, **WHOLE_EXPONENT)
    function("lgamma", "x", torch.lgamma, SINGLE)
    function("log10", "x", torch.log10, SINGLE)
    function("log1p", "x", torch.log1p, NO_BFLOAT)
    function("nearbyint", "x", torch.round, SINGLE)
    function("nextafter", "x, y", torch.nextafter, FLOATS)
    function("pow", "x, y", torch.pow, NUMBERS, gives=numeric, **POWER)
    function("reciprocal", "x", torch.reciprocal, NO_BFLOAT)
    function("relu", "x", torch.relu, NO_BFLOAT)
    function("round", "x", _round, SINGLE)
    function("signbit", "x", torch.signbit, NO_BFLOAT, gives=torch.bool)
    function("sinh", "x", torch.sinh, FLOATS)
    function("tan", "x", torch.tan, NO_BFLOAT)
    function("trunc", "x", torch.trunc, SINGLE)
    elementwise("libdevice_tanh", "libdevice.tanh(x)", torch.tanh, NO_BFLOAT)
    tiled("libdevice_flip", "libdevice.flip(x, 0)", lambda x: x.flip(1), VALUES, "8", x=ROW)
if ON_ASCEND and not HAS_OLD_NAMES:
    function("atan2", "x, y", torch.atan2, FLOATS)
    function("rint", "x", torch.round, FLOATS)
if HAS_OLD_NAMES:  # Later releases lack these, or give them other parameters.
    tiled("set_element", "libdevice.set_element(x, z, y)", _set_element, VALUES, "8", x=ROW, y=SCALAR, z=_places("N"))
    tiled("index_select_simd", SELECT_ROWS, _select_rows, VALUES, "4 16", x=TILE, y=_places("N 4"))
    tiled("gather_out_to_ub", GATHER, lambda x, y: x.gather(1, y.long()), FLOATS, "4", x=ROW, y=_places("N 4"))
    tiled("index_put", PUT_ROW, _put_row, FLOATS, None, x=Tensor("N 1 16", "T"), y=TILE, z=_places("N 1"))
    # These three are stubs, which raise for any dtype.
    elementwise("libdevice_atan2", "libdevice.atan2(x, y)", torch.atan2, (), T=Choice(*SINGLE))
    function("div_rz", "x, y", torch.div, (), T=Choice(*SINGLE))
    function("fmod", "x, y", torch.fmod, (), T=Choice(*SINGLE))
