"""A case's values as Python source, bit for bit. Whatever a corpus holds comes out as data."""

import base64
import itertools
import math
import re
import textwrap
import zlib

import numpy as np

from fuzzer.cases.case import Alias, TensorData, dense_strides
from fuzzer.cases.encoding import Opaque
from fuzzer.dtypes import DTYPES, Array, bits, is_float
from fuzzer.errors import CorpusError
from fuzzer.layout import Layout
from fuzzer.reports.values import runs

_MOST_WRITTEN_OUT = 1024  # Values, with a run of equal ones counted once. More are packed.
_SHORTEST_RUN = 8
_MOST_SUMMED = 32  # A sum of lists reads better, but its syntax tree is as deep as it is long.
_WIDTH = 100


class NotPlainData(Exception):
    """Only the target can make this value again."""


def literal(value: object) -> str:
    match value:
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case None | bool() | int() | float() | str():
            return repr(value)
        case tuple() | list():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case Layout():
            return f"Layout({literal(value.shape)}, {literal(value.stride)})"
        case Opaque(text) if re.fullmatch(r"(torch|triton\.language)\.[a-z]\w*", str(text), re.ASCII):
            return text
        case Alias(base, dtype, shape, strides, offset):
            if dtype not in DTYPES:
                raise CorpusError(f"a view of {base} has an unknown dtype: {dtype!r}")
            return f"ViewOf({literal(base)}, torch.{dtype}, {literal(shape)}, {literal(strides)}, {literal(offset)})"
        case TensorData():
            return _tensor(value)
    raise NotPlainData(repr(value))


def _tensor(tensor: TensorData) -> str:
    parts = [f"torch.{tensor.values.dtype.name}", f"shape={literal(tensor.shape)}"]
    parts += [f"strides={literal(tensor.strides)}"] * (tensor.strides != dense_strides(tensor.shape))
    parts += [f"offset={literal(tensor.offset)}"] * bool(tensor.offset)
    form, values = ", ".join(parts), _values(tensor.values.ravel())
    if len(form + values) < _WIDTH - 20:
        return f"Stored({form}, values={values})"
    wrapped = textwrap.fill(values, _WIDTH, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False)
    return f"Stored(\n    {form},\n    values={wrapped},\n)"


def _values(flat: Array) -> str:
    starts, lengths = runs(flat)
    if len(starts) > _MOST_WRITTEN_OUT:
        packed = base64.b64encode(zlib.compress(flat.tobytes())).decode()
        return " ".join(repr(packed[start : start + 88]) for start in range(0, len(packed), 88))
    spelt = [(_element(flat[start : start + 1]), int(length)) for start, length in zip(starts, lengths, strict=True)]
    pieces = []
    for is_long, group in itertools.groupby(spelt, lambda run: run[1] >= _SHORTEST_RUN):
        if is_long:
            pieces += [f"[{text}] * {length}" for text, length in group]
        else:
            pieces.append(f"[{', '.join(text for text, length in group for _ in range(length))}]")
    if len(pieces) > _MOST_SUMMED:
        return f"[{', '.join(f'*{piece}' for piece in pieces)}]"
    return " + ".join(pieces) or "[]"


def _element(one: Array) -> str:
    if not is_float(one.dtype):
        return repr(one.item())
    with np.errstate(all="ignore"):
        exact = float(one.astype(np.float64)[0])
        short = float(str(np.float32(exact)))
    if math.isnan(exact):
        return f"NaN(0x{bits(one)[0]:X})"
    return literal(short if one.itemsize <= 4 and float(np.float32(short)) == exact else exact)
