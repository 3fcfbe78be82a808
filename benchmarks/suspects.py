"""How often a finding's suspects hold the guilty line, on the known bugs and on mutants of the bundled kernels.

    python benchmarks/suspects.py [--mutants 150] [--skip 0]

Each bug is fuzzed, shrunk and explained as in a run, and its first finding counts. One with no suspect is a miss. A
mutant's guilty line is the statement that was changed, and in a launcher its launch too. The known bugs have theirs in
guilty_lines.toml. A bug that the search does not find has no finding, and is left out. Exits with 1 if it misses the
goal.
"""

import argparse
import ast
import math
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import tomli
from mutant_trial import WITHOUT_LIMIT_CHECKS, fingerprint
from mutants import choose, read_labels
from mutation import Mutant
from reach import stated

from fuzzer import bundled
from fuzzer.backends import releases, toolchain
from fuzzer.backends.interface import Settings
from fuzzer.corpus.records import Finding, Remark
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import WorkerGroup, load, local_group
from fuzzer.engine.run.dedup import Deduplicator
from fuzzer.engine.run.plan import Plan
from fuzzer.engine.run.recorder import Recorder
from fuzzer.engine.run.target_job import TargetJob
from fuzzer.faults import Blame
from fuzzer.limits import Limits
from fuzzer.reports.suspects import explanation
from fuzzer.targets.locate import TargetFile
from fuzzer.targets.neighbours import Snapshot

LEAST_AMONG_THREE, LEAST_FIRST, MOST_SECONDS = 0.8, 0.6, 5
KNOWN_BUGS = Path(__file__).parents[1] / "tests" / "known_bugs"
_SEARCH_SECONDS = 90


class Bug(NamedTuple):
    group: str
    name: str
    file: Path
    targets: Sequence[str]
    guilty: set[int]
    kind: str | None = None
    cann: str | None = None


class Row(NamedTuple):
    bug: Bug
    finding: Finding
    suspects: list[Remark]
    seconds: float

    @property
    def rank(self) -> float:
        hits = (at for at, each in enumerate(self.suspects, 1) if each.line in self.bug.guilty)
        return next((at for at in hits if Path(self.suspects[at - 1].file) == self.bug.file), math.inf)


class _Found(Exception):
    pass


def known_bugs() -> Iterator[Bug]:
    for folder, bugs in tomli.loads(Path(__file__).with_name("guilty_lines.toml").read_text()).items():
        for name, starts in bugs.items():
            file = KNOWN_BUGS / folder / f"{name}.py"
            lines = enumerate(file.read_text().splitlines(), 1)
            guilty = {number for number, text in lines if text.strip().startswith(tuple(starts))}
            group, target = ("kernel", "buggy") if folder in ("kernels", "reach") else ("compiler", "valid")
            yield Bug(f"Known {group} bugs", name, file, [target], guilty, stated(file, "KIND"), stated(file, "CANN"))


def as_bug(mutant: Mutant, folder: Path) -> Bug:
    (file := folder / f"{mutant.file.stem}_{fingerprint(mutant.source)}.py").write_text(
        mutant.source + WITHOUT_LIMIT_CHECKS
    )
    statements = [each for each in ast.walk(ast.parse(mutant.source)) if isinstance(each, ast.stmt)]
    function, *_, changed = (each for each in statements if mutant.line in range(each.lineno, each.end_lineno + 1))
    guilty = [changed]
    if not mutant.is_in_kernel:
        guilty += list(filter(_is_launch, ast.walk(function))) or filter(_is_launch, statements)
    ends = (each.body[0].lineno if hasattr(each, "body") else each.end_lineno + 1 for each in guilty)
    lines = {line for each, end in zip(guilty, ends, strict=True) for line in range(each.lineno, end)}
    return Bug("Mutants", mutant.key, file, mutant.targets, lines)


def _is_launch(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Subscript)


def measure(bug: Bug, group: WorkerGroup, seed: int) -> Row | None:
    class Timed(Deduplicator):
        def explain(self, runner: Any, identifier: str, *more: Any) -> None:
            finding = self.corpus.finding(identifier)
            is_compilers = finding.blame is Blame.COMPILER
            if finding.kind == bug.kind if bug.kind else finding.is_failure and not is_compilers:
                started = time.monotonic()
                super().explain(runner, identifier, *more)
                suspects = explanation(finding, self.corpus.reproducer(identifier)).suspects
                raise _Found(Row(bug, finding, suspects, time.monotonic() - started))

        def profile(self, *_: Any) -> None:
            """It is only for triage."""

    with closing(Corpus(Path(":memory:"))) as corpus:
        recorder = Recorder(corpus, group.main, seed, SimpleNamespace(note=len, found=repr))
        file, snapshot = TargetFile(bug.file, bug.file.name), Snapshot(bug.file)
        described = load(group.main, file)
        jobs = [TargetJob(recorder, Plan(seed), file, snapshot, described[name], 1) for name in bug.targets]
        for job in jobs:
            job.dedup = Timed(recorder, file, snapshot, described[job.name], 1)
        deadline = time.monotonic() + _SEARCH_SECONDS
        try:
            while time.monotonic() < deadline:
                job = min(jobs, key=lambda each: each.batches)
                reserved, started = job.reserve(), time.monotonic()
                job.prepare(group)
                report = job.search(group, reserved, math.inf)
                job.count(report.tally, reserved, time.monotonic() - started)
                job.investigate(group, report, 0)
        except _Found as found:
            return found.args[0]
    return None


def conclude(rows: Sequence[Row]) -> bool:
    print("| Bugs | Findings | Among the three | First | Median seconds | Over 5 s |\n| --- |" + " ---: |" * 5)
    for name in (*dict.fromkeys(row.bug.group for row in rows), "All"):
        group = [row for row in rows if name in ("All", row.bug.group)]
        three, first = (sum(row.rank <= most for row in group) / len(group) for most in (3, 1))
        slow, median = sum(row.seconds > MOST_SECONDS for row in group), statistics.median(row.seconds for row in group)
        print(f"| {name} | {len(group)} | {three:.0%} | {first:.0%} | {median:.1f} | {slow} |")
    return three >= LEAST_AMONG_THREE and first >= LEAST_FIRST and not slow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mutants", type=int, help="the most to try, chosen by a hash; all by default")
    parser.add_argument("--skip", type=int, default=0, help="leaves out those that this many would choose")
    parser.add_argument("--no-known", action="store_true", help="leaves out the known bugs")
    parser.add_argument("--seed", type=int, default=1)
    options, rows = parser.parse_args(), []
    toolchain.ensure(print)
    files = sorted(bundled.KERNELS.glob("*.py"))
    left_out = {*read_labels(), *(each.key for each in choose(files, "", options.skip))}
    mutants = choose(files, "", None if options.mutants is None else options.skip + options.mutants)
    with tempfile.TemporaryDirectory() as folder, closing(ForkServer()) as server:
        planted = [as_bug(each, Path(folder).resolve()) for each in mutants if each.key not in left_out]
        for bug in [*(() if options.no_known else known_bugs()), *planted]:
            settings = Settings("emulator", cann=releases.find(bug.cann))
            row = measure(bug, group := local_group(server, settings, Limits(), threading.Event()), options.seed)
            group.retire()
            rows += filter(None, [row])
            said = f"{row.rank:3} {row.seconds:4.1f} s {row.finding.kind:14}" if row else "not found"
            print(f"{said} {bug.name}", file=sys.stderr, flush=True)
    return 0 if conclude(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
