"""Cases and input elements a second, warm and with all checks on, beside the Hypothesis baseline. All in CPU time.

    pip install --no-deps --target upstream triton==3.6.0 "numpy<2.4"
    python benchmarks/throughput.py upstream

Exits 1 if a ratio is under its goal, or our own overhead is over a quarter of the time.
"""

import argparse
import sys
import time
from pathlib import Path

import baselines
from watched_run import KNOWN_BUGS, Watched, pin_to_one_core

from fuzzer.engine.common.heartbeat import Phase

MOST_OVERHEAD = 0.25
# File, target, and the least ratios of cases and of elements.
WORKLOADS = {
    "row sum": (Path(__file__).resolve().with_name("row_sum.py"), "row_sum", 100, 200),
    "layer norm": (KNOWN_BUGS[0].with_name("layer_norm.py"), "fixed", 200, 400),
    "row variance": (Path(__file__).resolve().with_name("row_variance.py"), "row_variance", 180, 600),
    "row maximum": (Path(__file__).resolve().with_name("row_maximum.py"), "row_maximum", 350, 700),
}
PARTS = {
    Phase.DRAWING: "drawing",
    Phase.LAUNCHING: "launcher",
    Phase.COMPILING: "loading kernels",
    Phase.JUDGING: "oracle",
}


def measure(upstream: str, name: str, cases: int, baseline_seconds: float) -> bool:
    file, target, least_cases, least_elements = WORKLOADS[name]
    Watched([f"{file}::{target}"], seed=0, cases=2000)  # Fills the compile cache.
    started = time.process_time()
    tally = Watched([f"{file}::{target}"], seed=1, cases=cases).loop.jobs[0].tally
    parts = {label: tally.spent[phase] for phase, label in PARTS.items()}
    parts["messages and storage"] = time.process_time() - started
    seconds = sum(parts.values())
    baseline = baselines.hypothesis_arrays(upstream, file, target, baseline_seconds, to_the_end=True)
    print(name)
    ratios = []
    for unit, ours, theirs in (("cases", tally.cases, baseline.cases), ("elements", tally.elements, baseline.elements)):
        our_rate, their_rate = ours / seconds, theirs / baseline.cpu_seconds
        ratios.append(our_rate / their_rate)
        print(f"  {unit} a second: {our_rate:,.0f} against {their_rate:,.1f}, {ratios[-1]:.0f} times")
    print(
        f"  {1000 * seconds / tally.cases:.2f} ms a case:",
        ", ".join(f"{k} {v / seconds:.0%}" for k, v in parts.items()),
    )
    overhead = (parts["drawing"] + parts["messages and storage"]) / seconds
    return ratios[0] >= least_cases and ratios[1] >= least_elements and overhead <= MOST_OVERHEAD


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", help="a folder that holds upstream Triton")
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--baseline-seconds", type=float, default=20)
    arguments = parser.parse_args()
    pin_to_one_core()
    met = [measure(arguments.upstream, name, arguments.cases, arguments.baseline_seconds) for name in WORKLOADS]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
