"""Constants and arithmetic, where Triton's interpreter lacks them or differs from compiled code."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from fuzzer.backends.interpreter.dialect import IS_ASCEND, Handle, handle, scalar, unsigned
from fuzzer.backends.interpreter.externals import FUNCTIONS, function_for, integer_power
from fuzzer.dtypes import Array, widened
from fuzzer.errors import Unsupported

Method = Callable[..., Handle]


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


def _scaled(values: Handle, exponents: Handle | None, axis: int) -> Handle:
    """An operand of `dot_scaled`, in which each run of values along `axis` shares a power of two."""
    if exponents is None:
        return values
    powers = np.moveaxis(np.exp2(widened(exponents.data)), -1, axis)
    factors = handle(np.repeat(powers, values.data.shape[axis] // powers.shape[axis], axis), values.dtype)
    return handle(values.data * factors.data, values.dtype)


class Arithmetic:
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
    create_erf = _rounded(FUNCTIONS["erf"])
    create_rsqrt = _rounded(FUNCTIONS["rsqrt"])

    def create_clampf(self, values: Handle, low: Handle, high: Handle, propagate_nan: Any) -> Handle:
        lower, upper = (np.maximum, np.minimum) if propagate_nan == tl.PropagateNan.ALL else (np.fmax, np.fmin)
        return handle(lower(widened(low.data), upper(widened(values.data), widened(high.data))), values.dtype)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Handle], dtype: Any, is_pure: bool
    ) -> Handle:
        if symbol == "__hmf_powi" and operands[0].dtype.is_int():
            return handle(integer_power(operands[0].data, operands[1].data), dtype)
        return handle(function_for(symbol)(*(widened(each.data) for each in operands)), dtype)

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
