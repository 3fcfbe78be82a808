"""Asks for the trace and the suspects of a finding. Like the survey, they only describe it."""

import ast
import linecache
from collections.abc import Iterator, Sequence
from pathlib import Path

from fuzzer.backends.registry import INTERPRETER
from fuzzer.backends.sites import nodes_around
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.corpus.records import Explanation, Finding, Remark, Reproducer
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import Compiled, Explain, Symptom, Watch
from fuzzer.engine.investigation.later_passes import shift_of
from fuzzer.engine.investigation.runner import OutOfTime, Runner
from fuzzer.engine.pool.process import Died
from fuzzer.errors import BackendUnavailable, TargetError
from fuzzer.faults import Blame, Fault, Kind, Site, Stage

SECONDS = 3.0  # No change is tried after this.
BRIEF_SHARE = 1 / 3
_COMPILE_SECONDS = 4
_RESULT_KINDS = (*traits.VALUE_KINDS, Kind.UNINITIALIZED, Kind.NONDETERMINISTIC)
_TRACED_KINDS = (*_RESULT_KINDS, Kind.OUT_OF_BOUNDS, Kind.RACE, Kind.INPUT_MODIFIED, Kind.LIMIT)


def explain(
    runner: Runner, finding: Finding, stored: Reproducer, others: Sequence[Case] = (), share: float = 1
) -> Explanation | None:
    """`others` are further cases that fail in this way. Empty where the fault's own site is all that is known.

    None if a later run should try again.
    """
    try:
        return _explained(runner, finding, stored, others, share)
    except (BackendUnavailable, OutOfTime):
        return None
    except (Died, TargetError):
        return Explanation()


def _explained(
    runner: Runner, finding: Finding, stored: Reproducer, others: Sequence[Case], share: float
) -> Explanation:
    case, fault, runner = stored.case, stored.fault, runner.where(stored.fault)
    if fault.site and fault.kind in (Kind.EXCEPTION, Kind.CONTRACT):
        return _of_raise(fault.site)
    if fault.kind is Kind.COMPILE_ERROR and finding.stage is Stage.FRONT_END and "ttir" in fault.artifacts:
        request = Explain(runner.target, case, fault, runner.effort, 0, _COMPILE_SECONDS)
        return runner.group.worker(INTERPRETER.name).ask(request)
    is_compiled = finding.blame is Blame.COMPILER and finding.stage is not Stage.TRITON_IR
    is_too_large = case.is_large and (is_compiled or (fault.site and fault.kind is not Kind.LIMIT))
    if is_too_large or fault.kind not in (_RESULT_KINDS if is_compiled else _TRACED_KINDS):
        return Explanation()
    compiled = list(_compiled_values(runner, case, fault, finding.stage)) if is_compiled else []
    if is_compiled and not compiled:
        return Explanation()
    worker, how = runner.group.worker(INTERPRETER.name), (runner.effort, shift_of(fault), share * SECONDS)
    try:
        return worker.ask(Explain(runner.target, case, fault, *how, others, compiled))
    finally:
        if not is_compiled:
            worker.retire()  # A changed kernel may have written to what the launcher keeps.


def has_moved(found: Explanation) -> bool:
    """Whether an edit has put other text on a line that it names."""
    remarks = [each for each in (*found.suspects, *found.trace) if Path(each.file).is_absolute()]
    for file in {each.file for each in remarks}:
        linecache.checkcache(file)
    return any((text := linecache.getline(each.file, each.line)) and text.strip() != each.text for each in remarks)


def _of_raise(site: Site) -> Explanation:
    """An error that is raised on purpose is raised for the sake of a condition."""
    *outer, last = [None, *nodes_around(site.file, site.line)]
    if not (isinstance(last, ast.Raise) and isinstance(condition := outer[-1], ast.If)):
        return Explanation()
    said = {condition.lineno: "This decides that the error is raised.", site.line: "The error is raised here."}
    return Explanation([Remark(site.file, at, linecache.getline(site.file, at).strip(), said[at]) for at in said])


def _compiled_values(runner: Runner, case: Case, fault: Fault, stage: Stage | None) -> Iterator[Compiled]:
    if not (last := runner.group.main.settings.spec.last_stage):
        return
    runs = [(case, fault)]
    if (perturbed := traits.perturbed(case)) and (varied := runner.fit(case, Edit(perturbed))):
        outcome = runner.run(varied, pick_shift=shift_of(fault))
        runs += [(varied, each) for each in outcome.faults if Symptom.of(each) == Symptom.of(fault)]
    is_early = stage is Stage.FRONT_END
    for each, its_fault in runs:
        values = runner.group.worker(last.executor).ask(Watch(runner.target, each, is_early, shift_of(fault)))
        if values or each is case:  # With none, Triton IR still tells which store went wrong.
            yield Compiled(each, its_fault, values, is_early)
