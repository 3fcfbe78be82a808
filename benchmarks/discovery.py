"""How soon each real bug is found, on one core and from a cold cache, beside what the baselines find.

    pip install --no-deps --target upstream triton==3.6.0 "numpy<2.4"
    python benchmarks/discovery.py upstream

The clock runs from before the first process starts until the finding is shrunk, blamed and stored. Exits 1 if any seed
takes over 20 s. Under NumPy 2.4, upstream's interpreter cannot loop up to a run-time bound.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from pathlib import Path

import baselines
from watched_run import KNOWN_BUGS, Watched, pin_to_one_core

MOST_SECONDS = 20


def seconds_to_find(file: Path, seed: int) -> float:
    kind = re.findall(r'^KIND = "(.*?)"', file.read_text(), re.MULTILINE)[0]
    with tempfile.TemporaryDirectory() as os.environ["NPUFUZZ_CACHE"]:
        return Watched([f"{file}::buggy"], until=kind, seed=seed, seconds=MOST_SECONDS).found_after or math.inf


def verdict(buggy: baselines.Result, fixed: baselines.Result) -> str:
    """A test that fails on the repaired twin too has found nothing."""
    return "false alarm" if fixed.failed else "found" if buggy.failed else "missed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", nargs="?", help="a folder that holds upstream Triton; without it, no baselines")
    parser.add_argument("--seeds", type=int, default=5)
    names = [file.stem for file in KNOWN_BUGS]
    parser.add_argument("--bugs", nargs="+", default=names, choices=names, metavar="NAME")
    arguments = parser.parse_args()
    pin_to_one_core()
    print("| Bug | Seconds, by seed | Fixed-shape unit test | Hypothesis arrays, 20 s |\n| --- | --- | --- | --- |")
    slowest = 0.0
    for file in (file for file in KNOWN_BUGS if file.stem in arguments.bugs):
        times = [seconds_to_find(file, seed) for seed in range(1, arguments.seeds + 1)]
        slowest, others = max(slowest, *times), ["", ""]
        if upstream := arguments.upstream:
            twins = ("buggy", "fixed")
            others[0] = verdict(*(baselines.unit_test(upstream, file, name) for name in twins))
            others[1] = verdict(*(baselines.hypothesis_arrays(upstream, file, name, MOST_SECONDS) for name in twins))
        print(f"| {file.stem} | {', '.join(f'{each:.1f}' for each in times)} | {' | '.join(others)} |", flush=True)
    return slowest > MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
