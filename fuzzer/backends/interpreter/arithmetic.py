"""The operations on values, where Triton's interpreter lacks them or differs from compiled code."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from fuzzer.backends.interpreter.dialect import IS_ASCEND, Handle, handle, numpy_type, plain, scalar, unsigned
from fuzzer.dtypes import Array, bits, widened
from fuzzer.errors import Unsupported

Method = Callable[..., Handle]
_erf = np.vectorize(math.erf, otypes=[np.float64])


def _exact(function: Callable[..., Array], read: Callable[[Array], Array] = np.asarray) -> Method:
    return lambda self, *operands: handle(function(*(read(each.data) for each in operands)), operands[0].dtype)


def _rounded(function: Callable[..., Array]) -> Method:
    """Computed in float64 and rounded once."""
    return _exact(function, widened)


def _comparison(function: Callable[..., Array], read: Callable[[Array], Array] = np.asarray) -> Method:
    return lambda self, left, right: TensorHandle(function(read(left.data), read(right.data)), tl.int1)


def _constant(dtype: Any) -> Method:
    return lambda self, value: scalar(value, dtype)


def _quotient(left: Array, right: Array) -> Array:
    """Rounds toward zero. Division by zero gives 0."""
    quotient: Array = (left - np.fmod(left, right)) // right
    return quotient


def _high_product(left: Array, right: Array) -> Array:
    product: Array = (left.astype(object) * right.astype(object)) >> (8 * left.itemsize)
    return product.astype(left.dtype)


def _to_integer(values: Array, dtype: np.dtype[Any]) -> Array:
    """Saturates, and NaN gives 0. The language leaves both open."""
    limits = np.iinfo(dtype)
    wide = widened(values)
    too_high = wide >= float(limits.max)
    inside = np.where(too_high | np.isnan(wide), 0, np.maximum(wide, limits.min)).astype(dtype)
    return np.where(too_high, dtype.type(limits.max), inside)


def _from_float(source: Handle, dtype: Any, target: np.dtype[Any]) -> Handle:
    """As on the emulator, a narrow type is reached through int32, and so wraps."""
    result = handle(_to_integer(source.data, target if target.itemsize >= 4 else np.dtype(np.int32)), dtype)
    result.set_attr("saturated", lambda: _to_integer(source.data, target))
    return result


def _scaled(values: Handle, exponents: Handle | None, axis: int) -> Handle:
    """An operand of `dot_scaled`, in which each run of values along `axis` shares a power of two."""
    if exponents is None:
        return values
    powers = np.moveaxis(np.exp2(widened(exponents.data)), -1, axis)
    factors = handle(np.repeat(powers, values.data.shape[axis] // powers.shape[axis], axis), values.dtype)
    return handle(values.data * factors.data, values.dtype)


def _integer_power(base: Array, exponent: Array) -> Array:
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
_LIBRARY: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERTED.split()},
    "erf": _erf,
    "ilogb": _exponent,
    "ldexp": lambda values, exponents: values * np.exp2(exponents),
    "nearbyint": np.rint,
    "pow": np.power,
    "recip": np.reciprocal,
    "relu": lambda values: np.maximum(values, 0),
    "round": _round_half_away,
    "rsqrt": lambda values: 1 / np.sqrt(values),
}


def _library_function(symbol: str) -> Callable[..., Array]:
    name = symbol.removeprefix("__hmf_").removeprefix("__nv_").removeprefix("fast_")
    for suffix in ("", "f", "Dh", "d", "i", "if"):
        if name.removesuffix(suffix) in _LIBRARY:
            return _LIBRARY[name.removesuffix(suffix)]
    raise Unsupported(f"the interpreter has no library function {symbol}")


def _window(offsets: Sequence[Handle], sizes: Sequence[Any], strides: Sequence[Any], whole: Array) -> tuple[Array, ...]:
    axes = [
        int(offset.data.flat[0]) + plain(stride) * np.arange(plain(size))
        for offset, size, stride in zip(offsets, sizes, strides, strict=True)
    ]
    for axis, length in zip(axes, whole.shape, strict=True):
        _require_inside(axis, length)
    return np.ix_(*axes)


def _require_inside(indices: Array, length: int) -> None:
    if indices.min() < 0 or indices.max() >= length:
        raise Unsupported("an index lies outside its tile, and the language does not say what that gives")


class Arithmetic(InterpreterBuilder):  # type: ignore[misc]
    get_int8 = get_uint8 = _constant(tl.int8)
    get_int16 = get_uint16 = _constant(tl.int16)
    get_int32 = get_uint32 = _constant(tl.int32)
    get_int64 = get_uint64 = _constant(tl.int64)
    get_fp16 = _constant(tl.float16)
    get_bf16 = _constant(tl.bfloat16)
    get_fp32 = _constant(tl.float32)

    def get_int1_ty(self) -> Any:
        return tl.int1

    def get_null_value(self, dtype: Any) -> Handle:
        return handle(np.zeros(1), dtype)

    def get_all_ones_value(self, dtype: Any) -> Handle:
        return scalar(-1, dtype)

    # On one bit, a sum wraps too.
    create_add = _exact(lambda left, right: left ^ right if left.dtype == bool else left + right)
    create_sub = _exact(lambda left, right: left ^ right if left.dtype == bool else left - right)
    create_sdiv = _exact(_quotient)
    create_udiv = _exact(np.floor_divide, unsigned)
    create_urem = _exact(np.fmod, unsigned)
    create_shl = _exact(np.left_shift)
    create_lshr = _exact(np.right_shift, unsigned)
    create_ashr = _exact(np.right_shift)
    create_minui = _exact(np.minimum, unsigned)
    create_maxui = _exact(np.maximum, unsigned)
    create_umulhi = _exact(_high_product, unsigned)

    create_icmpULT = _comparison(np.less, unsigned)
    create_icmpULE = _comparison(np.less_equal, unsigned)
    create_icmpUGT = _comparison(np.greater, unsigned)
    create_icmpUGE = _comparison(np.greater_equal, unsigned)
    create_icmpSLT = create_fcmpOLT = _comparison(np.less)
    create_icmpSLE = create_fcmpOLE = _comparison(np.less_equal)
    create_icmpSGT = create_fcmpOGT = _comparison(np.greater)
    create_icmpSGE = create_fcmpOGE = _comparison(np.greater_equal)
    create_icmpEQ = create_fcmpOEQ = _comparison(np.equal)
    create_icmpNE = create_fcmpUNE = _comparison(np.not_equal)

    create_minnumf = _rounded(np.fmin)
    create_maxnumf = _rounded(np.fmax)
    # Upstream's `%` takes the dividend's sign, as C's does, and triton-ascend's the divisor's, as torch's does.
    create_frem = _rounded(np.fmod)
    create_mod = _rounded(np.remainder)
    create_fma = _rounded(lambda left, right, addend: left * right + addend)
    create_fabs = _exact(np.abs)
    create_exp = _rounded(np.exp)
    create_exp2 = _rounded(np.exp2)
    create_log = _rounded(np.log)
    create_log2 = _rounded(np.log2)
    create_sin = _rounded(np.sin)
    create_cos = _rounded(np.cos)
    create_tanh = _rounded(np.tanh)
    create_erf = _rounded(_erf)
    create_rsqrt = _rounded(_LIBRARY["rsqrt"])

    def create_clampf(self, values: Handle, low: Handle, high: Handle, propagate_nan: Any) -> Handle:
        lower, upper = (np.maximum, np.minimum) if propagate_nan == tl.PropagateNan.ALL else (np.fmax, np.fmin)
        return handle(lower(widened(low.data), upper(widened(values.data), widened(high.data))), values.dtype)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Handle], dtype: Any, is_pure: bool
    ) -> Handle:
        if symbol == "__hmf_powi" and operands[0].dtype.is_int():
            return handle(_integer_power(operands[0].data, operands[1].data), dtype)
        return handle(_library_function(symbol)(*(widened(each.data) for each in operands)), dtype)

    def create_dot(self, left: Handle, right: Handle, total: Handle, precision: Any, imprecise: int) -> Handle:
        # float64 holds every sum of int8 products exactly, and NumPy multiplies it far faster than integers.
        wide = np.float32 if total.dtype.is_floating() and total.data.itemsize <= 4 else np.float64
        product = left.data.astype(wide) @ right.data.astype(wide) + total.data.astype(wide)
        return handle(product.astype(np.int64) if total.dtype.is_int() else product, total.dtype)

    def create_dot_scaled(self, *operands: Any) -> Handle:
        if not IS_ASCEND:
            raise Unsupported("the interpreter has no dot_scaled")
        left, left_scales, _, right, right_scales, _, total = operands
        return self.create_dot(_scaled(left, left_scales, -1), _scaled(right, right_scales, -2), total, None, 0)

    def create_fp_ext(self, source: Handle, dtype: Any) -> Handle:
        return handle(source.data, dtype)

    create_fp_trunc = create_si_to_fp = create_fp_ext

    def create_ui_to_fp(self, source: Handle, dtype: Any) -> Handle:
        return handle(unsigned(source.data), dtype)

    def create_fp_to_si(self, source: Handle, dtype: Any) -> Handle:
        return _from_float(source, dtype, numpy_type(dtype))

    def create_fp_to_ui(self, source: Handle, dtype: Any) -> Handle:
        return _from_float(source, dtype, np.dtype(f"u{numpy_type(dtype).itemsize}"))

    def create_int_cast(self, source: Handle, dtype: Any, is_signed: bool) -> Handle:
        result = handle(source.data if is_signed else unsigned(source.data), dtype)
        if result.data.itemsize < source.data.itemsize:
            limits = np.iinfo(result.data.dtype)
            result.set_attr("saturated", lambda: np.clip(source.data, limits.min, limits.max))
        return result

    def get_str_attr(self, text: str) -> str:
        return text

    def create_annotation(self, target: Handle, name: str, value: object) -> None:
        """`overflow_mode` arrives as a note on a cast that is already done. Other notes are only hints."""
        if (name, value) == ("overflow_mode", "saturate") and "saturated" in target.attr:
            target.data = handle(target.attr["saturated"](), target.dtype).data

    def create_fp_to_fp(self, source: Handle, dtype: Any, rounding: Any) -> Handle:
        wide = widened(source.data)
        nearest = handle(wide, dtype)
        if rounding is None or rounding.name != "RTZ":
            return nearest
        # One step down in the bits is one step toward zero.
        overshot = np.abs(widened(nearest.data)) > np.abs(wide)
        return TensorHandle((bits(nearest.data) - overshot).view(nearest.data.dtype), nearest.dtype)

    def create_bitcast(self, source: Handle, dtype: Any) -> Handle:
        return TensorHandle(source.data.view(numpy_type(dtype)), dtype.scalar)

    create_int_to_ptr = create_ptr_to_int = create_bitcast

    def create_splat(self, first: Any, second: Any) -> Handle:
        # Upstream passes a type and a value, triton-ascend a value and a shape.
        value, shape = (first, second) if isinstance(first, TensorHandle) else (second, first.shape)
        return TensorHandle(np.full([plain(size) for size in shape], value.data.flat[0]), value.dtype)

    def create_make_range(self, *arguments: Any) -> Handle:
        # Upstream passes a type first, and triton-ascend's `set_element` leaves a bound wrapped.
        return handle(np.arange(*map(plain, arguments[-2:])), tl.int32)

    def create_broadcast(self, source: Handle, shape: Sequence[Any]) -> Handle:
        return TensorHandle(np.broadcast_to(source.data, [plain(size) for size in shape]), source.dtype)

    def create_split(self, source: Handle) -> tuple[Handle, ...]:
        return tuple(TensorHandle(np.atleast_1d(source.data[..., half]), source.dtype) for half in (0, 1))

    def create_histogram(self, source: Handle, bins: Any, mask: Handle | None = None) -> Handle:
        counted = (source.data >= 0) & (source.data < plain(bins)) & (True if mask is None else mask.data)
        return handle(np.bincount(source.data[counted], minlength=plain(bins)), tl.int32)

    def create_gather(self, source: Handle, indices: Handle, axis: int) -> Handle:
        _require_inside(indices.data, source.data.shape[axis])
        return TensorHandle(np.take_along_axis(source.data, indices.data, axis), source.dtype)

    def create_flip(self, source: Handle, axis: int) -> Handle:
        return TensorHandle(np.flip(source.data, axis), source.dtype)

    def create_sort(self, source: Handle, axis: int, descending: bool) -> Handle:
        keys = widened(source.data) if source.dtype.is_floating() else source.data  # NaN sorts last, as in torch.
        ascending = np.take_along_axis(source.data, np.argsort(keys, axis, kind="stable"), axis)
        return TensorHandle(np.flip(ascending, axis) if descending else ascending, source.dtype)

    def create_extract_slice(self, whole: Handle, offsets: list[Handle], sizes: Any, strides: Any) -> Handle:
        return TensorHandle(whole.data[_window(offsets, sizes, strides, whole.data)], whole.dtype)

    def create_insert_slice(
        self, whole: Handle, part: Handle, offsets: list[Handle], sizes: Any, strides: Any
    ) -> Handle:
        data = whole.data.copy()
        data[_window(offsets, sizes, strides, data)] = part.data
        return TensorHandle(data, whole.dtype)

    def create_extract_scalar(self, whole: Handle, indices: list[Handle]) -> Handle:
        ones = [1] * len(indices)
        return TensorHandle(self.create_extract_slice(whole, indices, ones, ones).data.reshape(1), whole.dtype)
