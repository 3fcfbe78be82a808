"""The jobs that a running kernel hands to Python: sorting, which NumPy does well, and printing."""

import math
import os
from collections.abc import Mapping
from mmap import mmap
from typing import Any

import numpy as np

from fuzzer.backends.emulator.lowering.numbers import FLOAT_DTYPES
from fuzzer.backends.emulator.lowering.values import byte_size
from fuzzer.dtypes import Array


def perform(call: Mapping[str, Any], arena: mmap, program: tuple[int, ...]) -> None:
    tensors = [_tensor(arena, *each) for each in call["tensors"]]
    if call["name"] == "sort":
        (np.flip(tensors[0], call["axis"]) if call["descending"] else tensors[0]).sort(call["axis"])
    elif os.environ.get("TRITON_DEVICE_PRINT", "").lower() in ("1", "true"):  # As on the card.
        print(f"program {program}:{call['prefix']}", *(_text(tensor, call["hex"]) for tensor in tensors))


def _tensor(arena: mmap, base: int, element: str, shape: list[int]) -> Array:
    dtype = FLOAT_DTYPES.get(element, f"i{byte_size(element)}")
    return np.frombuffer(arena, dtype, math.prod(shape), base).reshape(shape)


def _text(tensor: Array, hexadecimal: bool) -> str:
    """Flat and with commas, which the vendor's tests expect of a card."""
    if hexadecimal:
        return ",".join(map(hex, tensor.view(f"u{tensor.itemsize}").flat))
    return ",".join(str(value) if tensor.dtype.kind == "i" else f"{float(value):.6f}" for value in tensor.flat)
