"""The math functions that a kernel calls by their symbol, and that compiled code takes from the device's library."""

import math
from collections.abc import Callable

import numpy as np

from fuzzer.backends.interpreter.dialect import unsigned
from fuzzer.dtypes import Array
from fuzzer.errors import Unsupported


def integer_power(base: Array, exponent: Array) -> Array:
    power = np.power(base, unsigned(exponent), dtype=unsigned(base).dtype, casting="unsafe")
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _round_half_away(values: Array) -> Array:
    whole = np.trunc(values)
    rounded: Array = np.copysign(whole + np.trunc(2 * (values - whole)), values)
    return np.where(np.isinf(values), values, rounded)


def _exponent(values: Array) -> Array:
    return np.where(np.isfinite(values) & (values != 0), np.frexp(values)[1] - 1, np.log2(np.abs(values)))


_NAMED_AS_IN_NUMPY = """sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt floor ceil trunc rint
    fabs fmod hypot copysign fmax fmin isnan isinf signbit"""
_INVERTED = "sin cos tan tan2 sinh cosh tanh"
# By the C name, from which triton-ascend's and NVIDIA's libdevice symbols are made.
FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERTED.split()},
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "ilogb": _exponent,
    "ldexp": lambda values, exponents: values * np.exp2(exponents),
    "nearbyint": np.rint,
    "pow": np.power,
    "recip": np.reciprocal,
    "relu": lambda values: np.maximum(values, 0),
    "round": _round_half_away,
    "rsqrt": lambda values: 1 / np.sqrt(values),
}


def function_for(symbol: str) -> Callable[..., Array]:
    name = symbol.removeprefix("__hmf_").removeprefix("__nv_").removeprefix("fast_")
    for suffix in ("", "f", "Dh", "d", "i", "if"):
        if name.removesuffix(suffix) in FUNCTIONS:
            return FUNCTIONS[name.removesuffix(suffix)]
    raise Unsupported(f"the interpreter has no library function {symbol}")
