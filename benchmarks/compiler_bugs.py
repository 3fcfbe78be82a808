"""How soon `npufuzz compiler` finds the compiler's bugs, with the bundled findings hidden from it.

Time is the CPU time of all its processes, so an hour on two cores is 120 minutes. Afterwards each finding is put down
to a bundled bug by its symptom and needs, and the duplicates of one bug count once. Exits 1 unless it ran 3 kernels a
second of a median 15 lines, met the causes of all of tests/known_bugs/compiler, and found 25 bugs, 10 of them silent.
Ctrl-C ends it early.
"""

import argparse
import math
import sys
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import psutil

from fuzzer.backends.interface import Settings
from fuzzer.cli.options import stop_on_signals
from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.job import GeneratedJobSet
from fuzzer.engine.pool.opening import open_pool
from fuzzer.engine.run.loop import Loop
from fuzzer.engine.run.plan import Plan
from fuzzer.faults import Kind
from fuzzer.generator.traits import marks
from fuzzer.limits import Limits

# The bundled finding that has the root cause of each.
KNOWN_CASES = {
    "arange_start_ignored": "29fb13d8e776",
    "argmax_int8_seed": "510718754f57",
    "block_order_wrong_axis": "6bf488c70a4b",
    "branch_offsets": "79d7227fa2ca",
    "irregular_mask_overread": "9228fb7ce356",
    "row_base_dropped": "edc9cd135bcd",
    "scalar_div_rn": "7648818b2949",
}


def cpu_seconds() -> float:
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


class Timer:
    """Notes when each finding comes, and stops the run at a budget of CPU time."""

    def __init__(self, minutes: float) -> None:
        self.found_at: list[tuple[float, Finding]] = []
        self.total_cpu, self.stop = 0.0, stop_on_signals(threading.Event())
        threading.Thread(target=self._watch, args=[minutes], daemon=True).start()

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    def found(self, finding: Finding) -> None:
        self.found_at.append((cpu_seconds() / 60, finding))
        self.note(f"{cpu_seconds() / 60:.2f} min: {finding.id} {finding.summary:.80}")

    def _watch(self, minutes: float) -> None:
        while not self.stop.wait(1):
            self.total_cpu = max(self.total_cpu, cpu_seconds())
            if self.total_cpu > 60 * minutes:
                self.stop.set()


def bundled_bug(finding: Finding) -> Finding | None:
    known = {each.id: each for each, _ in triaged.bundled_findings().values() if each.file == GENERATED}
    causes, own = {Cause.of(each): each for each in known.values()}, Cause.of(finding)
    is_named = finding.kind is Kind.COMPILE_ERROR and marks(own.needs)
    fitting = [
        each
        for each in causes
        if each.is_behind(own, is_finished=True) or (is_named and marks(each.needs) == marks(own.needs))
    ]
    cause = most_particular(fitting, own.symptom)
    duplicate = known.get(finding.id) or (causes[cause] if cause else None)
    return duplicate and known[duplicate.duplicate_of or duplicate.id]


def verdict(found_at: list[tuple[float, Finding]]) -> bool:
    bugs = [(minutes, bundled_bug(finding)) for minutes, finding in found_at]
    first = {bug.id: (minutes, bug) for minutes, bug in reversed(bugs) if bug}
    every = sorted(minutes for minutes, _ in first.values())
    silent = sorted(minutes for minutes, bug in first.values() if bug.kind is not Kind.COMPILE_ERROR)
    print(f"{len(bugs)} findings: {len(every)} bugs, {len(silent)} silent; {sum(not b for _, b in bugs)} not bundled")
    goals = {"25 bugs": every[24:25], "10 silent bugs": silent[9:10]}
    goals |= {name: list(first.get(identifier, ())[:1]) for name, identifier in KNOWN_CASES.items()}
    for goal, minutes in goals.items():
        print(f"{goal}: {f'after {minutes[0]:.1f} min' if minutes else 'not reached'}")
    return all(goals.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=120, help="of CPU time")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--corpus", type=Path, help="a new file, to keep the findings in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Corpus(arguments.corpus or Path(folder, "c.db"))) as corpus:
        timer, jobs = Timer(arguments.minutes), GeneratedJobSet(Path(folder))
        settings, limits = Settings("emulator", temporary_cache=True), Limits(shrink_seconds=math.inf)
        with (
            closing(open_pool(settings, limits, timer.stop, print, arguments.jobs)) as pool,
            mock.patch.object(triaged, "bundled_findings", dict),
        ):
            result = Loop(jobs, Plan(arguments.seed), pool, corpus, timer, timer.stop).run()
    (searched,), figures = result.targets, jobs.figures()["programs"]
    kernels, lines = searched.cases, figures["median_lines"]
    reducing = timer.total_cpu * figures["reducing_seconds"] / (figures["reducing_seconds"] + searched.seconds)
    rate, inputs = kernels / (timer.total_cpu - reducing), figures["inputs"] / kernels
    print(f"{kernels} kernels in {timer.total_cpu / 60:.1f} min, of which reducing took {reducing / 60:.1f}")
    print(f"{rate:.1f} a second of search, of a median {lines} lines and {inputs:.1f} inputs each")
    print(f"not judged: {result.targets[0].skipped}")
    standing = {each.id for each in result.findings}  # A finding may have taken the place of an earlier one.
    return not (verdict([each for each in timer.found_at if each[1].id in standing]) and rate >= 3 and lines >= 15)


if __name__ == "__main__":
    sys.exit(main())
