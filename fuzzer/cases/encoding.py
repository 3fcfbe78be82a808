"""Cases as JSON and raw bytes, bit for bit. Reading one back runs no code and needs no torch."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.dtypes import DTYPES
from fuzzer.layout import Layout


@dataclass(frozen=True)
class Opaque:
    """Stands for a value that is not plain data, such as a torch dtype. The target supplies it again."""

    text: str

    def __repr__(self) -> str:
        return self.text


def portable(value: object) -> object:
    """The value as plain data, which can be stored and sent to a process that has neither torch nor the target."""
    if value is None or type(value) in (bool, int, float, str, TensorData, Alias, Layout, Opaque):
        return value
    if isinstance(value, np.generic):
        return portable(value.item())
    if isinstance(value, tuple | list):
        return tuple(map(portable, value))
    # A function's or an object's own text holds its address.
    return Opaque(getattr(value, "__qualname__", None) or repr(value).partition(" at 0x")[0])


def portable_case(case: Case) -> Case:
    inputs = {name: portable(value) for name, value in case.inputs.items()}
    return replace(case, inputs=inputs, earlier=tuple(map(portable_case, case.earlier)))


def encode(case: Case, prefix: str = "") -> tuple[dict[str, Any], dict[str, bytes]]:
    """A JSON description, and each tensor's elements in row-major order, little-endian."""
    inputs = {name: to_json(value) for name, value in case.inputs.items()}
    description: dict[str, Any] = {"inputs": inputs, "seed": case.seed, "derived": sorted(case.derived)}
    description |= {"large": True} if case.is_large else {}
    elements = {prefix + name: tensor.values.tobytes() for name, tensor in case.tensors.items()}
    for index, call in enumerate(case.earlier):
        described, more = encode(call, f"{index}:")
        description.setdefault("earlier", []).append(described)
        elements |= more
    return description, elements


def decode(description: dict[str, Any], elements: dict[str, bytes], prefix: str = "") -> Case:
    described = description["inputs"].items()
    inputs = {name: _from_json(value, elements.get(prefix + name, b"")) for name, value in described}
    earlier = (decode(call, elements, f"{index}:") for index, call in enumerate(description.get("earlier", ())))
    return Case(
        inputs,
        description["seed"],
        frozenset(description["derived"]),
        earlier=tuple(earlier),
        is_large=bool(description.get("large")),
    )


def fingerprint(case: Case) -> bytes:
    description, elements = encode(case)
    return hashlib.sha1(b"".join([json.dumps(description).encode(), *elements.values()])).digest()


def to_json(value: object) -> Any:
    """A portable value, less a tensor's elements. JSON has no NaN or infinity, so they are tagged."""
    match value:
        case TensorData(values, strides, offset):
            period = {"period": values.size} if value.repeated_to else {}
            return {"dtype": values.dtype.name, "shape": value.shape, "strides": strides, "offset": offset, **period}
        case Alias():
            return asdict(value)
        case Layout():
            return {"layout": [to_json(value.shape), to_json(value.stride)]}
        case Opaque(text):
            return {"opaque": text}
        case tuple():
            return [to_json(part) for part in value]
        case float() if not math.isfinite(value):
            return {"float": str(value)}
    return value


def _from_json(value: Any, elements: bytes) -> Any:
    match value:
        case {"base": base, "dtype": dtype, "shape": shape, "strides": strides, "offset": offset}:
            return Alias(base, dtype, tuple(shape), tuple(strides), offset)
        case {"dtype": dtype, "shape": shape, "period": period}:
            return TensorData.periodic(np.frombuffer(elements, DTYPES[dtype]).reshape(period).copy(), tuple(shape))
        case {"dtype": dtype, "shape": shape, "strides": strides, "offset": offset}:
            return TensorData(np.frombuffer(elements, DTYPES[dtype]).reshape(shape).copy(), tuple(strides), offset)
        case {"layout": parts}:
            return Layout(*(_from_json(part, b"") for part in parts))
        case {"opaque": text}:
            return Opaque(text)
        case {"float": text}:
            return float(text)
        case list():
            return tuple(_from_json(part, b"") for part in value)
    return value
