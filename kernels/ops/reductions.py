"""Reductions and scans, along both axes of a tile, and products of tiles."""

import functools
import math

import torch
from forms import BITS, DTYPES, FLOATS, NON_FINITE, NUMBERS, ON_ASCEND, VALUES, numeric, tiled, without

from fuzzer import Choice, Tensor

TILE = Tensor("N 8 8", "T")
# Triton does not say where a NaN ranks.
ORDERED = Tensor("N 8 8", "T", exclude=(math.nan,))


def along_both_axes(name, call, reference, documented, result, x=TILE, gives=numeric):
    expression = f"{call.format(axis=0)}, {call.format(axis=1)}"
    tiled(name, expression, lambda x: (reference(x, 1), reference(x, 2)), documented, result, gives=gives, x=x)


def _fold(combine):
    return lambda x, axis: functools.reduce(combine, x.unbind(axis))


def _index(find):
    return lambda x, axis: find(x.to(numeric(x.dtype)), axis)


def _product(x, y):
    return x.float() @ y.float() if x.is_floating_point() else x.long() @ y.long()


def _product_dtype(dtype):
    return torch.float32 if dtype.is_floating_point else torch.int32


def _counts(x):
    return (x[:, :, None] == torch.arange(16)).sum(1)


along_both_axes("sum", "tl.sum(x, {axis})", torch.sum, VALUES, "8")
along_both_axes("xor_sum", "tl.xor_sum(x, {axis})", _fold(torch.bitwise_xor), BITS, "8")
# As in `tl.maximum`, a NaN loses to any number.
along_both_axes("max", "tl.max(x, {axis})", _fold(torch.fmax), VALUES, "8")
along_both_axes("min", "tl.min(x, {axis})", _fold(torch.fmin), VALUES, "8")
along_both_axes("argmax", "tl.argmax(x, {axis})", _index(torch.argmax), NUMBERS, "8", ORDERED, torch.int32)
along_both_axes("argmin", "tl.argmin(x, {axis})", _index(torch.argmin), NUMBERS, "8", ORDERED, torch.int32)
along_both_axes("reduce", "tl.reduce(x, {axis}, _larger)", torch.amax, VALUES, "8")

along_both_axes("cumsum", "tl.cumsum(x, {axis})", torch.cumsum, VALUES, "8 8")
along_both_axes("cumprod", "tl.cumprod(x, {axis})", torch.cumprod, VALUES, "8 8")
along_both_axes(
    "associative_scan",
    "tl.associative_scan(x, {axis}, _larger)",
    lambda x, axis: x.cummax(axis).values,
    without(DTYPES, "bfloat16"),
    "8 8",
)

# The vendor's table has `sort` as unsupported, though the compiler has it, for the last axis.
BOTH_WAYS = "tl.sort(x), tl.sort(x, descending=True)"
tiled("sort", BOTH_WAYS, lambda x: (x.sort().values, x.sort(descending=True).values), (), "8 8", x=ORDERED)
# Triton does not say what becomes of a value that has no bin.
BINNED = Tensor("N 64", "T", low=0, high=15)
tiled("histogram", "tl.histogram(x, 16)", _counts, ["int32", "uint32", "int64"], "16", gives=torch.int32, x=BINNED)

# Past this, sums of products overflow float32 or not according to their order, which is the compiler's to choose.
FACTOR = dict(low=-(2**60), high=2**60, also=NON_FINITE)
FACTORS = dict(gives=_product_dtype, x=Tensor("N 16 32", "T", **FACTOR), y=Tensor("N 32 16", "T", **FACTOR))
tiled("dot", "tl.dot(x, y, input_precision='ieee')", _product, (*FLOATS, "int8"), "16 16", **FACTORS)
if ON_ASCEND:
    # triton-ascend reads a scale as a signed exponent, where upstream's has a bias of 127.
    UNSCALED = "tl.dot_scaled(x, tl.zeros((16, 1), tl.int8), 'bf16', y, None, 'bf16')"
    tiled("dot_scaled", UNSCALED, _product, (), "16 16", **FACTORS, T=Choice("bfloat16"))
