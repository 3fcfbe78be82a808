"""Runs the false-alarm benchmark's targets for half an hour, among targets that crash, hang and leak.

    python benchmarks/soak.py [--minutes 30]

The first third is warm-up, and the last third is compared with the second. Exits 1 if memory grows by 10%, a worker
reaches 1 GB, the rate falls by over 5%, a target cannot run, or a correct one has a new finding. The rate is counted
for each CPU second of the whole process tree, which other work on the machine does not move.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil
from false_alarms import correct_targets

from fuzzer.corpus.records import Finding
from fuzzer.corpus.store import Corpus

HOSTILE = Path(__file__).with_name("hostile.py")


class Reading(NamedTuple):
    seconds: float
    cpu_seconds: float
    main_bytes: int
    worker_bytes: int  # Of the largest.


def read(main: psutil.Process, seconds: float) -> Reading:
    family = main.children(recursive=True)
    # A process that has been waited for is counted among its parent's children.
    cpu = sum(sum(each.cpu_times()[:4]) for each in (main, *family))
    workers = [worker for server in main.children() for worker in server.children(recursive=True)]
    return Reading(seconds, cpu, main.memory_info().rss, max((each.memory_info().rss for each in workers), default=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--seed", default="2")
    parser.add_argument("--corpus", type=Path, help="a new file to keep the run in")
    arguments = parser.parse_args()
    length, readings = 60 * arguments.minutes, []
    with tempfile.TemporaryDirectory() as folder, Path(folder, "out.json").open("w+") as out:
        corpus = arguments.corpus or Path(folder, "corpus.db")
        options = ["--time", "forever", "--jobs", arguments.jobs, "--seed", arguments.seed, "--corpus", corpus]
        command = [sys.executable, "-m", "fuzzer", "run", *correct_targets("emulator"), HOSTILE, *options, "--json"]
        with psutil.Popen(command, stdout=out) as process:
            started = time.monotonic()
            while (seconds := time.monotonic() - started) < length and process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    readings.append(read(process, seconds))
                time.sleep(0.25)
            process.terminate()
            stopping = time.monotonic()
            process.wait()
        print(f"It ended {time.monotonic() - stopping:.1f} s after SIGTERM")
        out.seek(0)
        result = json.load(out)
        with closing(Corpus(corpus)) as store:
            samples = store.samples(1)

    print("| Third | Cases | For each CPU second | Main process, MB | Largest worker, MB |\n" + "| --- " * 5 + "|")
    thirds = []
    for number, (start, end) in enumerate(pairwise(length * share / 3 for share in range(4)), 1):
        own = [each for each in readings if start <= each.seconds < end]
        cases = [each.cases for each in samples if start <= each.seconds < end]
        rate = (cases[-1] - cases[0]) / (own[-1].cpu_seconds - own[0].cpu_seconds)
        held, worker = max(each.main_bytes for each in own), max(each.worker_bytes for each in own)
        thirds.append((rate, held, worker))
        print(f"| {number} | {cases[-1] - cases[0]:,} | {rate:.0f} | {held / 1e6:.0f} | {worker / 1e6:.0f} |")
    correct = [each for each in result["targets"] if not each["file"].endswith(HOSTILE.name)]
    findings = [Finding.from_json(each) for each in result["findings"]]
    alarms = [each for each in findings if each.is_alarming and not each.file.endswith(HOSTILE.name)]
    cases = sum(each["cases"] for each in correct)
    judged = sum(each["judged"] * each["cases"] for each in correct) / cases
    print(f"{len(alarms)} false alarms in {cases:,} cases of {len(correct)} correct targets, with {judged:.2%} judged")
    for each in result["targets"]:
        print(
            f"{each['file']}::{each['name']}: {each['cases']} cases, {each['seconds']} s, {each['judged']:.2%} judged"
        )
    (rate, held, worker), (last_rate, last_held, last_worker) = thirds[1:]
    has_grown = last_held > 1.1 * held or last_worker > 1.1 * worker or max(each[2] for each in thirds) >= 1e9
    is_whole = not any(each["error"] for each in result["targets"])
    return bool(alarms) or not is_whole or has_grown or last_rate < 0.95 * rate


if __name__ == "__main__":
    sys.exit(main())
