"""The elementwise functions of all dialects, on arrays of one type. The caller rounds a result to its own type."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.backends.emulator.hivm.numbers import to_float, unsigned
from fuzzer.backends.emulator.hivm.questions import NAN_OPERAND, ROUNDING, UNDEFINED, Ask
from fuzzer.dtypes import Array, bits, is_float
from fuzzer.errors import Unsupported

Function = Callable[..., Any]


def _on_bits(function: Function) -> Function:
    def apply(*operands: Array) -> Any:
        dtype = operands[0].dtype
        return np.asarray(function(*map(bits, operands))).view(dtype) if is_float(dtype) else function(*operands)

    return apply


def _on_unsigned(function: Function) -> Function:
    def apply(*operands: Array) -> Any:
        return function(*map(unsigned, operands))

    return apply


def _in_float64(function: Function) -> Function:
    def apply(*operands: Array) -> Any:
        return function(*(each.astype(np.float64) for each in operands))

    return apply


def _add(a: Array, b: Array) -> Any:
    return a ^ b if a.dtype.kind == "b" else a + b


def _subtract(a: Array, b: Array) -> Any:
    return a ^ b if a.dtype.kind == "b" else a - b


def _inverse_root(x: Array) -> Any:
    return 1 / np.sqrt(x)


def _multiply_add(a: Array, b: Array, c: Array) -> Any:
    return a * b + c


def _scale(x: Array, exponent: Array) -> Any:
    return x * np.exp2(exponent)


def _exponent(x: Array) -> Any:
    return np.floor(np.log2(np.abs(x)))


def _round_half_away(x: Array) -> Any:
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def _relu(x: Array) -> Any:
    return np.maximum(x, x.dtype.type(0))


def _power(base: Array, exponent: Array) -> Any:
    """As the library has it, a negative power of an integer is 0 unless the base is 1 or -1."""
    if is_float(base.dtype):
        return np.power(base.astype(np.float64), exponent.astype(np.float64))
    inverse = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, inverse, np.power(base, np.maximum(exponent, 0)))


def wide_product(a: Array, b: Array) -> tuple[Any, Any]:
    """The low and the high half."""
    high = np.asarray(a.astype(object) * b.astype(object) >> 8 * a.itemsize, object)
    return a * b, high.astype(a.dtype)


def _truncated_quotient(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


def _ceiling_quotient(a: Array, b: Array) -> Any:
    return a // b + (a % b != 0)


def _divided(function: Function, ask: Ask, a: Array, b: Array) -> Any:
    if b.all():
        return function(a, b)
    return np.where(b == 0, np.array(-ask(UNDEFINED)).astype(a.dtype), function(a, b))


def _shifted(function: Function, ask: Ask, a: Array, count: Array) -> Any:
    width = 8 * a.itemsize
    if (unsigned(count) >= width).any() and ask(UNDEFINED):
        count = count & (width - 1)
    return function(a, count)


def _approximated(function: Function, ask: Ask, *operands: Array) -> Any:
    exact = np.asarray(function(*(each.astype(np.float64) for each in operands)))
    return to_float(exact, operands[0].dtype, ("rint", "ceil", "floor")[ask(ROUNDING)])


def _vector_quotient(ask: Ask, a: Array, b: Array) -> Any:
    return _approximated(np.divide, ask, a, b) if is_float(a.dtype) else _divided(_truncated_quotient, ask, a, b)


def _remainder(ask: Ask, a: Array, b: Array) -> Any:
    return np.fmod(a, b) if is_float(a.dtype) else _divided(np.fmod, ask, a, b)


def _modulo(ask: Ask, a: Array, b: Array) -> Any:
    """Until a pass expands it, a float remainder has the divisor's sign, as in the front end's emulator."""
    return np.mod(a, b) if is_float(a.dtype) else _remainder(ask, a, b)


def _vector_extreme(with_nan: Function, without_nan: Function, ask: Ask, a: Array, b: Array) -> Any:
    result = with_nan(a, b)
    if is_float(a.dtype) and np.isnan(result).any() and ask(NAN_OPERAND):
        return without_nan(a, b)
    return result


def _vector_unequal(ask: Ask, a: Array, b: Array) -> Any:
    if is_float(a.dtype) and (np.isnan(a).any() or np.isnan(b).any()) and ask(NAN_OPERAND):
        return (a < b) | (a > b)
    return a != b


_LIBM: dict[str, Function] = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "sqrt": np.sqrt, "rsqrt": _inverse_root, "cbrt": np.cbrt, "rec recip reciprocal": np.reciprocal,
    "sin vsin": np.sin, "cos vcos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "atan2": np.arctan2, "sinh": np.sinh, "cosh": np.cosh, "tanh vtanh": np.tanh, "asinh": np.arcsinh,
    "acosh": np.arccosh, "atanh": np.arctanh, "erf verf": np.vectorize(math.erf, otypes="d"), "fma": _multiply_add,
    "ldexp": _scale, "ilogb": _exponent, "round": _round_half_away, "roundeven rint": np.rint, "floor": np.floor,
    "ceil": np.ceil, "trunc": np.trunc,
}  # fmt: skip
# Each key lists the names that the dialects have for one function.
_SETTLED: dict[str, Function] = {
    **{names: _in_float64(function) for names, function in _LIBM.items()},
    "add addi addf vadd": _add,
    "sub subi subf vsub": _subtract,
    "mul muli mulf vmul": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "negf": np.negative,
    "abs absf absi vabs": np.abs,
    "copysign": np.copysign,
    "relu vrelu": _relu,
    "pow powf powi fpowi ipowi vpow": _power,
    "max max_signed maxsi maxf maximumf": np.maximum,
    "min min_signed minsi minf minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "and andi vand": _on_bits(np.bitwise_and),
    "or ori vor": _on_bits(np.bitwise_or),
    "xor xori vxor": _on_bits(np.bitwise_xor),
    "vnot": _on_bits(np.invert),
    "select vsel": np.where,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite finite": np.isfinite,
    "eq veq": np.equal,
    "ne": np.not_equal,
    "lt vlt": np.less,
    "le vle": np.less_equal,
    "gt vgt": np.greater,
    "ge vge": np.greater_equal,
    "mulsi_extended mulext vmulext": wide_product,
}
# These take an `Ask` first.
_OPEN: dict[str, Function] = {
    "divsi": functools.partial(_divided, _truncated_quotient),
    "floordivsi": functools.partial(_divided, np.floor_divide),
    "ceildivsi": functools.partial(_divided, _ceiling_quotient),
    "remsi vmod": _remainder,
    "mod": _modulo,
    "shli vshl": functools.partial(_shifted, np.left_shift),
    "shrsi vshr": functools.partial(_shifted, np.right_shift),
    "div vdiv": _vector_quotient,
    "vexp": functools.partial(_approximated, np.exp),
    "vln": functools.partial(_approximated, np.log),
    "vsqrt": functools.partial(_approximated, np.sqrt),
    "vrsqrt": functools.partial(_approximated, _inverse_root),
    "vrec": functools.partial(_approximated, np.reciprocal),
    "vmax": functools.partial(_vector_extreme, np.maximum, np.fmax),
    "vmin": functools.partial(_vector_extreme, np.minimum, np.fmin),
    "vne": _vector_unequal,
}
# The same function as the signed one, on operands that are read as unsigned.
_UNSIGNED = {
    "divui div_unsigned": "divsi", "ceildivui": "ceildivsi", "remui modui vmodui": "remsi", "shrui": "shrsi",
    "umax maxui max_unsigned": "max", "umin minui min_unsigned": "min", "ult vult": "lt", "ule vule": "le",
    "ugt vugt": "gt", "uge vuge": "ge", "mului_extended mulextui vmulextui": "mulext",
}  # fmt: skip
_KEYS = {name: names for names in (*_SETTLED, *_OPEN, *_UNSIGNED) for name in names.split()}


def find(name: str, ask: Ask) -> Function:
    key = _KEYS.get(name)
    if key is None:
        raise Unsupported(f"the executor of the later passes has no function {name}")
    if key in _UNSIGNED:
        return _on_unsigned(find(_UNSIGNED[key], ask))
    return _SETTLED[key] if key in _SETTLED else functools.partial(_OPEN[key], ask)
