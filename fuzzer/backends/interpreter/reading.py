"""Reads Triton IR in MLIR's generic form, which is alike in every release, and makes its pointers integers."""

import re
from typing import NamedTuple

from fuzzer.backends.emulator import mlir
from fuzzer.backends.emulator.mlir import Op, Type, Value
from fuzzer.backends.standin.libdevice import AS_OP

_BLOCK = re.compile(r"!tt\.(?:ptr|tensordesc)<(?:tensor<([^<>]*)>|(\d[^<>,]*))[^<>]*>")
_POINTER = re.compile(r"!tt\.ptr<([^<>,]*)[^<>]*>")
# Ops that the emulator knows by another name.
_NAMES = {
    "tt.annotation": "annotation.mark",
    "tt.precise_divf": "arith.divf",
    "tt.precise_sqrt": "math.sqrt",
    "tt.experimental_descriptor_load": "tt.descriptor_load",
    "tt.experimental_descriptor_store": "tt.descriptor_store",
}
# A block pointer or a descriptor is a row of integers: these two, and then its shape, strides and offsets.
BASE, PADDING, AXES = range(3)


class Tile(NamedTuple):
    """What a block pointer or a descriptor points to."""

    element: str
    shape: tuple[int, ...]


def read(text: str) -> dict[str, Op]:
    """The module's functions, by name."""
    module = mlir.parse(_with_flat_types(text))
    for op in module.walk():
        op.name = _NAMES.get(op.name, op.name)
        if op.name == "tt.extern_elementwise" and (symbol := op.string("symbol")).startswith(AS_OP):
            op.results = op.results if op.find("pure", "(true)") else []
            op.name, op.attributes = symbol.removeprefix(AS_OP), op.string("libname")
        for value in (*op.results, *(each for region in op.regions for block in region for each in block.arguments)):
            if tile := tile_of(value):
                value.type = Type("tensor", "i64", (AXES + 3 * len(tile.shape),))
            elif is_pointer(value):
                value.type = value.type._replace(element="i64")
    return {op.string("sym_name"): op for op in module.body.ops}


def is_pointer(value: Value) -> bool:
    """Or a tile of them, a block pointer or a descriptor."""
    return "!ptr." in value.spelling or "!block." in value.spelling


def pointee(pointer: Value) -> str:
    element = tile.element if (tile := tile_of(pointer)) else pointer.spelling.partition("!ptr.")[2].rstrip(">")
    return "i64" if element.startswith("!") else element


def tile_of(value: Value) -> Tile | None:
    if found := re.fullmatch(r"!block\.((?:\d+x)+)[su]?(.*)", value.spelling):
        return Tile(found[2], tuple(map(int, found[1].split("x")[:-1])))
    return None


def _with_flat_types(text: str) -> str:
    """The parser does not read brackets within brackets."""
    text, count = _BLOCK.sub(r"!block.\1\2", text), 1
    while count:
        text, count = _POINTER.subn(r"!ptr.\1", text)
    return text
