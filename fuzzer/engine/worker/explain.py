"""Answers `Explain`: traces a failure in the kernel's Triton IR, and ranks the lines to suspect."""

import ast
import linecache
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, cast

import numpy as np

from fuzzer.backends.sites import nodes_around
from fuzzer.corpus.records import MOST_SUSPECTS, Explanation, Remark
from fuzzer.engine.common.messages import Compiled, Explain
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.repairs import COMPLETE, Repair, repairs
from fuzzer.engine.worker.trials import Bench, Trial, neighbours
from fuzzer.errors import TargetError
from fuzzer.faults import Kind, Manner
from fuzzer.localisation import changes, evidence, stages, story, words
from fuzzer.localisation.launch_changes import of_launches
from fuzzer.localisation.machine import Machine
from fuzzer.localisation.programs import Abandoned
from fuzzer.localisation.record import DATA, Change, Lead, Line, Node
from fuzzer.localisation.slices import Slice, differing
from fuzzer.targets.model import Target

_MOST_STEPS = 150_000  # A step is an op on a small tile.
_NEIGHBOURS_STEPS = 4000  # Or a few times the finding's own.
_NEIGHBOURS_SHARE = 0.3  # Of the time.
_WORTH_NAMING = 45  # A lighter lead is named only if there is no other.
_KEEPS_STATE = "the case passes unless another call comes first, so something that this launch is given is left over"


def explain(executor: Executor, target: Target, request: Explain) -> Explanation:
    """Empty if the kernel cannot be run in this way, or then does not fail."""
    bench, started = Bench(executor, Machine(), target, request), time.monotonic()
    with bench.machine.in_place_of(cast(Any, executor.backend).driver), np.errstate(all="ignore"), suppress(Abandoned):
        if request.compiled:
            return _of_compiler(bench, request.compiled)
        if (trial := Trial(bench, request.case, _MOST_STEPS)).fails:
            return _of_kernel(bench, _Failure(trial), started)
    return Explanation()


class _Failure:
    """A trial, followed back from its wrong element or its bad access."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.data, self.whole = trial, None, None
        if stray := next(iter(trial.strays), None):
            assert stray.access
            self.root: Node | None = Node(stray, int(stray.access.stray.argmax()))
        else:
            self.root = trial.last_store() or trial.masked_store()
        self.is_written = bool(self.root and self.root.event.access and self.root.event.access.active[self.root.lane])
        if self.root:
            self.whole = Slice(trial.record, self.root, is_exact=False)
            self.data = Slice(trial.record, self.root, is_exact=True) if self.is_written and not stray else None

    def steps(self, start: Node | None) -> list[tuple[Line, str]]:
        trial, element = self.trial, self.trial.element
        expected = f"expected {element.expected}" if element and element.expected is not None else ""
        if not self.whole:
            launches = {each.line: words.launch(each) for each in trial.record.launches} if element else {}
            ending = (
                f"; no store went into {element}, which is {words.number(trial.got)}{f', {expected}' * bool(expected)}"
            )
            return [
                (line, text + ending * (at == len(launches))) for at, (line, text) in enumerate(launches.items(), 1)
            ]
        part = self.data or self.whole
        holder = next((each for each in (part, self.whole) if start and each.has(start)), None)
        *steps, (line, last) = story.told(part, holder.path(start) if holder and start else story.usual_path(part))
        if not trial.strays:
            is_stored = self.is_written and not differing(part.root.event.operand(DATA)[part.root.lane], trial.got)
            last += f", so {element} is {words.number(trial.got)}" * (not is_stored) + f"; {expected}" * bool(expected)
        return [*steps, (line, last)]


def _of_kernel(bench: Bench, failure: _Failure, started: float) -> Explanation:
    trial, seconds = failure.trial, bench.request.seconds
    trials = [trial, *_nearby(bench, trial, time.monotonic() + _NEIGHBOURS_SHARE * seconds)]
    leads = [*_plain_leads(bench, failure), *_evidence(failure, trials)]
    tried = [*changes.of_ops(trial.record.events, list(reversed(failure.whole.lanes)) if failure.whole else [])]
    tried += of_launches(trial.record)
    inexact = list(evidence.inexact(failure.whole)) if failure.whole else []
    widened = {changes.widening(node.event, at / len(inexact)): (node, why) for at, (node, why) in enumerate(inexact)}
    found = [] if trial.case.earlier else list(repairs(trials, [*tried, *widened], started + seconds))
    for repair in found:
        leads += _leads_of(repair, failure, leads, widened.get(repair.change))
    ranked = _ranked(leads)
    start = next((each.node for each in ranked[:1] + sorted(leads, key=lambda each: -each.weight) if each.node), None)
    return _explanation(ranked, failure.steps(start))


def _nearby(bench: Bench, first: Trial, deadline: float) -> Iterator[Trial]:
    cases = () if first.case.earlier else neighbours(bench, first)
    for case in takewhile(lambda _: time.monotonic() < deadline, cases):
        with suppress(Abandoned):
            yield Trial(bench, case, max(_NEIGHBOURS_STEPS, 3 * first.steps))


def _plain_leads(bench: Bench, failure: _Failure) -> Iterator[Lead]:
    """Where the failure shows."""
    trial, root, fault = failure.trial, failure.root, bench.request.fault
    if root and (trial.strays or not failure.is_written):
        yield Lead(root.event.line, words.step(root), 74, None)
    elif root:
        yield Lead(root.event.line, f"it stored what went into {trial.element}", 20)
    if (site := fault.site) and fault.kind in (Kind.RACE, Kind.INPUT_MODIFIED):
        what = "another program touches the same element" if fault.kind is Kind.RACE else "it writes to an input"
        yield Lead(Line(site.file, site.line), what, 74)
    for launch in [root.event.launch] if root else trial.record.launches[-1:]:
        if trial.case.earlier:
            yield Lead(launch.line, _KEEPS_STATE, 80)
        elif trial.element and not root:
            yield Lead(launch.line, f"no store of this launch or any other went into {trial.element}", 66)
        elif fault.manner in (Manner.SHAPE, Manner.DTYPE, Manner.STRUCTURE, Manner.FORM):
            yield Lead(launch.line, "the launcher decides the shapes and dtypes of what this launch fills", 66)
        else:
            yield Lead(launch.line, "this launch chose the kernel's grid and arguments", 15)


def _evidence(failure: _Failure, trials: Sequence[Trial]) -> Iterator[Lead]:
    trial, data, whole = failure.trial, failure.data, failure.whole
    if data and whole:
        yield from evidence.non_finite(data)
        yield from evidence.fills(data)
        yield from evidence.unwritten(data, trial.attempt.call.poison)
        if trial.attempt.target.reference and not trial.attempt.compared.has_distributions:
            with suppress(Exception, TargetError):  # A reference may refuse NaN.
                yield from evidence.inputs(data, whole, trial.record, trial.dependence)
    if whole:
        yield from evidence.only_in_failures(whole, [each.record for each in trials if not each.fails])


def _leads_of(repair: Repair, failure: _Failure, known: list[Lead], inexact: tuple[Node, str] | None) -> list[Lead]:
    change, why, weight = repair
    if inexact:
        node, loss = inexact
        origins = [each._replace(weight=weight - 2.5, node=node) for each in evidence.narrow_operands(node.event)]
        return [Lead(change.line, f"{loss}; {why}", weight, node), *origins]
    seen = max((each for each in known if each.line == change.line), key=lambda each: each.weight, default=None)
    if seen and _WORTH_NAMING <= seen.weight < COMPLETE and "with " not in seen.why:
        why = f"{seen.why}; {why}"
    return [Lead(change.line, why, weight, _first_changed(failure, change) if weight >= _WORTH_NAMING else None)]


def _first_changed(failure: _Failure, change: Change) -> Node | None:
    """The first value on the way to the failure that the change makes another."""
    part = failure.whole
    for old, new in zip(failure.trial.record.events, failure.trial.recorded(change).events, strict=False):
        if not part or old.op is not new.op:
            break
        if old in part.lanes and (old.key in change.keys or change.on_launch):
            lanes = (failure.data if failure.data and old in failure.data.lanes else part).lanes[old]
            with suppress(ValueError):
                moved = np.any([differing(old.result(at), new.result(at)) for at in range(len(old.results))], 0)
                if (lanes := lanes[moved[lanes]]).size:
                    return Node(old, int(lanes[0]))
    return None


def _of_compiler(bench: Bench, runs: Sequence[Compiled]) -> Explanation:
    """The first run is of the finding's own case. Later ones have values that are easier to tell apart."""
    leads, steps = [], []
    for number, run in enumerate(runs):
        failure = _Failure(Trial(bench, run.case, _MOST_STEPS, run.fault))
        if failure.data:
            found = list(stages.first_difference(failure.data, run.values, run.keeps_tiles))
            leads += [each._replace(weight=each.weight + number) for each in found]
            if not number:
                *steps, (line, last) = failure.steps(found[0].node)
                got = run.fault.details.get("got", "another value")
                steps.append(
                    (line, f"{last.partition('; expected')[0]} in Triton IR, and the compiled kernel gave {got}")
                )
        elif failure.trial.record.launches:
            writes = [each for each in failure.trial.record.events if each.writes]
            why = f"in Triton IR no store writes {failure.trial.element}, and in the compiled kernel one does"
            leads += [Lead(each.line, why, 70) for each in writes[-1:]]
    return _explanation(_ranked(leads), steps)


def _ranked(leads: Sequence[Lead]) -> list[Lead]:
    """The best lead of each line. Further evidence against a line breaks ties."""
    best: dict[Line, Lead] = {}
    for lead in sorted(leads, key=lambda each: -each.weight):
        held = best.setdefault(lead.line, lead)
        if held is not lead and lead.weight >= _WORTH_NAMING and "with " not in lead.why:
            best[lead.line] = held._replace(weight=held.weight + 0.2, node=held.node or lead.node)
    ranked = sorted((each for each in best.values() if each.line.number), key=lambda each: -each.weight)
    return [each for each in ranked if each.weight >= _WORTH_NAMING or ranked[0].weight < COMPLETE][:MOST_SUSPECTS]


def _explanation(leads: Sequence[Lead], steps: Sequence[tuple[Line, str]]) -> Explanation:
    def remark(line: Line, said: str) -> Remark:
        return Remark(*line, linecache.getline(*line).strip(), said)

    suspects = [remark(each.line, _sentence(each.why)) for each in leads]
    functions = filter(None, (_function_around(each.line) for each in leads))
    return Explanation(suspects, [remark(*each) for each in steps], list(dict.fromkeys(functions)))


def _function_around(line: Line) -> Remark | None:
    if not (function := next((each for each in nodes_around(*line)[::-1] if isinstance(each, ast.FunctionDef)), None)):
        return None
    lines = linecache.getlines(line.file)[function.lineno - 1 : function.end_lineno]
    return Remark(line.file, function.lineno, "".join(lines), function.name)


def _sentence(clause: str) -> str:
    """A name from the source keeps its case."""
    first = clause.partition(" ")[0]
    return f"{clause[0].upper() if first.isalpha() else clause[0]}{clause[1:]}."
