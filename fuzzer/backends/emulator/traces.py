"""The memory in which a traced kernel notes its decisions, and reading it back."""

from typing import Any

import numpy as np

from fuzzer.backends.emulator.compiled import CompiledKernel
from fuzzer.backends.emulator.lowering.decisions import MOST_DECISIONS, RECORD_BYTES
from fuzzer.backends.emulator.regions import Pages
from fuzzer.backends.interface import Decision, Execution

_MOST_RECORDS = 1 << 15


class Traces:
    def __init__(self) -> None:
        self._records, self._sides = Pages((_MOST_RECORDS + 1) * RECORD_BYTES), Pages(MOST_DECISIONS)

    def start(self, state: Any, compiled: CompiledKernel, records: int) -> None:
        """Once the records are full, each further one goes to the place after them."""
        state.record, state.sides = self._records.address, self._sides.address
        state.last_record = state.record + min(records, _MOST_RECORDS) * RECORD_BYTES
        self._sides.memory[: len(compiled.decisions)] = bytes(len(compiled.decisions))

    def read(self, state: Any, compiled: CompiledKernel, execution: Execution) -> None:
        words = np.frombuffer(self._records.memory, np.float64, (state.record - self._records.address) // 8)
        records = words.reshape(-1, RECORD_BYTES // 8)
        numbers = records[:, 0].view(np.int64)
        for number, sides in enumerate(self._sides.memory[: len(compiled.decisions)]):
            decision = Decision(compiled.variant, number, compiled.decisions[number])
            execution.sides.update((decision, side) for side in (-1, 0, 1) if sides >> side + 1 & 1)
            if sides and (operands := records[numbers == number, 1:].ravel()).size:
                execution.decisions[decision] = np.concatenate([execution.decisions.get(decision, ()), operands])
