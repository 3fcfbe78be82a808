"""How soon each bug of tests/known_bugs/reach is found, on one core and from a cold cache, and whether it replays.

    python benchmarks/reach.py

The clock runs from before the first process starts until the finding is shrunk, blamed on the kernel and stored. Each
twin is then searched too. Exits 1 if any seed takes over 60 s or does not replay, or if a twin is accused.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from watched_run import Watched, pin_to_one_core

FILES = sorted((Path(__file__).parents[1] / "tests" / "known_bugs" / "reach").glob("*.py"))
MOST_SECONDS = 60


def stated(file: Path, name: str) -> str | None:
    return next(iter(re.findall(rf'^{name} = "(.*?)"', file.read_text(), re.MULTILINE)), None)


def find_and_replay(file: Path, seed: int) -> tuple[float, bool]:
    with tempfile.TemporaryDirectory() as os.environ["NPUFUZZ_CACHE"]:
        corpus = Path(os.environ["NPUFUZZ_CACHE"], "corpus.db")
        options = {"until": str(stated(file, "KIND")), "cann": stated(file, "CANN"), "corpus": corpus}
        run = Watched([f"{file}::buggy"], **options, seed=seed, seconds=MOST_SECONDS)
        if not run.found_after:
            return math.inf, False
        replay = [sys.executable, "-m", "fuzzer", "replay", run.found_id, "--corpus", str(corpus)]
        return run.found_after, subprocess.run(replay, capture_output=True, check=False).returncode == 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--twin-seconds", type=float, default=20)
    names = [file.stem for file in FILES]
    parser.add_argument("--bugs", nargs="+", default=names, choices=names, metavar="NAME")
    arguments, has_missed = parser.parse_args(), False
    pin_to_one_core()
    print("| Bug | Seconds, by seed | Replayed | The twin's cases | Its failures |\n| --- | --- | ---: | ---: | ---: |")
    for file in (file for file in FILES if file.stem in arguments.bugs):
        times, replays = zip(*(find_and_replay(file, seed) for seed in range(1, arguments.seeds + 1)), strict=True)
        with tempfile.TemporaryDirectory() as os.environ["NPUFUZZ_CACHE"]:
            twin = Watched([f"{file}::fixed"], cann=stated(file, "CANN"), seed=1, seconds=arguments.twin_seconds).result
        failures = sum(each.is_failure for each in twin.findings) + bool(twin.targets[0].error)
        has_missed |= max(times) > MOST_SECONDS or not all(replays) or bool(failures)
        cells = (file.stem, ", ".join(f"{each:.1f}" for each in times), sum(replays), twin.targets[0].cases, failures)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return has_missed


if __name__ == "__main__":
    sys.exit(main())
