"""Launches a kernel at the last stage: in place of the front end's output, or for a test suite after it."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fuzzer.backends.emulator.compiled import CompiledKernel
from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.later.variant import LaterVariant
from fuzzer.backends.emulator.machine import Stopped, bind
from fuzzer.backends.host import Memory, View
from fuzzer.backends.interface import Execution, LastStage
from fuzzer.errors import Unsupported
from fuzzer.faults import Kind

_MOST_SAVED_BYTES = 1 << 28


class LastLaunch:
    def __init__(
        self,
        variant: LaterVariant,
        compiled: CompiledKernel,
        grid: tuple[int, int, int],
        arguments: Sequence[tuple[str, Any]],
        memory: Memory,
    ) -> None:
        self._variant, self._compiled, self._grid = variant, compiled, grid
        words, self._pointers = bind(compiled, arguments, memory)
        left = iter(self._pointers)
        letters = zip(compiled.parameters, words, strict=True)
        self._arguments: list[float | Pointer] = [next(left) if letter == "P" else word for letter, word in letters]
        self._others = list(left)

    def run(self, asked: LastStage, execution: Execution) -> None:
        known = len(execution.faults)
        self._variant.launch(self._grid, self._arguments, self._others, asked, execution)
        execution.reached.add(self._compiled.variant)
        if any(fault.kind in (Kind.HANG, Kind.EXCEPTION, Kind.CRASH) for fault in execution.faults[known:]):
            raise Stopped

    def save(self) -> list[tuple[int, bytes]] | None:
        """The memory that it may write, unless that is too much."""
        spans = {(view.address, _span(view)) for view in (each.bounds.writable for each in self._pointers)}
        if sum(size for _, size in spans) > _MOST_SAVED_BYTES:
            return None
        return [(address, ctypes.string_at(address, size)) for address, size in spans if size]

    def redo(self, before: list[tuple[int, bytes]], known: int, asked: LastStage, execution: Execution) -> bool:
        """After the front end's launch, which added the faults from `known` on. If it cannot, that one stands."""
        after, own = self.save() or [], Execution()
        _restore(before)
        try:
            self.run(asked, own)
        except Unsupported:
            _restore(after)
            return False
        finally:
            for fault in own.faults:
                execution.report(replace(fault, summary=f"{fault.summary}, at the compiler's last stage"))
        if not any(fault.kind is Kind.OUT_OF_BOUNDS for fault in own.faults):  # The later passes have removed them.
            execution.faults[known:] = [
                each for each in execution.faults[known:] if each.kind is not Kind.OUT_OF_BOUNDS
            ]
        execution.guesses |= own.guesses
        execution.reached |= own.reached
        return True


def _span(view: View) -> int:
    reach = sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    return 0 if 0 in view.shape else (reach + 1) * view.itemsize


def _restore(saved: list[tuple[int, bytes]]) -> None:
    for address, content in saved:
        ctypes.memmove(address, content, len(content))
