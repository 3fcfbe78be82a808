"""What a hunt has tried so far, and how long it may go on."""

import math
import statistics
import time
from collections import Counter

from fuzzer.corpus.records import GENERATED, TargetResult
from fuzzer.engine.messages import Outcome, Tally
from fuzzer.engine.plan import Plan
from fuzzer.programs.drawing import Drawn
from fuzzer.programs.rendering import KERNEL, line_count
from fuzzer.programs.target_file import case_of
from fuzzer.programs.vetting import TARGET

# Reducing is outside --time until it has taken as long, and at least these seconds. One in progress gets them again.
OVERTIME = 10


class Score:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.tally = plan, Tally()
        self.begun = 0  # Programs.
        self.searching = self.reducing = 0.0  # Seconds, for each crew on average.
        self.closing = math.inf
        self._lines: Counter[int] = Counter()
        self._inputs = 0

    def start_clock(self) -> None:
        self.closing = min(self.closing, time.monotonic() + self.plan.seconds + max(self.plan.seconds, OVERTIME))

    @property
    def has_time(self) -> bool:
        return self.searching < self.plan.seconds and time.monotonic() < self.closing

    def count(self, drawn: Drawn, outcomes: list[Outcome]) -> None:
        tally = self.tally
        if reason := outcomes[-1].skipped:
            tally.skipped[reason] += 1
            return
        tally.cases += 1
        self._lines[line_count(drawn.program)] += 1
        for (_, evaluation), outcome in zip(drawn.runs, outcomes, strict=False):
            self._inputs += 1
            tally.elements += case_of(evaluation.arguments).elements
            tally.outputs, tally.judged = tally.outputs + outcome.outputs, tally.judged + outcome.judged
        tally.cells["any"].count({fault.kind for outcome in outcomes for fault in outcome.faults})

    def figures(self) -> dict[str, float]:
        lines = statistics.median(self._lines.elements()) if self._lines else 0
        return {"median_lines": lines, "inputs": self._inputs, "reducing_seconds": round(self.reducing, 2)}

    def result(self, is_interrupted: bool) -> TargetResult:
        tally = self.tally
        return TargetResult(
            *(TARGET, GENERATED, tally.cases, tally.elements, tally.judged_share, round(self.searching, 2)),
            rejected={},
            skipped=dict(tally.skipped),
            unchecked=0,
            kernels=[KERNEL],
            dtypes=dict(tally.cells),
            ended_by="an interrupt" if is_interrupted else "--cases" if self.begun >= self.plan.cases else "--time",
            error=None,
        )
