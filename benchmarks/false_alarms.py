"""Fuzzes correct kernels: the repaired twins of the real bugs, and the bundled kernels.

    python benchmarks/false_alarms.py --cases 1000000 --share time
    python benchmarks/false_alarms.py --cases 30000 --ops
    python benchmarks/false_alarms.py --cases 100000 --jobs 14 --backend cuda

Exits 1 on any finding of a failing kind but the bundled compiler bugs triaged, or if under 95% of the outputs were
judged.
"""

import argparse
import math
import sys

from watched_run import KNOWN_BUGS, Watched

from fuzzer import bundled
from fuzzer.reports.terminal import headline

LEAST_JUDGED = 0.95
# Upstream Triton rightly refuses these: a range that is no power of two, `ceil` of float16, a `dot` with a short K.
ASCEND_ONLY = ("ceil.py", "swizzle.py")


def correct_targets(backend: str) -> list[str]:
    kernels = (
        file for file in sorted(bundled.KERNELS.glob("*.py")) if backend != "cuda" or file.name not in ASCEND_ONLY
    )
    return [*(f"{file}::fixed" for file in KNOWN_BUGS), *map(str, kernels)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=1_000_000, help="in all")
    parser.add_argument("--share", choices=("cases", "time"), default="cases", help="what the targets get alike")
    parser.add_argument("--seconds", type=float, default=math.inf, help="of search, after which it ends short")
    parser.add_argument("--ops", action="store_true", help="the table of ops instead, which is mostly compiles")
    parser.add_argument("--backend", default="emulator")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    paths = [str(bundled.KERNELS / "ops")] if arguments.ops else correct_targets(arguments.backend)
    count = len(Watched(paths, arguments.backend, seed=0, cases=0).result.targets)
    budget = {"cases": -(-arguments.cases // count)} if arguments.share == "cases" else {"total": arguments.cases}
    run = Watched(
        paths, arguments.backend, seed=arguments.seed, jobs=arguments.jobs, seconds=arguments.seconds, **budget
    )
    tallies = [job.tally for job in run.loop.jobs]
    for target in run.result.targets:
        print(f"{target.file}::{target.name}: {target.cases} cases, {target.judged:.2%} judged, {target.seconds} s")
    for line in (*map(headline, run.result.findings), *filter(None, (target.error for target in run.result.targets))):
        print(line)
    alarms = [each for each in run.result.findings if each.is_alarming]
    judged = sum(tally.judged for tally in tallies) / sum(tally.outputs for tally in tallies)
    cases = sum(tally.cases for tally in tallies)
    print(f"{len(alarms)} false alarms in {cases:,} cases of {count} targets, with {judged:.2%} judged")
    weakest = min(run.result.targets, key=lambda target: target.judged)
    print(f"The least judged is {weakest.file}::{weakest.name}, at {weakest.judged:.2%}")
    return bool(alarms) or judged < LEAST_JUDGED or any(target.error for target in run.result.targets)


if __name__ == "__main__":
    sys.exit(main())
