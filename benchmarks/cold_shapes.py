"""Cases and new shapes a second from an empty compile cache, when sizes are `constexpr`, so that each shape compiles.

    pip install --no-deps -r examples/requirements.txt
    python benchmarks/cold_shapes.py

Each target gets `npufuzz run --jobs 1`, and the time is the CPU time of all its processes, imports included. The first
run starts from nothing, and the script exits 1 if it has under 20 cases or one new shape a second. The second shows
what the search costs by itself: it has the same cases and compiles them all again, but keeps the answers of the
vendor's later passes, which run in the background.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LEAST_CASES, LEAST_SHAPES = 20, 1
TARGETS = ("softmax", "liger_forward", "liger_both_ways")


def run(name: str, cases: int, cache: Path) -> tuple[int, float]:
    """The number of distinct shapes, and the CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        shapes = Path(folder, "shapes")
        environment = os.environ | {"NPUFUZZ_CACHE": str(cache), "SHAPES_FILE": str(shapes)}
        command = [sys.executable, "-m", "fuzzer", "run", f"{Path(__file__).with_name('constexpr_targets.py')}::{name}"]
        options = f"--backend emulator --jobs 1 --seed 1 --cases {cases} --corpus".split()
        before = os.times()
        done = subprocess.run([*command, *options, f"{folder}/corpus.db"], env=environment, capture_output=True)
        after = os.times()
        if done.returncode:
            sys.exit(done.stderr.decode())
        for warning in re.findall("warning: .*", done.stderr.decode()):  # As of checks that were left undone.
            print(warning)
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return len(set(shapes.read_text().splitlines())), seconds


def measure(name: str, cases: int) -> bool:
    met = []
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first"), Path(folder, "second")
        for label, cache in (("with the background checks", first), ("the search alone", second)):
            for answers in first.glob("*/limits-*"):
                shutil.copytree(answers, cache / answers.relative_to(first))
            shapes, seconds = run(name, cases, cache)
            rates = f"{cases / seconds:.1f} cases and {shapes / seconds:.2f} shapes a second"
            print(f"{name}, {label}: {shapes} shapes in {seconds:.1f} s, {rates}", flush=True)
            met.append(cases >= LEAST_CASES * seconds and shapes >= LEAST_SHAPES * seconds)
    return met[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--cases", type=int, default=1500)
    arguments = parser.parse_args()
    met = [measure(name, arguments.cases) for name in arguments.targets]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
