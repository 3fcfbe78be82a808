"""What each op on values means, in NumPy. A result that two sound compilers could give differently is Invalid.

Integers have their own dtype, and wrap. Floats are held as float64 and must be exact in their type, so that neither
fusing nor reordering can change them. Pointers are int64 addresses.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fuzzer.dtypes import DTYPES, Array, finite_range
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.functions import FUNCTIONS, MODERATE, random_bits, uniform
from fuzzer.generator.tree import COMPARISONS, FLOATS, Expr, Invalid

_DIGITS = {"float16": 11, "bfloat16": 8, "float32": 24}
_LEAST_NORMAL = {"float16": 2.0**-14, "bfloat16": 2.0**-126, "float32": 2.0**-126}

_PLAIN: dict[str, Callable[..., Any]] = {
    **dict(zip(COMPARISONS, map(vars(operator).get, ("lt", "le", "gt", "ge", "eq", "ne")), strict=True)),  # type: ignore[arg-type]
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "~": np.invert,
    "and": np.logical_and,
    "or": np.logical_or,
    "neg": np.negative,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "where": np.where,
    "choose": np.where,
    "join": lambda one, other: np.stack([one, other], -1),
    "interleave": lambda one, other: np.stack([one, other], -1).reshape(*one.shape[:-1], -1),
    "cat": lambda one, other: np.concatenate([one, other]),
    **dict.fromkeys(("recast", "multibuffer", "debug_barrier"), lambda same: same),
}
_BUILT_IN_FOLDS = {"sum": "add", "cumsum": "add", "cumprod": "multiply", "max": "greater", "min": "least"}


def require(condition: Any, otherwise: str) -> None:
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise Invalid(otherwise)


def held(values: Any, dtype: str) -> Array:
    return np.asarray(values, np.float64 if dtype in FLOATS else DTYPES[dtype])


def exact(values: Array, dtype: str) -> Array:
    if dtype in FLOATS:
        require((_rounded(values, dtype) == values) | np.isnan(values), "a float would be rounded")
    return values


def require_summable(terms: Array, bound: Array, dtype: str) -> None:
    """That every sum of these terms is exact in any order, if none passes `bound`."""
    if dtype in FLOATS:
        unit = next((each for each in (1, 1 / 4, 1 / 16) if not np.fmod(terms, each).any()), 0)
        require(unit and (bound <= unit * 2 ** _DIGITS[dtype]), "a sum would be rounded")


def _rounded(values: Array, dtype: str) -> Array:
    rounded = values.astype(np.float32).astype(DTYPES[dtype]).astype(np.float64)
    require(~(np.abs(rounded) < _LEAST_NORMAL[dtype]) | (values == 0), "a device may flush a subnormal")
    return np.asarray(rounded)


def apply(node: Expr, args: list[Array]) -> Array:
    op, dtype = node.op, node.dtype
    if dtype == "bool":  # One bit wraps too.
        op = {"+": "^", "-": "^", "*": "&"}.get(op, op)
    if op not in _PLAIN:
        return np.asarray(_special_case(node, *args))
    result = np.asarray(_PLAIN[op](*args))
    if op in ("+", "-", "*"):
        if dtype in FLOATS:
            _require_exact_sum(op, result, *args)
            exact(result, dtype)
        elif node.is_static:
            require(int(result) == _PLAIN[op](*map(int, args)), "Python's integers do not wrap")
        elif op == "+" and any(each.op == "dot" for each in node.args):  # Triton makes an accumulator of the other.
            _require_no_overflow(*args)
    return result


def _require_exact_sum(op: str, result: Array, one: Array, other: Array) -> None:
    if op != "*":
        other = other if op == "+" else -other
        require(((result - one == other) & (result - other == one)) | ~np.isfinite(result), "a float would be rounded")


def _require_no_overflow(product: Array, start: Array) -> None:
    require(product.astype(np.int64) + start == product + start, "a GPU's accumulator saturates")


def _special_case(node: Expr, x: Array, *rest: Array) -> Any:
    dtype, y = node.dtype, rest[0] if rest else x
    match node.form:
        case ("offset" | "via_integer", *_):
            return x + y.astype(np.int64) * DTYPES[dtype].itemsize * (-1 if node.attrs == ("-",) else 1)
        case ("expand" | "reshape", _):
            return x.reshape(node.shape)
        case ("full" | "broadcast", shape):
            return np.broadcast_to(x, shape)
        case ("cast", _):
            return _cast(x, node.args[0].dtype, dtype)
        case ("saturate", _):
            return np.clip(x, *finite_range(DTYPES[dtype])).astype(DTYPES[dtype])
        case ("cast_toward_zero", _):
            require(~(np.abs(x) > finite_range(DTYPES[dtype])[1]), "devices differ on what overflows")
            fraction, exponent = np.frexp(x)
            return _rounded(np.ldexp(np.trunc(np.ldexp(fraction, _DIGITS[dtype])), exponent - _DIGITS[dtype]), dtype)
        case ("assume",):
            require(y, "what is assumed is false")
            return x
        case ("multiple_of", factor, is_contiguous):
            is_run = is_contiguous and x.shape == (factor,) and (np.diff(x) == 1).all()
            require(is_run and x[0] % factor == 0 if is_contiguous else x % factor == 0, "a hint is false")
            return x
        case ("rand" | "randint",):
            bits = random_bits(int(x), y)
            return uniform(bits) if node.op == "rand" else bits
        case ("histogram", (bins,)):
            require((x >= 0) & (x < bins), "a value has no bin")
            return np.bincount(x, minlength=bins).astype(np.int32)
        case ("topk", shape):
            require(x == x, "the place of a NaN in an order is open")
            return np.flip(np.sort(x), -1)[..., : shape[-1]]
        case ("minimum" | "maximum", propagates_nan):
            return getattr(np, node.op if propagates_nan else f"f{node.op[:3]}")(x, y)
        case ("//" | "%",) if dtype not in FLOATS:
            require((y != 0) & ((y != -1) | (x != finite_range(x.dtype)[0])), "the quotient is undefined")
            if (node.op, dtype) == ("%", "int64"):
                require(
                    all(each.min() >= -(2**24) and each.max() <= 2**24 for each in (x, y)), "Ascend's % has a limit"
                )
            return np.fmod(x, y) if node.op == "%" else (x - np.fmod(x, y)) // y
        case ("%",):
            require((x >= 0) & (y > 0) & (x < MODERATE) & (np.frexp(y)[0] == 0.5), "releases differ on float %")
            return exact(np.fmod(x, y), dtype)
        case ("/",):
            require((np.abs(np.frexp(y)[0]) == 0.5) & (np.abs(np.frexp(y)[1]) < 12), "a quotient is approximate")
            return exact(x / y, dtype)
        case ("<<" | ">>",):
            require((y >= 0) & (y < 8 * x.itemsize), "the shift is undefined")
            return x << y if node.op == "<<" else x >> y
        case ("cdiv",):
            require((x >= 0) & (y > 0) & (x < 2**30) & (y < 2**30), "cdiv is defined for moderate positive numbers")
            return -(-x // y)
        case ("umulhi",):
            require((x >= 0) & (y >= 0), "Ascend's umulhi takes no negative number")
            return (x.astype(np.uint64) * y.astype(np.uint64) >> 32).astype(x.dtype)
        case ("clamp",):
            require((y <= rest[1]) & ~np.isnan(x), "the clamp is undefined")
            return np.clip(x, y, rest[1])
        case ("fma",):
            _require_exact_sum("+", result := exact(x * y, dtype) + rest[1], x * y, rest[1])
            return exact(result, dtype)
        case ("div_rn" | "sqrt_rn",):
            require(y != 0 if rest else ~(x < 0), "the sign of a zero would decide")
            return _rounded(x / y if rest else np.sqrt(x), dtype)
        case ("bitcast", _):
            return _bitcast(node, x)
        case ("permute", order):
            return x.transpose(order)
        case ("flip", axis):
            return np.flip(x, axis)
        case ("sort", axis, is_descending):
            require(axis == x.ndim - 1 and x == x, "only numbers are sorted, along the last axis")
            return np.flip(np.sort(x), -1) if is_descending else np.sort(x)
        case ("split", half):
            return x[..., half]
        case ("gather", axis):
            require((y >= 0) & (y < x.shape[axis]), "an index is outside its tile")
            return np.take_along_axis(x, y, axis)
        case ("extract_slice", shape, step):
            return x[_window(x, rest, (step * (shape[0] - 1) + 1, *shape[1:]))][::step]
        case ("get_element",):
            return x[_window(x, rest, (1,) * x.ndim)].reshape(node.shape)
        case ("insert_slice",):
            (result := x.copy())[_window(x, rest[1:], y.shape)] = y
            return result
        case ("dot",):
            left, right, start = held(x, dtype), held(y, dtype), rest[1] if rest[1:] else held(0, dtype)
            for terms in (4 * left, 4 * right, start):
                require_summable(terms, 16 * (np.abs(left) @ np.abs(right) + np.abs(start)), dtype)
            require(dtype not in FLOATS or not (np.fmod(4 * left, 1).any() or np.fmod(4 * right, 1).any()), "rounding")
            if dtype not in FLOATS:
                _require_no_overflow(left @ right, start)
            return left @ right + start
        case ("reduce" | "scan", *_):
            return _fold(node, [x, *rest])
    return _function(node, x, *rest)


def _function(node: Expr, *args: Array) -> Array:
    function = FUNCTIONS[node.op]
    require(function.is_defined(*args), "a function is off its usual range")
    result = held(function.meaning(*args), node.dtype)
    if node.type.kind == "rounded":
        require(np.abs(result) < 2.0**100, "an approximation is off its usual range")
    return result


def _window(tile: Array, starts: tuple[Array, ...], sizes: tuple[int, ...]) -> tuple[slice, ...]:
    spans = [slice(int(start), int(start) + size) for start, size in zip(starts, sizes, strict=True)]
    for span, size in zip(spans, tile.shape, strict=True):
        require(span.start >= 0 and span.stop <= size, "no slice")
    return tuple(spans)


def _cast(x: Array, source: str, dtype: str) -> Any:
    if dtype == "bool":
        return x != 0
    if dtype == "float32" and source not in FLOATS:
        return x.astype(np.float32).astype(np.float64)
    if dtype in FLOATS:
        # From a wide integer, a half float may be rounded once or twice.
        require(source in FLOATS or (x >= -(2**24)) & (x <= 2**24), "a cast would round twice")
        return _rounded(x.astype(np.float64), dtype)
    if source in FLOATS:
        least, most = finite_range(DTYPES[dtype])
        require((np.abs(x) < most) & (x >= least), "the float is outside the integer's range")
    return x.astype(DTYPES[dtype])


def _bitcast(node: Expr, x: Array) -> Array:
    source = node.args[0]
    if node.dtype in FLOATS:
        result = x.copy().view(DTYPES[node.dtype]).astype(np.float64)
        require(result == result, "a NaN's bits are open")
        return _rounded(result, node.dtype)
    require((x == x) & ((x != 0) | (source.op == "abs")), "the bits of a NaN and the sign of a zero are open")
    return x.astype(DTYPES[source.dtype]).view(DTYPES[node.dtype])


def _fold(node: Expr, operands: list[Array]) -> Array:
    how, axis, flag, result = node.attrs
    name, dtype = how.split()[0], node.args[0].dtype
    lines = [each.ravel() if axis is None else np.moveaxis(each, axis, 0) for each in operands]
    require(all((each == each).all() for each in lines), "the place of a NaN in an order is open")
    if name.startswith("arg"):
        best = getattr(lines[0], name[3:])(0)
        require(not how.endswith("untied") or (lines[0] == best).sum(0) == 1, "a tie may go either way")
        return np.asarray(getattr(lines[0], name)(0), np.int32).reshape(node.shape)
    if name == "xor_sum":
        return np.asarray(np.bitwise_xor.reduce(lines[0], 0)).reshape(node.shape)
    name = _BUILT_IN_FOLDS.get(name, name)
    for each in lines if dtype in FLOATS else ():
        if name in ("multiply", "recurrence"):
            require(np.fmod(each, 1) == 0, "a product would be rounded")
            require_summable(each, np.maximum(np.abs(lines[0]), 1).prod(0) * np.abs(each).sum(0), dtype)
        elif name in ("add", "add_and_count", "two_sums", "three_sums"):
            require_summable(each, np.abs(each).sum(0) + len(each), dtype)
    is_reversed = node.op == "scan" and flag
    lanes = list(zip(*(each[::-1] if is_reversed else each for each in lines), strict=True))
    totals = lanes[:1]
    for lane in lanes[1:]:
        totals.append(COMBINERS[name].meaning(*totals[-1], *lane))
    if node.op == "reduce":
        return held(totals[-1][result], dtype).reshape(node.shape)
    steps = held([each[result] for each in totals], dtype)
    return np.moveaxis(steps[::-1] if is_reversed else steps, 0, axis)
