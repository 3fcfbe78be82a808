"""Prepares a compiled kernel's Triton IR to be run op by op."""

import base64
import zlib
from collections import Counter
from typing import NamedTuple

from fuzzer.backends.emulator import plugin
from fuzzer.backends.emulator.compiled import CompiledKernel
from fuzzer.backends.emulator.lowering.kernel import kernel_among
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.interpreter import inlining, reading
from fuzzer.localisation.record import Key, Line


class Kernel(NamedTuple):
    function: Op
    keys: dict[Op, Key]


def prepared(compiled: CompiledKernel) -> Kernel:
    functions = reading.read(zlib.decompress(base64.b64decode(compiled.generic)).decode())
    function = inlining.flatten(kernel_among(functions), functions)
    keys, seen = {}, Counter[object]()
    for op in function.walk():
        stack = op.stack or function.stack
        depth = next((at for at, each in enumerate(stack) if not each.file.startswith(plugin.LIBRARY)), 0)
        file, number, column = stack[depth]
        keys[op] = Key(Line(file, number), op.name, column, stack[:depth], seen[stack, op.name])
        seen[stack, op.name] += 1
    return Kernel(function, keys)
