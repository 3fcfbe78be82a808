"""Two workers against one that is pinned to a core with its whole process tree, and what a worker costs the writer.

    python benchmarks/scaling.py [--seconds 20] [--rounds 3]

The two take turns, on a warm cache. Exits 1 if the median ratio is under 1.8.
"""

import argparse
import os
import statistics
import sys
import time

from watched_run import KNOWN_BUGS, Watched, pin_to_one_core

LEAST_RATIO = 1.8
PATHS = [f"{file}::fixed" for file in KNOWN_BUGS if file.stem == "layer_norm"]


def measure(jobs: int, seconds: float, seed: int) -> tuple[float, float]:
    """Cases a second, and the share of a core that the supervisor and its corpus take for each worker."""
    cores, before = os.sched_getaffinity(0), time.process_time()
    if jobs == 1:
        pin_to_one_core()
    run = Watched(PATHS, jobs=jobs, seed=seed, seconds=seconds)
    os.sched_setaffinity(0, cores)
    spent = run.loop.schedule.spent
    return sum(target.cases for target in run.result.targets) / spent, (time.process_time() - before) / spent / jobs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    measure(2, arguments.seconds, 0)
    ratios, shares = [], []
    for seed in range(1, arguments.rounds + 1):
        (one, _), (two, share) = (measure(jobs, arguments.seconds, seed) for jobs in (1, 2))
        ratios.append(two / one)
        shares.append(share)
        print(f"one worker {one:.0f} cases a second, two {two:.0f}: {two / one:.2f} times", flush=True)
    ratio, share = statistics.median(ratios), statistics.median(shares)
    print(
        f"Median {ratio:.2f} times. A worker costs the writer {share:.2%} of a core, so it can serve {1 / share:.0f}."
    )
    return ratio < LEAST_RATIO


if __name__ == "__main__":
    sys.exit(main())
