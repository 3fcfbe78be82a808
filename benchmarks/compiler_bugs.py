"""How soon `npufuzz compiler` finds the compiler's bugs, with the bundled findings hidden from it.

Time is the CPU time of all its processes, so an hour on two cores is 120 minutes. Afterwards each finding is put down
to a bundled bug by its symptom and needs, and the duplicates of one bug count once. A finding that fits no bundled bug
counts as a finding and not as a bug. Ctrl-C ends it early. Exits 1 if it misses a goal:

- the causes of all of tests/known_bugs/compiler and tests/known_bugs/later that the release has;
- 25 bugs, 10 of them silent, and 25 silent bugs of the later passes, with at most 1.5 findings for each of those;
- 3 kernels a second, of a median 15 lines;
- at the last stage, 97% of the kernels that pass the front end and that the later passes compile.

With --known, the bundled findings stay known, and the only goal is at most five new findings.
"""

import argparse
import math
import sys
import tempfile
import threading
from contextlib import closing, nullcontext
from pathlib import Path
from unittest import mock

from checkouts import cpu_seconds

from fuzzer.backends import releases
from fuzzer.backends.interface import Settings
from fuzzer.cli.options import stop_on_signals
from fuzzer.corpus import triaged
from fuzzer.corpus.records import GENERATED, Finding, LastStageResult, Status
from fuzzer.corpus.store import Corpus
from fuzzer.engine.compiler.causes import Cause, most_particular
from fuzzer.engine.compiler.job import GeneratedJobSet
from fuzzer.engine.pool.opening import open_pool
from fuzzer.engine.run.loop import Loop
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.worker.last_stage import REFUSED
from fuzzer.faults import Kind, Stage
from fuzzer.generator.traits import marks
from fuzzer.limits import Limits
from fuzzer.reports.notes import Label, original_of

# The bundled finding that has the root cause of each.
KNOWN_CASES = {
    "arange_start_ignored": "29fb13d8e776",
    "argmax_int8_seed": "510718754f57",
    "block_order_wrong_axis": "6bf488c70a4b",
    "branch_offsets": "79d7227fa2ca",
    "irregular_mask_overread": "9228fb7ce356",
    "row_base_dropped": "edc9cd135bcd",
    "scalar_div_rn": "7648818b2949",
    "bool_not_equal_scalar": "a75e1d2ba4a9",
    "dot_all_masked": "6f60922df259",
    "dot_ignores_other": "2e1eb07d763e",
    "dot_stored_by_columns": "e160318691f3",
    "int32_division_in_float": "f51847bb1c61",
    "unsigned_shift_is_arithmetic": "55df27d72e21",
    "while_result_not_awaited": "6b9592a7d8f2",
}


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
    return original(finding.id if finding.id in known else causes[cause].id if cause else None)


def original(identifier: str | None) -> Finding | None:
    """The bundled finding under which that one's bug is counted."""
    if identifier is None:
        return None
    finding = triaged.bundled_findings()[identifier][0]
    return original(original_of(finding)) or finding


def is_silent_and_late(finding: Finding) -> bool:
    return finding.stage is Stage.LATER_PASSES and finding.kind is not Kind.COMPILE_ERROR


def finds_the_bugs(found_at: list[tuple[float, Finding]], cann: str) -> bool:
    bugs = [(minutes, bundled_bug(finding)) for minutes, finding in found_at]
    first = {bug.id: (minutes, bug) for minutes, bug in reversed(bugs) if bug}
    every = sorted(minutes for minutes, _ in first.values())
    silent = sorted(minutes for minutes, bug in first.values() if bug.kind is not Kind.COMPILE_ERROR)
    print(f"{len(bugs)} findings: {len(every)} bugs, {len(silent)} silent; {sum(not b for _, b in bugs)} not bundled")
    late = sorted(minutes for minutes, bug in first.values() if is_silent_and_late(bug))
    apart = sum(is_silent_and_late(bug) and f"\n{Label.CLASS}: " in bug.note for _, bug in first.values())
    per_bug = sum(is_silent_and_late(finding) for _, finding in found_at) / max(len(late), 1)
    print(f"{len(late)} silent bugs of the later passes ({apart} with a `Class` line), {per_bug:.2f} findings for each")
    goals = {"25 bugs": every[24:25], "10 silent bugs": silent[9:10], "25 silent bugs of the later passes": late[24:25]}
    for name, identifier in KNOWN_CASES.items():
        if (bug := original(identifier)) and (bug.stage is not Stage.LATER_PASSES or cann in bug.cann):
            goals[name] = list(first.get(bug.id, ())[:1])
    for goal, minutes in goals.items():
        print(f"{goal}: {f'after {minutes[0]:.1f} min' if minutes else 'not reached'}")
    return all(goals.values()) and per_bug <= 1.5


def reaches_the_last_stage(kernels: int, last: LastStageResult) -> bool:
    refused = last.skipped.get(REFUSED, 0)
    share = last.reached / max(last.variants - refused, 1)
    print(f"{last.reached} of {kernels} kernels ran at the last stage ({last.reached / kernels:.1%})")
    print(f"{kernels - last.variants} failed in the front end, and the later passes refused {refused}")
    print(f"{share:.1%} of the others ran there; obstacles: {last.skipped}")
    return share >= 0.97


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=120, help="of CPU time")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--corpus", type=Path, help="a new file, to keep the findings in")
    parser.add_argument("--cann", choices=releases.RELEASES, default=releases.default())
    parser.add_argument("--known", action="store_true", help="keep the bundled findings known, and count the new ones")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Corpus(arguments.corpus or Path(folder, "c.db"))) as corpus:
        timer, jobs = Timer(arguments.minutes), GeneratedJobSet(Path(folder))
        settings = Settings("emulator", cann=arguments.cann, temporary_cache=True)
        limits = Limits(shrink_seconds=math.inf)
        with (
            closing(open_pool(settings, limits, timer.stop, print, arguments.jobs)) as pool,
            nullcontext() if arguments.known else mock.patch.object(triaged, "bundled_findings", dict),
        ):
            result = Loop(jobs, Plan(arguments.seed), pool, corpus, timer, timer.stop).run()
    (searched,), figures = result.targets, jobs.figures()["programs"]
    kernels, lines = searched.cases, figures["median_lines"]
    reducing = timer.total_cpu * figures["reducing_seconds"] / (figures["reducing_seconds"] + searched.seconds)
    rate, inputs = kernels / (timer.total_cpu - reducing), figures["inputs"] / kernels
    print(f"{kernels} kernels in {timer.total_cpu / 60:.1f} min, of which reducing took {reducing / 60:.1f}")
    print(f"{rate:.1f} a second of search, of a median {lines} lines and {inputs:.1f} inputs each")
    print(f"not judged: {result.targets[0].skipped}")
    reaches = reaches_the_last_stage(kernels, searched.last_stage)
    if arguments.known:
        new = [each.id for each in result.findings if each.status is Status.NEW]
        print(f"{len(new)} of {len(result.findings)} findings are new: {' '.join(new)}")
        return len(new) > 5
    standing = {each.id for each in result.findings}  # A finding may have taken the place of an earlier one.
    finds = finds_the_bugs([each for each in timer.found_at if each[1].id in standing], arguments.cann)
    return not (finds and reaches and rate >= 3 and lines >= 15)


if __name__ == "__main__":
    sys.exit(main())
