"""CPU time and memory for each target, in a run of 1,000 targets against a run of 100.

    python benchmarks/many_targets.py

Each target has a file and a kernel of its own, as in a library, and gets two batches from an empty compile cache. A run
of 10 targets is taken off both, or the start alone would make the larger run look better. Memory is the peak of all the
processes together, with shared pages counted once. Exits 1 if either is over a tenth worse, which is the noise.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from checkouts import THIS, cpu_seconds, output_of, ready, started

MOST_RATIO = 1.1
_NOISE_MB = 20  # In the peak of a run. The smaller run may add less than this, or seem to add nothing.
TARGET = """
import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target


@triton.jit
def _negate(x, out, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, -tl.load(x + offsets, mask=offsets < size), mask=offsets < size)


@target(reference=lambda x: -x, inputs=dict(N=Int(2, 500), x=Tensor("N", "float32", low=-9, high=9)))
def negate_{number}(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    _negate[(triton.cdiv(len(x), 256),)](x, out, len(x), 256)
    return out
"""


def megabytes(pid: int) -> float:
    """Without the compilers, which come and go."""
    total = 0
    with suppress(psutil.Error):
        for process in (main := psutil.Process(pid), *main.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss if process.exe() == main.exe() else 0
    return total / 1e6


def measure(checkout: Path, targets: int, cases: int) -> tuple[float, float]:
    """CPU milliseconds and megabytes."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as reader:
        for number in range(targets):
            Path(folder, f"negate_{number}.py").write_text(TARGET.format(number=number))
        before, peak = cpu_seconds() - time.process_time(), 0.0
        with started(checkout, "run", folder, "--seed", 1, "--cases", cases) as process:
            output = reader.submit(output_of, process)
            while not output.done():
                peak = max(peak, megabytes(process.pid))
                time.sleep(0.5)
        if (ran := [each["cases"] for each in json.loads(output.result())["targets"]]) != [cases] * targets:
            sys.exit(f"{targets} targets had {sum(ran)} cases")
    return 1000 * (cpu_seconds() - time.process_time() - before), peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", nargs="?", default=THIS, help="a folder that holds the package `fuzzer`")
    parser.add_argument("--targets", type=int, nargs=3, default=[10, 100, 1000])
    parser.add_argument("--cases", type=int, default=48)
    arguments = parser.parse_args()
    checkout, (fewest, *others) = ready(arguments.checkout), arguments.targets
    base, rows = measure(checkout, fewest, arguments.cases), []
    print("| Targets | CPU ms for each | MB for each |\n| ---: | ---: | ---: |")
    for count in others:
        totals = measure(checkout, count, arguments.cases)
        rows.append([(total - least) / (count - fewest) for total, least in zip(totals, base, strict=True)])
        print(f"| {count:,} | {rows[-1][0]:.0f} | {rows[-1][1]:.2f} |", flush=True)
    rows[0][1] = max(rows[0][1], _NOISE_MB / (others[0] - fewest))
    ratios = [many / few for few, many in zip(*rows, strict=True)]
    print("{:.2f} times the time, and {:.2f} times the memory.".format(*ratios))
    return max(ratios) > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
