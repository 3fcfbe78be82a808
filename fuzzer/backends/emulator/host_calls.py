"""The jobs that a running kernel hands to Python: sorting, rare functions, scaled products and printing."""

import math
import os
from collections.abc import Callable, Mapping
from mmap import mmap
from typing import Any

import ml_dtypes
import numpy as np
import torch

from fuzzer.backends.emulator.lowering.numbers import FLOAT_DTYPES
from fuzzer.backends.emulator.lowering.values import byte_size
from fuzzer.cases.storage import to_numpy, to_torch
from fuzzer.dtypes import Array


def _gamma(x: torch.Tensor) -> torch.Tensor:
    """Where it has no limit, the vendor chooses inf at the negative integers and -inf at -inf."""
    negative = torch.where(x == x.floor(), 1, 1 - 2 * (x.floor() % 2))
    finite = torch.where(x == 0, 1 / x, x.lgamma().exp() * torch.where(x < 0, negative, 1))
    return torch.where(x.isinf(), x, finite)


# The library functions that the host's libm lacks, or has only for wider types.
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in ("erfinv", "nextafter", "signbit", "isfinite")},
    **dict.fromkeys(("finite", "isfinited"), torch.isfinite),
    "cyl_bessel_i0": lambda x: torch.where(x.isinf(), torch.inf, x.i0()),  # torch has NaN there.
    "cyl_bessel_i1": torch.special.i1,
    "erfcx": torch.special.erfcx,
    "gamma": _gamma,
    "j0": torch.special.bessel_j0,
    "j1": torch.special.bessel_j1,
    "normcdf": torch.special.ndtr,
    "normcdfinv": torch.special.ndtri,
    "y0": torch.special.bessel_y0,
    "y1": torch.special.bessel_y1,
}
_SCALED_DTYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


def perform(call: Mapping[str, Any], arena: mmap, program: tuple[int, ...]) -> None:
    tensors = [_tensor(arena, *each) for each in call["tensors"]]
    if call["name"] == "sort":
        (np.flip(tensors[0], call["axis"]) if call["descending"] else tensors[0]).sort(call["axis"])
    elif call["name"] == "function":
        tensors[0][...] = evaluated(FUNCTIONS[call["function"]], *tensors[1:])
    elif call["name"] == "dot_scaled":
        with np.errstate(all="ignore"):
            _add_scaled_product(call, *tensors)
    elif os.environ.get("TRITON_DEVICE_PRINT", "").lower() in ("1", "true"):  # As on the card.
        print(f"program {program}:{call['prefix']}", *(_text(tensor, call["hex"]) for tensor in tensors))


def evaluated(function: Callable[..., torch.Tensor], *operands: Array) -> Array:
    """The next value depends on the type. All the others are worked out in float64 and rounded once."""
    values = [to_torch(each.copy()) for each in operands]
    return to_numpy(function(*(each if function is torch.nextafter else each.double() for each in values)))


def _add_scaled_product(call: Mapping[str, Any], total: Array, left: Array, right: Array, *scales: Array) -> None:
    """Each run of values along K shares a power of two. triton-ascend's is signed, and upstream's has a bias."""
    factors, exponents = [], iter(scales)
    for values, form, has_scale in zip(
        (left, right.swapaxes(-1, -2)), call["formats"], call["has_scales"], strict=True
    ):
        if form == "e2m1":  # Two to a byte, the first in the low bits.
            values = (np.stack([values, values >> 4], -1) & 0xF).reshape(*values.shape[:-1], -1)
        wide = values.view(_SCALED_DTYPES.get(form, values.dtype)).astype(np.float64)
        if has_scale:
            given = next(exponents)
            powers = given.view(ml_dtypes.float8_e8m0fnu).astype(np.float64) if call["is_biased"] else 2.0**given
            wide = wide * np.repeat(powers, wide.shape[-1] // powers.shape[-1], -1)
        factors.append(wide)
    total += factors[0] @ factors[1].swapaxes(-1, -2)


def _tensor(arena: mmap, base: int, element: str, shape: list[int]) -> Array:
    dtype = FLOAT_DTYPES.get(element, f"i{byte_size(element)}")
    return np.frombuffer(arena, dtype, math.prod(shape), base).reshape(shape)


def _text(tensor: Array, hexadecimal: bool) -> str:
    """Flat and with commas, which the vendor's tests expect of a card."""
    if hexadecimal:
        return ",".join(map(hex, tensor.view(f"u{tensor.itemsize}").flat))
    return ",".join(str(value) if tensor.dtype.kind == "i" else f"{float(value):.6f}" for value in tensor.flat)
