"""Mutates the bundled kernels, and counts the cases that the search needs to kill each mutant. See docs/benchmarks.md.

    python benchmarks/mutants.py [FILE...] [--keep FOLDER]

Exits with 1 if it misses the goal.
"""

import argparse
import hashlib
import json
import re
import statistics
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import tomli
from mutant_trial import Result, Trials, fingerprint
from mutation import Mutant, mutants_of

from fuzzer import bundled
from fuzzer.backends import toolchain
from fuzzer.backends.interface import Settings
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import local_group
from fuzzer.limits import Limits

SURVIVORS = Path(__file__).with_name("mutant_survivors.toml")
LEAST_KILLED = 0.95  # Of all mutants but those that are stillborn, or shown to be equivalent.
MOST_MEDIAN_CASES = 10
_EQUIVALENT = ("equivalent", "compiled_alike")
# No operator makes an endless loop, and a busy machine must not kill a mutant as a hang.
_LIMITS = Limits(case_seconds=120)


@dataclass(frozen=True)
class Row:
    mutant: Mutant
    result: Result
    label: str  # As in SURVIVORS, or "".

    @property
    def fate(self) -> str:
        if self.result.stillborn:
            return "stillborn"
        if self.result.has_same_code:
            return "same code"
        if self.label in _EQUIVALENT:
            # Either the label is wrong or the kill is a false alarm.
            return "contradicted" if self.result.killed_by or self.result.unit_test_fails else "labelled"
        return "killed" if self.result.killed_by else self.label or "unlabelled"

    @property
    def counts(self) -> bool:
        """A label is an opinion, so a mutant that only has one counts as missed."""
        return self.fate not in ("stillborn", "same code")


def read_labels() -> dict[str, str]:
    groups = tomli.loads(SURVIVORS.read_text())
    return {key: label for label in groups for group in groups[label] for key in group["mutants"]}


def choose(files: Sequence[Path], only: str, count: int | None) -> list[Mutant]:
    """By a hash of their keys, so that a new kernel leaves most of the choice as it was."""
    mutants = [
        mutant for file in files for mutant in mutants_of(file) if re.search(only, f"{mutant.operator} {mutant.key}")
    ]
    chosen = set(sorted(mutants, key=lambda mutant: hashlib.sha256(mutant.key.encode()).digest())[:count])
    return [mutant for mutant in mutants if mutant in chosen]


def measure(mutants: Sequence[Mutant], options: argparse.Namespace) -> Iterator[Row]:
    toolchain.ensure(print)
    labels = read_labels()
    with ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        group = local_group(
            stack.enter_context(closing(ForkServer())), Settings("emulator"), _LIMITS, threading.Event()
        )
        stack.callback(group.retire)
        trials = Trials(group, folder, options.seed)
        for mutant in mutants:
            label = labels.get(mutant.key, "")
            kept = folder / f"{fingerprint(mutant.source)}-{options.seed}.json"
            result = Result(**json.loads(kept.read_text())) if kept.exists() else None
            if not (result and _answers(result, options.cases)):
                result = trials.run(mutant, options.cases)
                kept.write_text(json.dumps(asdict(result)))
            yield Row(mutant, result, label)


def _answers(kept: Result, cases: int) -> bool:
    return kept.stillborn or (kept.cases <= cases if kept.killed_by else kept.cases >= cases)


def table(rows: Sequence[Row]) -> Iterator[str]:
    yield "| Operator | Mutants | Stillborn | Same code | Counted | Killed | Median cases | Unit test kills |"
    yield "| --- |" + " ---: |" * 7
    operators = sorted({row.mutant.operator for row in rows})
    for name in [*operators, "all"]:
        group = [row for row in rows if name in ("all", row.mutant.operator)]
        fates, changed = Counter(row.fate for row in group), [row for row in group if row.counts]
        counts = (len(group), fates["stillborn"], fates["same code"], len(changed), fates["killed"])
        cells = (name, *counts, f"{_median_cases(changed):g}", sum(row.result.unit_test_fails for row in changed))
        yield f"| {' | '.join(map(str, cells))} |"


def _median_cases(rows: Sequence[Row]) -> float:
    """A survivor counts as never killed."""
    return statistics.median([row.result.cases if row.fate == "killed" else float("inf") for row in rows] or [0])


def conclude(rows: Sequence[Row]) -> bool:
    """Prints the figures, and says whether they meet the goal."""
    changed = [row for row in rows if row.counts]
    if not changed:
        print("No mutant counts, so nothing was measured.")
        return False
    kills = [row.result for row in changed if row.fate == "killed"]
    share, median = len(kills) / len(changed), _median_cases(changed)
    print(*table(rows), sep="\n")
    print(f"Killed {len(kills)} of {len(changed)}, {share:.1%} (goal {LEAST_KILLED:.0%})", end=", ")
    print(f"in a median of {median:g} cases (goal {MOST_MEDIAN_CASES}).")
    for cases in (1, 10, 100, 1000):
        print(f"  by case {cases}: {sum(kill.cases <= cases for kill in kills) / len(changed):.1%}")
    print("  as", ", ".join(f"{kind} {n}" for kind, n in Counter(kill.killed_by for kill in kills).most_common()))
    missed = Counter(row.label or "no label" for row in changed if row.fate != "killed")
    print("  missed, by label:", ", ".join(f"{label} {count}" for label, count in missed.most_common()) or "none")
    print(f"The unit test kills {sum(row.result.unit_test_fails for row in changed) / len(changed):.1%}.")
    contradicted = sum(row.fate == "contradicted" for row in rows)
    if contradicted:
        print(f"{contradicted} labelled equivalent failed: each is a wrong label or a false alarm.")
    return share >= LEAST_KILLED and median <= MOST_MEDIAN_CASES and not contradicted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(bundled.KERNELS.glob("*.py")))
    parser.add_argument("--mutants", type=int, help="the most to try; all by default")
    parser.add_argument("--only", default="", help="a regular expression for the operator or the key")
    parser.add_argument("--cases", type=int, default=1000, help="for each mutant")
    parser.add_argument("--seed", type=int, default=1, help="of the search")
    parser.add_argument("--keep", type=Path, help="a folder for mutants and results, which later runs take as they are")
    options = parser.parse_args()
    rows = []
    for row in measure(choose(options.files, options.only, options.mutants), options):
        rows.append(row)
        print(f"{row.fate:12} {row.result.cases:5} {row.result.killed_by:14} {row.mutant.key}", file=sys.stderr)
    return 0 if conclude(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
