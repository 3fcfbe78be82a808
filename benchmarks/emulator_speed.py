"""The emulator, with all its checks, against upstream Triton's interpreter and torch on one thread, in CPU time.

    pip install --no-deps --target upstream triton
    python benchmarks/emulator_speed.py upstream

Exits 1 if the emulator is under 100 times as fast, or a first launch takes over twice the front end plus 100 ms.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock

from fuzzer.backends import selection, toolchain
from fuzzer.backends.interface import Check, Settings

LEAST_SPEEDUP = 100
FIRST_LAUNCH_ALLOWANCE = 0.1


def best_seconds(run: Callable[[], object]) -> float:
    """The quickest of at least three runs, and of as many as fit in half a second."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.5:
        start = time.thread_time()
        run()
        times.append(time.thread_time() - start)
    return min(times)


def time_workloads(device: str) -> dict[str, tuple[str, float, float]]:
    import torch
    from emulator_workloads import workloads

    torch.set_num_threads(1)
    rows = {}
    for name, workload in workloads(device).items():
        workload.launch()
        torch.testing.assert_close(workload.out, workload.reference(), rtol=1e-3, atol=1e-3)
        rows[name] = workload.shape, best_seconds(workload.launch), best_seconds(workload.reference)
    return rows


def interpret(upstream: str) -> tuple[str, dict[str, tuple[str, float, float]]]:
    os.environ.update(TRITON_INTERPRET="1", OPENBLAS_NUM_THREADS="1")
    sys.path.insert(0, upstream)
    import triton

    return triton.__version__, time_workloads("cpu")


def cpu_seconds() -> float:
    """Of this process and of the compilers that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_first_launches() -> tuple[float, float, float]:
    """Medians over new variants: the vendor's front end alone, and a whole first launch. Then a warm launch."""
    import torch
    from emulator_workloads import softmax

    from fuzzer.backends.emulator import compiler, driver

    x, out = torch.randn(1, 8).npu(), torch.zeros(1, 8).npu()
    softmax[(1,)](x, out, 8, 8)

    def median(run: Callable[[int], object], blocks: range) -> float:
        times = []
        for block in blocks:
            start = cpu_seconds()
            run(block)
            times.append(cpu_seconds() - start)
        return statistics.median(times)

    def no_binary(texts: object, level: int, linalg: str, metadata: dict[str, Any]) -> bytes:
        compiler.vendor._parse_linalg_metadata(linalg, metadata)
        return b""

    # The check of on-chip limits runs in the background, and no launch waits for it.
    with mock.patch.object(driver.LimitChecker, "check", lambda *arguments: Check()):
        whole = median(lambda block: softmax[(1,)](x, out, 8, block), range(100, 120))
    with mock.patch.object(compiler, "_emit", no_binary):
        front_end = median(lambda block: softmax.warmup(x, out, 8, block, grid=(1,)), range(120, 140))
    return front_end, whole, best_seconds(lambda: softmax[(1,)](x, out, 8, 8))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", help="a folder that holds upstream Triton")
    upstream = parser.parse_args().upstream
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        version, interpreted = pool.submit(interpret, upstream).result()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ[toolchain.CACHE_VARIABLE] = cache
        selection.load(Settings("emulator"))
        front_end, whole, warm = time_first_launches()
        emulated = time_workloads("npu")
    print(
        f"| Kernel | Size | Triton {version} interpreter, ms | Emulator, ms | Speed-up | torch, ms |\n{'| --- ' * 6}|"
    )
    speedups = []
    for name, (shape, ours, floor) in emulated.items():
        theirs = interpreted[name][1]
        speedups.append(theirs / ours)
        print(f"| {name} | {shape} | {theirs * 1e3:.0f} | {ours * 1e3:.2f} | {speedups[-1]:.0f} | {floor * 1e3:.2f} |")
    mean = statistics.geometric_mean(speedups)
    print(f"geometric mean: {mean:.0f} times")
    print(f"first launch: {whole * 1e3:.0f} ms; front end alone: {front_end * 1e3:.0f} ms; warm: {warm * 1e6:.0f} us")
    return int(mean < LEAST_SPEEDUP or whole > 2 * front_end + FIRST_LAUNCH_ALLOWANCE)


if __name__ == "__main__":
    sys.exit(main())
