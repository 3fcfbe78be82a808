"""Compares the interpreter's cases a second with the emulator's, on the repaired twins of the real bugs.

    python benchmarks/interpreter_speed.py

Both get the same seed, once to fill the compile cache and once more to be timed. Exits 1 unless the interpreter has
half of the emulator's rate.
"""

import argparse
import sys

from watched_run import KNOWN_BUGS, Watched

GOAL = 0.5


def rate(backend: str, cases: int) -> float:
    for _ in range(2):
        targets = Watched([f"{file}::fixed" for file in KNOWN_BUGS], backend, seed=1, cases=cases).result.targets
    return sum(each.cases for each in targets) / sum(each.seconds for each in targets)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=200, help="of each target")
    cases = parser.parse_args().cases
    emulator, interpreter = rate("emulator", cases), rate("interpreter", cases)
    print(f"cases a second: {interpreter:.0f} on the interpreter and {emulator:.0f} on the emulator")
    print(f"ratio: {interpreter / emulator:.2f}")
    return interpreter < GOAL * emulator


if __name__ == "__main__":
    sys.exit(main())
