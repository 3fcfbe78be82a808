"""Gathers the leads for a fault of a kernel or its launcher."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile

import numpy as np

from fuzzer.corpus.records import Explanation
from fuzzer.engine.worker.explanation import constants
from fuzzer.engine.worker.explanation.failure import MOST_STEPS, Failure
from fuzzer.engine.worker.explanation.neighbours import neighbours
from fuzzer.engine.worker.explanation.ranking import WORTH_NAMING, as_explanation, ranked_leads
from fuzzer.engine.worker.explanation.repairs import COMPLETE, CONVINCING, Repair, repairs
from fuzzer.engine.worker.explanation.trials import Bench, Trial
from fuzzer.errors import TargetError
from fuzzer.faults import Kind, Manner
from fuzzer.localisation import changes, evidence, memory, stages, words
from fuzzer.localisation.launch_changes import of_launches
from fuzzer.localisation.programs import Abandoned
from fuzzer.localisation.record import MASK, Change, Lead, Line, Node
from fuzzer.localisation.slices import Slice, differing, source_of

_NEIGHBOURS_STEPS = 4000  # Or a few times the finding's own.
_NEIGHBOURS_SHARE = 0.3  # Of the time.
_WIDENED_FIRST = 3
_FAR = 3  # Added to the cost of a change, for its place in the order.
_OF_THE_LAUNCHER = (Manner.SHAPE, Manner.DTYPE, Manner.STRUCTURE, Manner.FORM)
_KEEPS_STATE = "the case passes unless another call comes first, so something that this launch is given is left over"


def of_kernel(bench: Bench, started: float) -> Explanation | None:
    """The finding's own case may pass here, where random numbers are another stream. A neighbour then stands in."""
    own, seconds = Trial(bench, bench.request.case, MOST_STEPS), bench.request.seconds
    trials = [own, *_nearby(bench, own, time.monotonic() + _NEIGHBOURS_SHARE * seconds)]
    trials.sort(key=lambda each: not each.fails)
    if not (trial := trials[0]).fails:
        return None
    failure = Failure(trial)
    leads = [*_plain_leads(bench, failure), *_evidence(failure, trials)]
    inexact = list(evidence.inexact(failure.whole)) if failure.whole else []
    nodes = enumerate(filter(None, (each.node for each in inexact)))
    widened = {changes.widening(node.event, at / len(inexact)): inexact[at] for at, node in nodes}
    first = sorted(widened, key=lambda each: -widened[each].weight)[:_WIDENED_FIRST]
    tried = _in_order(failure, [each for each in widened if each not in first])
    early = list(takewhile(lambda each: each.cost < changes.OTHER_VALUE, tried))
    every = chain(first, early, constants.fitted(failure), tried[len(early) :])
    found = [] if trial.case.earlier else list(repairs(trials, every, started + seconds))
    if all(each.weight < CONVINCING for each in found) and bench.request.fault.manner not in _OF_THE_LAUNCHER:
        leads += _weak_evidence(failure, leads.copy(), trials[1:] if time.monotonic() < started + seconds + 0.5 else ())
    widenings = sorted((each for each in found if each.change.widens), key=lambda each: -each.weight)
    leads += evidence.wrapped(inexact) if trial.strays else ()
    for repair in (each for each in found if each not in widenings[1:]):
        leads += _leads_of(repair, failure, leads, widened.get(repair.change))
    ranked = ranked_leads(leads)
    start = next((each.node for each in ranked[:1] + sorted(leads, key=lambda each: -each.weight) if each.node), None)
    steps = failure.steps(start)
    steps[:1] = [(line, f"{'on another input, ' * (trial is not own)}{text}") for line, text in steps[:1]]
    return as_explanation(ranked, steps)


def untraced(bench: Bench) -> Iterator[Lead]:
    """For a kernel that cannot be run op by op, or that then does not fail. A fault's own site says more."""
    fault = bench.request.fault
    for launch, kernel in reversed(bench.machine.first_seen.values()):
        if fault.kind is Kind.LIMIT and fault.site and fault.site.function == launch.kernel:
            yield Lead(launch.line, "this launch chose the grid and the tile sizes, which are refused", 74)
        elif not fault.site:
            stores = [key for op, key in kernel.keys.items() if op.name in memory.NAMES and "load" not in op.name]
            for key in stores[-2:]:
                yield Lead(key.line, "the failure could not be traced, and this stores a result", 20)
            yield Lead(launch.line, "the failure could not be traced, and this launches the kernel", 20)


def _in_order(failure: Failure, more: list[Change]) -> list[Change]:
    """The cheapest first, but those that are far from the failure wait."""
    record, fed = failure.trial.record, list(reversed(failure.whole.lanes)) if failure.whole else []
    last = failure.root.event.launch if failure.root else next(reversed(record.launches), None)
    # A loop that made no trip fed nothing.
    fed += [each for each in record.events if each.launch is last and (each.op.regions or not failure.whole)]
    near = {key for each in fed for key in (each.key, each.launch.key)}
    found = [*changes.of_ops(record.events, fed), *of_launches(record), *more]
    return sorted(found, key=lambda each: each.cost + _FAR * each.keys.isdisjoint(near))


def _nearby(bench: Bench, first: Trial, deadline: float) -> Iterator[Trial]:
    cases = () if first.case.earlier else neighbours(bench, first)
    for case in takewhile(lambda _: time.monotonic() < deadline, cases):
        with suppress(Abandoned):
            yield Trial(bench, case, max(_NEIGHBOURS_STEPS, 3 * first.steps))


def _plain_leads(bench: Bench, failure: Failure) -> Iterator[Lead]:
    """Where the failure shows."""
    trial, root, fault = failure.trial, failure.root, bench.request.fault
    if root and (trial.strays or not failure.is_written):
        yield Lead(root.event.line, words.step(root), 74)
        if mask := source_of(root.event, MASK):
            does = "lets through" if trial.strays else "leaves out"
            yield Lead(mask.line, f"this mask {does} the lane that points to {words.element(root)}", 61)
    elif root:
        yield Lead(root.event.line, f"it stored what went into {trial.element}", 20)
    for other in {each.line: each for each in reversed(trial.strays)}.values():
        assert other.access
        yield Lead(other.line, words.step(Node(other, int(other.access.stray.argmax()))), 60)
    for event in (each.event for each in failure.race):
        yield Lead(
            event.line,
            f"another program {'touches' if event.writes else 'writes'} the same element",
            74.5 + event.writes,
        )
    is_in_place = (site := fault.site) and any(each.line == (site.file, site.line) for each in trial.record.events)
    if site and is_in_place and fault.kind in (Kind.RACE, Kind.INPUT_MODIFIED):
        what = "another program touches the same element" if fault.kind is Kind.RACE else "it writes to an input"
        yield Lead(Line(site.file, site.line), what, 74)
    for launch in [root.event.launch] if root else trial.record.launches[-1:]:
        if trial.case.earlier:
            yield Lead(launch.line, _KEEPS_STATE, 80)
        elif trial.element and not root:
            yield Lead(launch.line, f"no store of this launch or any other went into {trial.element}", 66)
        elif fault.manner in _OF_THE_LAUNCHER:
            yield Lead(launch.line, "the launcher decides the shapes and dtypes of what this launch fills", 66)
        else:
            yield Lead(launch.line, "this launch chose the kernel's grid and arguments", 25)


def _evidence(failure: Failure, trials: Sequence[Trial]) -> Iterator[Lead]:
    trial, data, whole = failure.trial, failure.data, failure.whole
    if data and whole:
        yield from evidence.non_finite(data)
        yield from evidence.fills(data)
        yield from evidence.overwritten(data)
        yield from evidence.unwritten(data, trial.attempt.call.poison)
        if trial.has_expected_values:
            with suppress(Exception, TargetError):  # A reference may refuse NaN.
                yield from evidence.inputs(data, whole, trial.record, trial.dependence)
    if whole:
        yield from evidence.only_in_failures(whole, [each.record for each in trials if not each.fails])


def _weak_evidence(failure: Failure, known: Sequence[Lead], others: Sequence[Trial]) -> Iterator[Lead]:
    """For when no plain change repairs every case."""
    record = failure.trial.record
    if failure.whole:
        yield from evidence.empty_loops(failure.whole)
    elif not failure.trial.element:  # As for a wrong distribution. Any value that it stored will do.
        for store in [each for each in record.events if each.writes][-1:]:
            yield from evidence.computing(Slice(record, Node(store, 0), is_exact=True))
    if not failure.data:
        return
    yield from evidence.computing(failure.data)
    if read := next((each for each in known if each.weight == evidence.NEEDLESS_READ), None):
        yield from evidence.behind(read, record, failure.data.root)
        return
    # The finding's own values are too plain to tell apart.
    other = next((each for each in others if each.fails and each.element), None)
    if other and other.has_expected_values:
        with suppress(Exception, TargetError, Abandoned):
            if data := Failure(other).data:
                for lead in stages.unlike_the_reference(data, other.reference_values()):
                    yield lead._replace(node=None)  # The trace is of another case.
                    yield from evidence.behind(lead, other.record, data.root) if lead.node else ()


def _leads_of(repair: Repair, failure: Failure, known: list[Lead], inexact: Lead | None) -> list[Lead]:
    change, why, weight = repair
    if inexact and (node := inexact.node):
        origins = [each._replace(weight=weight - 2.5, node=node) for each in evidence.narrow_operands(node.event)]
        return [Lead(change.line, f"{inexact.why}; {why}", weight, node), *origins]
    seen = max((each for each in known if each.line == change.line), key=lambda each: each.weight, default=None)
    if seen and WORTH_NAMING <= seen.weight < COMPLETE and "with " not in seen.why:
        why = f"{seen.why}; {why}"
    return [Lead(change.line, why, weight, _first_changed(failure, change) if weight >= WORTH_NAMING else None)]


def _first_changed(failure: Failure, change: Change) -> Node | None:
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
