"""Tells whether a target still has only the bug that a finding is about, whatever has been edited since.

Two bugs that spoil the same output can have the same identity, so that is not enough to carry a decision over. A
finding's *profile* records what the target did on some fixed cases while it had the bug: which passed, and how far the
others were wrong. If a case now does worse, or is wrong in another way, the old bug does not explain it.
"""

import ast
import itertools
import math
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from fuzzer.backends.sites import nodes_around
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit, Outline
from fuzzer.cases.encoding import fingerprint
from fuzzer.corpus.records import Reproducer
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import PICK_SHIFT, Failure, Outcome, Symptom
from fuzzer.engine.investigation.reproduce import BACKGROUND_KINDS, COLD, RERUNS, Probe, is_near_miss
from fuzzer.engine.investigation.runner import Runner
from fuzzer.faults import Fault, Kind

CASES = 96
# Where each case costs a compile or a worker, there are fewer: those that fit in this time, and at least so many.
_SECONDS, _LEAST_CASES = 3.0, 8
# One case in so many is a variation of the reproducer. Those stay the same when the specs are edited.
_VARIED_ONE_IN = 4
_GROWTHS, _SCALES = (0, 1, 6, 31, 70, 200), (1, 30, 0.01, 1000)
# An edit that only rounds differently moves a few elements over their allowance, and an error by a little.
_MORE_WRONG, _OTHER_ERROR, _LEAST_ERROR = 1.25, 0.1, 0.002
_MOST_PICKS = 16
_ENTRY = re.compile(r"(\w+):(\d+):(-?\d+(?:\.\d+)?(?:e[-+]\d+)?):(\d+\.\d+)")


class _Extent(NamedTuple):
    """How far a fault goes in one case."""

    wrong: float  # Elements.
    error: float  # The worst, relative to the larger of the two values. -1 if either is not finite.
    share: float  # Of the outputs' elements, the wrong ones.

    @classmethod
    def of(cls, fault: Fault, outcome: Outcome | None = None) -> "_Extent":
        wrong, error = fault.details.get("wrong"), 0.0
        if "allowance" in fault.details:
            got, expected = (float(cast("str | float", fault.details[side])) for side in ("got", "expected"))
            error = abs(got - expected) / (max(abs(got), abs(expected)) or 1) if math.isfinite(got - expected) else -1
        count = wrong if isinstance(wrong, int) else 0
        return cls(count, error, count / outcome.outputs if outcome and outcome.outputs else 1)

    def exceeds(self, others: list["_Extent"]) -> bool:
        """Whether more is wrong than in any of them, both in number and in proportion."""
        most, largest = max(each.wrong for each in others), max(each.share for each in others)
        return self.wrong > _MORE_WRONG * most > 0 and self.share > _MORE_WRONG * largest

    def departs_from(self, old: "_Extent") -> bool:
        has_spread = bool(old.wrong) and self.wrong > _MORE_WRONG * old.wrong
        return has_spread or abs(self.error - old.error) > _LEAST_ERROR + _OTHER_ERROR * abs(old.error)


@dataclass
class Comparison:
    shows: bool = False  # Whether some case still fails as it did.
    unexplained: list[Failure] = field(default_factory=list)  # Those of cases that used to pass come first.
    seen: tuple[Fault, Outcome] | None = None  # On the reproducer, if that fails as it did.


class Profiler:
    def __init__(self, runner: Runner, outline: Outline, stored: Reproducer) -> None:
        self.runner, self.outline, self.stored = runner.where(stored.fault), outline, stored
        self.symptom, self._probe = Symptom.of(stored.fault), Probe(runner, stored.fault, shadowed_too=True)
        self._key, self.runner.effort = _key(stored.fault), self.runner.effort.frugal()

    def record(self, known: dict[str, str]) -> dict[str, str]:
        """By each case's fingerprint, its faults as KEY:WRONG:ERROR:SHARE. What is `known` stays."""
        profile, deadline = dict(known), time.monotonic() + _SECONDS
        for count, (name, case) in enumerate(self._cases()):
            if count >= _LEAST_CASES and time.monotonic() > deadline:
                break
            if name not in profile:
                outcome = self._worst(case)[1]
                profile[name] = " ".join(self._entry(each, outcome) for each in (*outcome.faults, *outcome.shadowed))
        return profile

    def compare(self, is_flaky: bool) -> Comparison:
        """Runs the cases that the profile has. The reproducer's own fault is known even without one."""
        profile, found = self.stored.profile, Comparison()
        changed: list[Failure] = []
        failing, own = 0, self._entry(self.stored.fault)
        unknown: dict[int, Case] = {}
        for index, (name, drawn) in enumerate(self._cases()):
            if index and not profile:
                break
            if name not in profile and (index or name != _name(self.stored.case)):
                unknown[index] = drawn
                continue
            before, (case, outcome) = _parsed(profile.get(name, own)), self._worst(drawn)
            if not index:
                self._follow_renaming(outcome)
            failing += self._key in before
            for fault in self._of_interest(outcome, is_known=name in profile):
                failure = Failure(traits.bucket_of(fault, case, self.outline, outcome.tiles), fault, case)
                if (old := before.get(self._key_of(fault))) is None:
                    if not is_near_miss(fault) and self._repeats(case, fault, RERUNS if is_flaky else 2):
                        found.unexplained.append(failure)
                elif _Extent.of(fault).departs_from(old) and not is_flaky:
                    changed.append(failure)
                elif Symptom.of(fault) == self.symptom:
                    found.shows, found.seen = True, found.seen if index else (fault, outcome)
            # The search will report this, and each further case would cost as much.
            if any(
                each.kind in (Kind.HANG, Kind.CRASH) and Symptom.of(each) != self.symptom for each in outcome.faults
            ):
                found.shows = True
                break
        found.unexplained.sort(key=lambda each: each.case.elements)
        found.unexplained += changed if len(changed) >= min(2, failing) else []
        if min(unknown, default=CASES) < _LEAST_CASES and not (
            found.unexplained or is_flaky
        ):  # The specs have changed.
            found.unexplained = self._beyond_profile(unknown.values())
        return found

    def _beyond_profile(self, cases: Iterable[Case]) -> list[Failure]:
        """Nothing says how these did before. One is new if it does much worse than any that the profile has."""
        known = [extent for entries in self.stored.profile.values() if (extent := _parsed(entries).get(self._key))]
        deadline, worse = time.monotonic() + _SECONDS, []
        for case, outcome in map(self._worst, itertools.takewhile(lambda _: time.monotonic() < deadline, cases)):
            for fault in outcome.faults if known else ():
                if Symptom.of(fault) == self.symptom and _Extent.of(fault, outcome).exceeds(known):
                    worse.append(Failure(traits.bucket_of(fault, case, self.outline, outcome.tiles), fault, case))
        return worse if len(worse) > 1 else []

    def _of_interest(self, outcome: Outcome, is_known: bool) -> list[Fault]:
        """The finding's own fault, and those that it hides from the search."""
        own = [fault for fault in (*outcome.faults, *outcome.shadowed) if Symptom.of(fault) == self.symptom]
        hidden = outcome.shadowed if is_known and any(fault in outcome.faults for fault in own) else []
        return [*own, *(fault for fault in hidden if fault.kind is not Kind.IMPRECISE)]

    def _follow_renaming(self, outcome: Outcome) -> None:
        """A signature may hold a statement or a function's name, which an edit can reword with no other effect."""
        old = self.stored.fault
        if old.site and self.symptom not in map(Symptom.of, outcome.faults):
            self.symptom = next((Symptom.of(each) for each in outcome.faults if _is_reworded(old, each)), self.symptom)

    def _cases(self) -> Iterator[tuple[str, Case]]:
        case = self.stored.case
        if fitted := self.runner.fit(case, Edit()):
            yield _name(fitted), fitted
        if COLD in self.stored.fault.details or self.runner.effort.is_slow:  # Each try would take seconds.
            return
        for seed in range(1, CASES):
            turn, rest = divmod(seed, _VARIED_ONE_IN)
            if made := self.runner.draw(seed) if rest else self._varied(turn):
                yield _name(made), made

    def _varied(self, turn: int) -> Case | None:
        case, sizes = replace(self.stored.case, earlier=()), traits.integers(self.stored.case, self.outline)
        name, growth = list(sizes)[-turn % len(sizes)] if sizes else None, _GROWTHS[turn % len(_GROWTHS)]
        grown = self.runner.fit(case, Edit({name: sizes[name] + growth} if name else {}))
        return grown and self.runner.fit(
            grown, Edit(traits.randomized(grown, turn, _SCALES[turn % len(_SCALES)], True))
        )

    def _worst(self, case: Case) -> tuple[Case, Outcome]:
        """Among the autotuners' picks, so that the order and the number of their configs do not matter."""
        runs = [(case, self._run(case))]
        for pick in range(1, min(runs[0][1].tuner_configs, _MOST_PICKS)):
            runs.append((other := replace(case, seed=case.seed + 2 * pick), self._run(other)))
        return max(runs, key=lambda run: max(map(_gravity, run[1].faults), default=()))

    def _run(self, case: Case) -> Outcome:
        """A launcher that keeps state gets each case in a new process."""
        wait, fresh = self.symptom.kind in BACKGROUND_KINDS, bool(self.stored.case.earlier)
        return self.runner.run(case, wait=wait, timeout=self._probe.timeout, fresh=fresh)

    def _repeats(self, case: Case, fault: Fault, times: int) -> bool:
        outcomes = (self._run(case) for _ in range(times))
        return all(Symptom.of(fault) in map(Symptom.of, (*each.faults, *each.shadowed)) for each in outcomes)

    def _key_of(self, fault: Fault) -> str:
        return self._key if Symptom.of(fault) == self.symptom else _key(fault)

    def _entry(self, fault: Fault, outcome: Outcome | None = None) -> str:
        return "{}:{:.0f}:{:.4g}:{:.6f}".format(self._key_of(fault), *_Extent.of(fault, outcome))


def _gravity(fault: Fault) -> tuple[object, ...]:
    return fault.kind is not Kind.IMPRECISE, _key(fault), _Extent.of(fault)


def _is_reworded(old: Fault, new: Fault) -> bool:
    if not (old.site and new.site and old.kind is new.kind):
        return False
    functions = [node for node in nodes_around(new.site.file, new.site.line) if isinstance(node, ast.FunctionDef)]
    parameters = {each.arg for node in functions for each in node.args.args}
    renamed = dict.fromkeys([PICK_SHIFT, *["argument"] * (old.details.get("argument") not in parameters)])
    is_same_raise = old.kind is Kind.EXCEPTION and old.site.function == new.site.function
    says_the_same = is_same_raise or new.summary.endswith(old.summary.rpartition(": ")[2])
    return says_the_same and old.details | renamed == new.details | renamed


def _name(case: Case) -> str:
    return fingerprint(case).hex()[:10]


def _key(fault: Fault) -> str:
    return f"{zlib.crc32(f'{fault.kind} {fault.signature}'.encode()):08x}"


def _parsed(entries: str) -> dict[str, _Extent]:
    return {key: _Extent(*map(float, numbers)) for key, *numbers in _ENTRY.findall(entries)}
