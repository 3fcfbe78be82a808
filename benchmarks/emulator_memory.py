"""Whether the emulator's memory stays flat over a million launches and a thousand variants.

    python benchmarks/emulator_memory.py

Exits 1 if the second half of either run grows the process by more than 16 MB.
"""

import argparse
import gc
import os
import sys
import tempfile
from collections.abc import Callable
from unittest import mock

import psutil

from fuzzer.backends import selection, toolchain
from fuzzer.backends.interface import Check, Settings

MOST_GROWTH_MB = 16


def stays_flat(what: str, count: int, step: Callable[[int], object]) -> bool:
    sizes = []
    for number in range(count):
        step(number)
        if (number + 1) % (count // 4) == 0:
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    print(f"{count:,} {what}: resident MB after each quarter: {', '.join(f'{size:.0f}' for size in sizes)}")
    return sizes[3] - sizes[1] <= MOST_GROWTH_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--launches", type=int, default=1_000_000)
    parser.add_argument("--variants", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ[toolchain.CACHE_VARIABLE] = cache
        selection.load(Settings("emulator"))
        import torch
        from emulator_workloads import softmax

        from fuzzer.backends.emulator.driver import LimitChecker

        def launch(columns: int, block: int) -> None:
            softmax[(2,)](torch.ones(2, columns, device="npu"), torch.empty(2, columns, device="npu"), columns, block)

        launches = stays_flat("launches", options.launches, lambda number: launch(2 + number % 62, 64))
        # The check of limits runs in other processes, and would take most of the time.
        with mock.patch.object(LimitChecker, "check", lambda *arguments: Check()):
            variants = stays_flat("variants", options.variants, lambda number: launch(8, 65 + number))
    return int(not (launches and variants))


if __name__ == "__main__":
    sys.exit(main())
