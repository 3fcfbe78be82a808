"""Runs the self-test's targets, and holds what comes of each to what should."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fuzzer.backends.health import Status
from fuzzer.cases.recipe import Pick, Recipe
from fuzzer.engine.common.messages import Address, Expand, Outcome
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.pool.group import WorkerGroup, outside_any_case
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Kind, Stage

_TARGETS = Path(__file__).with_name("subjects") / "targets.py"
_MOST_LOG_LINES = 30


@dataclass(frozen=True)
class Step:
    name: str
    target: str
    claim: str
    kind: Kind | None = None  # Of the fault that it must give.
    recipes: tuple[Recipe, ...] = (Recipe({}, {}, 1 << 20, 1),)
    stage: Stage | None = None  # It means nothing on a back end that lacks this one.


@dataclass(frozen=True)
class Result:
    name: str
    place: str
    status: Status
    detail: str
    seconds: float
    logs: dict[str, str] = field(default_factory=dict)  # What the compiler or the card said, in its own words.


def _each(picks: list[dict[str, Pick]], pattern: str = "ordinary") -> tuple[Recipe, ...]:
    return tuple(Recipe(each, dict.fromkeys("xy", pattern), 1 << 20, seed) for seed, each in enumerate(picks))


LAUNCH = Step("launch", "copy", "a kernel compiles, runs and gives the right values")
_STEPS = (
    Step(
        "layouts",
        "strided",
        "gaps, offsets and zero strides reach the kernel",
        recipes=_each([{"x": Pick(style, 1)} for style in ("padded", "broadcast", "offset")]),
    ),
    Step(
        "values",
        "special_values",
        "four dtypes add as on the host, with NaN, infinities and extremes",
        recipes=_each([{"T": Pick("", index)} for index in range(4)], "edges"),
    ),
    Step("dot", "dot", "a float16 tl.dot is within the oracle's allowance"),
    Step("gradient", "gradient", "a backward pass runs and gives the right gradient"),
    Step("wrong result", "wrong", "a planted wrong result is caught", Kind.MISMATCH),
    Step("wrong gradient", "wrong_gradient", "a planted wrong gradient is caught", Kind.MISMATCH),
    Step("unwritten output", "unwritten", "a planted gap in an output is caught", Kind.UNINITIALIZED),
    Step("overrun", "overrun", "a planted write past the end is caught", Kind.OUT_OF_BOUNDS),
    Step(
        "buffer limit",
        "too_large",
        "a tile too large for the chip is named so",
        Kind.LIMIT,
        stage=Stage.FRONT_END,
    ),
)
_PROVOKING = (
    Step("device fault", "wild", "a write far outside any tensor is named so", Kind.OUT_OF_BOUNDS),
    Step("recovery", "copy", "the card works again after that"),
)


def self_test(groups: list[WorkerGroup], provoke: bool) -> Iterator[Result]:
    """Every card gets a launch, and the first that passes gets the rest."""
    sound = []
    for group in groups:
        yield (result := _take(LAUNCH, group))
        sound += [group] * (result.status is Status.OK)
        if group not in sound[:1]:
            group.retire()
    for step in (*_STEPS, *_PROVOKING * provoke) if sound else ():
        if step.stage in (None, *(each.stage for each in sound[0].main.settings.spec.stages)):
            yield _take(step, sound[0])


def _take(step: Step, group: WorkerGroup) -> Result:
    runner, started = Runner(group, Address(_TARGETS, step.target)), time.monotonic()
    try:
        with outside_any_case():
            cases = [group.main.ask(Expand(runner.target, recipe)) for recipe in step.recipes]
        status, detail, logs = verdict(step, [runner.run(case, wait=step.kind is Kind.LIMIT) for case in cases])
    except NpufuzzError as error:
        status, detail, logs = Status.PROBLEM, str(error), {}
    return Result(step.name, group.place, status, detail, round(time.monotonic() - started, 1), logs)


def verdict(step: Step, outcomes: list[Outcome]) -> tuple[Status, str, dict[str, str]]:
    faults = [fault for outcome in outcomes for fault in outcome.faults if fault.kind is not Kind.IMPRECISE]
    texts = {name: text for fault in faults for name, text in fault.artifacts.items() if name in ("log", "traceback")}
    logs = {name: "\n".join(text.splitlines()[-_MOST_LOG_LINES:]) for name, text in texts.items()}
    skipped = next((outcome.skipped for outcome in outcomes if outcome.skipped), "")
    if step.kind in [fault.kind for fault in faults] or not (step.kind or faults or skipped):
        return Status.OK, step.claim, logs
    # A run counts such cases, and passes none of them. But with no launch, no other step is taken.
    if not faults and any(outcome.is_unsupported for outcome in outcomes) and step is not LAUNCH:
        return Status.WARNING, f"not shown that {step.claim}: {skipped}", logs
    got = f"{faults[0].kind}: {faults[0].summary}" if faults else skipped or "no fault"
    return Status.PROBLEM, f"expected that {step.claim}, but got {got}", logs
