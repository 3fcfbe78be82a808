"""This checkout against another, in turns, each through its own command with one worker and an empty compile cache.

    git worktree add ../released 71ae9c9
    python benchmarks/side_by_side.py ../released discovery

discovery   Seconds from the command until each bug of tests/known_bugs/kernels is printed, shrunk and blamed. This is
            wall time, so it depends on the cores that are free: choose them with `taskset`. The goal is half.
            The second figure is the CPU time until then, which is about what one core would take.
cold        Cases for each CPU second of the whole command, on Liger's `rms_norm` with gradients. The goal is twice.
front-end   Generated kernels for each CPU second, from the first kernel on, without the time for reducing and with
            the later passes switched off in both. The goal is twice.
compiler    The same with the later passes as each checkout runs them: 71ae9c9 gives them one kernel in 25. No goal.

Each checkout installs its toolchain in a run that is not timed. Exits 1 if the goal is missed.
"""

import argparse
import json
import math
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from checkouts import THIS, cpu_seconds, output_of, ready, started

KNOWN_BUGS = sorted((THIS / "tests" / "known_bugs" / "kernels").glob("*.py"))
HERE = Path(__file__).resolve().parent


def seconds_to_find(file: Path, checkout: Path, seed: int) -> tuple[float, float]:
    """On the clock, and of CPU time."""
    kind = re.findall(r'^KIND = "(.*?)"', file.read_text(), re.MULTILINE)[0]
    before, start = cpu_seconds(), time.monotonic()
    with started(checkout, "run", f"{file}::buggy", "--seed", seed, "--time", 20) as process:
        assert process.stderr
        is_found = any(f" {kind} in " in line and "blame: kernel" in line for line in process.stderr)
        return (time.monotonic() - start, cpu_seconds() - before) if is_found else (math.inf, math.inf)


def cold_cases_a_second(cases: int, checkout: Path, seed: int) -> tuple[float]:
    target, before = f"{HERE / 'constexpr_targets.py'}::liger_both_ways", cpu_seconds()
    with started(checkout, "run", target, "--seed", seed, "--cases", cases) as process:
        result = json.loads(output_of(process))
    return (result["targets"][0]["cases"] / (cpu_seconds() - before),)


def kernels_a_second(stages: str, kernels: int, checkout: Path, seed: int) -> tuple[float]:
    arguments = (stages, "compiler", "--seed", seed, "--cases", kernels)
    with started(checkout, *arguments, script=HERE / "timed_generation.py") as process:
        return (float(output_of(process).splitlines()[-1]),)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", help="a folder that holds the package `fuzzer`")
    parser.add_argument("what", choices=["discovery", "cold", "front-end", "compiler"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cases", type=int, help="1,500 cases or 200 kernels if not given")
    arguments = parser.parse_args()
    what, checkouts = arguments.what, (ready(arguments.other), ready(THIS))
    measures: dict[str, Callable[[Path, int], tuple[float, ...]]]
    if what == "discovery":
        measures = {file.stem: partial(seconds_to_find, file) for file in KNOWN_BUGS}
    elif what == "cold":
        measures = {"rms_norm": partial(cold_cases_a_second, arguments.cases or 1500)}
    else:
        measures = {"kernels": partial(kernels_a_second, what, arguments.cases or 200)}
    for checkout in checkouts:
        seconds_to_find(KNOWN_BUGS[0], checkout, 0)
    print(f"On {len(os.sched_getaffinity(0))} cores.\n| | Seed | Other | This |\n| --- | ---: | ---: | ---: |")
    rows = []
    for seed in range(1, arguments.seeds + 1):
        for name, measure in measures.items():
            order = (1, 0) if len(rows) % 2 else (0, 1)
            rows.append({side: measure(checkouts[side], seed) for side in order})
            cells = (", ".join(f"{each:.2f}" for each in rows[-1][side]) for side in (0, 1))
            print(f"| {name} | {seed} | {' | '.join(cells)} |", flush=True)
    for figure in reversed(range(len(rows[0][0]))):
        other, this = (statistics.median(row[side][figure] for row in rows) for side in (0, 1))
        print(f"Medians{' of CPU time' * figure} {other:.2f} and {this:.2f}: {this / other:.2f} times.")
    return this > other / 2 if what == "discovery" else what != "compiler" and this < 2 * other


if __name__ == "__main__":
    sys.exit(main())
