"""Answers the supervisor's requests. A worker may crash or hang at any time, so it holds only caches."""

import faulthandler
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fuzzer.backends import front_ends, selection
from fuzzer.backends.interface import LastStage, Settings, only_when_awaited
from fuzzer.cases.assembly import Rejected
from fuzzer.cases.budget import within_budget
from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.cases.encoding import portable_case
from fuzzer.cases.fitting import outline
from fuzzer.cases.numbers import Landmarks
from fuzzer.cases.sources import Source, draw_small, source_of
from fuzzer.engine.common.generated import Draw, Try
from fuzzer.engine.common.heartbeat import Heartbeat, Phase
from fuzzer.engine.common.messages import (
    Address,
    AwaitChecks,
    Batch,
    BecomeParent,
    Description,
    DrawSmall,
    Expand,
    Explain,
    FindSeeds,
    Fit,
    GlobalState,
    Load,
    Outcome,
    Request,
    Run,
    Symptom,
    Watch,
)
from fuzzer.engine.worker import generated, global_state, last_stage
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.last_stage import LastStageRun
from fuzzer.engine.worker.search import RestartPolicy, Search
from fuzzer.errors import OWN_FAILURE, BackendUnavailable, NpufuzzError, TargetError
from fuzzer.faults import Stage
from fuzzer.libraries import seeds
from fuzzer.libraries.kernelbench.target import targets_in
from fuzzer.limits import Limits
from fuzzer.targets.loading import Loader, describe_error
from fuzzer.targets.model import Target
from fuzzer.versions import ALL_BLOCKS


class Service:
    def __init__(self, settings: Settings, limits: Limits, heartbeat_file: Path) -> None:
        self.limits, self.heartbeat = limits, Heartbeat(heartbeat_file)
        compiling, waiting = (partial(self._on_pause, phase) for phase in (Phase.COMPILING, Phase.WAITING))
        if settings.all_blocks:
            os.environ.setdefault(ALL_BLOCKS, settings.all_blocks)
        try:
            self.backend = selection.load(replace(settings, on_compile=compiling, on_wait=waiting))
        except ImportError as error:
            raise BackendUnavailable(f"the {settings.name} back end cannot start: {error}") from None
        self.executor = Executor(self.backend, self.heartbeat, limits)
        self.search = Search(self.executor, self.heartbeat, limits)
        sys.meta_path.insert(0, self.heartbeat)
        sys.dont_write_bytecode = True  # Not into the user's folders, where it could outlive a quick edit.
        self.loader, self._clean_state = Loader(targets_in), global_state.snapshot()
        self._folder = heartbeat_file.parent
        self._described: dict[Path, list[Description]] = {}

    def answer(self, request: Request[Any]) -> object:
        match request:
            case Load(path):
                if path not in self._described:
                    self._described[path] = self._describe(path)
                return self._described[path]
            case GlobalState(path):
                has_operators = any(each.is_operator for each in self.loader.load(path).values())
                return global_state.changes(self._clean_state, path, has_operators)
            case FindSeeds(path, names):
                seeds.gather(names)
                return {name: seeds.why_none(name) for name in names if not _has_seeds(self.loader.load(path)[name])}
            case Batch(address):
                return self.search.run_batch(self._target(address), request)
            case AwaitChecks(address, awaited, deadline, credit):
                return self.search.await_checks(self._target(address), awaited, deadline, credit)
            case Expand(address, recipe):
                return portable_case(self.search.case(self._target(address), recipe))
            case DrawSmall(address, seed):
                return _or_reason(lambda: draw_small(self._source(address), seed))
            case Fit(address, case, edit):
                with self._budget(case):
                    return _or_reason(lambda: self._source(address).fit(case, edit))
            case Run(address, case):
                with self._budget(case):
                    return self._run(self._target(address), case, request)
            case Watch(address, case, is_early, pick_shift):
                asked = LastStage(watched=Stage.FRONT_END if is_early else Stage.LATER_PASSES)
                return self.executor.run(
                    self._target(address), self._fitted(address, case), False, False, pick_shift, asked
                )[1].values
            case Explain(address, case):
                from fuzzer.engine.worker.explanation.answer import (
                    explain,  # It needs Triton, which the back end chooses.
                )

                with self._budget(case):
                    fitted = replace(request, case=self._fitted(address, case))
                    return explain(self.executor, self._target(address), fitted)
            case Draw() | Try():
                return generated.answer(request, self.executor, self._folder)
        raise NotImplementedError(request)

    def _budget(self, case: Case) -> AbstractContextManager[None]:
        return within_budget(self.limits.judged_elements) if case.is_large else nullcontext()

    def _describe(self, path: Path) -> list[Description]:
        targets = self.loader.load(path)
        try:
            landmarks = Landmarks().with_source(path.read_bytes())
        except (OSError, SyntaxError) as error:  # It has been edited since it was imported.
            raise TargetError(describe_error(error)) from None
        return [Description(name, outline(each), each.notes, landmarks) for name, each in targets.items()]

    def _target(self, address: Address) -> Target:
        target = self.loader.load(address.path).get(address.name)
        if target is None:
            raise TargetError("its file no longer declares it")
        self.heartbeat.enter(Phase.DRAWING)
        return target

    def _source(self, address: Address) -> Source:
        return source_of(self._target(address), self.limits.case_bytes)

    def _fitted(self, address: Address, case: Case) -> Case:
        try:
            return self._source(address).fit(case, Edit())
        except Rejected as reason:
            raise TargetError(str(reason)) from None

    def _run(self, target: Target, case: Case, request: Run) -> Outcome:
        try:
            case = source_of(target, self.limits.case_bytes).fit(case, Edit())
        except Rejected as reason:
            return Outcome(skipped=str(reason))
        options: dict[str, Any] = {
            "pick_shift": request.pick_shift,
            "first_stage": request.first_stage,
            "effort": request.effort,
        }
        with only_when_awaited():  # Shrinking compiles many variants, and seldom asks whether they fit the chip.
            if request.last_stage:
                last = LastStageRun(self.executor, target, case, request.last_stage, **options)
                outcome, execution = last.clear() if request.to_clear else last.run(request.picture)
                if request.name_pass and request.name_pass in map(Symptom.of, (*outcome.faults, *outcome.shadowed)):
                    outcome.guilty = last.guilty_pass(request.name_pass, execution)
            else:
                outcome, execution = self.executor.run(target, case, False, request.picture, **options)
        if request.wait:
            self.heartbeat.enter(Phase.WAITING)
            outcome.faults += filter(None, (check.result() for check in execution.deferred))
            outcome.guilty = last_stage.refusing_pass(execution) if request.name_pass else None
        if request.artifacts:
            outcome.artifacts = last_stage.texts(execution)
        outcome.spoils_worker = self.executor.is_spoilt
        return outcome if request.results else replace(outcome, results={})

    def _on_pause(self, phase: Phase, has_begun: bool) -> None:
        self.heartbeat.enter(phase if has_begun else Phase.LAUNCHING)


def _has_seeds(target: Target) -> bool:
    try:
        return bool(target.forms and target.forms.seeds())
    except TargetError:
        return False


def _or_reason(make: Callable[[], Case]) -> Case | str:
    try:
        return portable_case(make())
    except Rejected as reason:
        return str(reason)


def serve(supervisor: Connection, service: Service | None) -> Service:
    """Answers the set-up message with the back end's environment, and then each request, until it is to fork."""
    faulthandler.enable()
    if service:
        service.search.restart = RestartPolicy()
    while True:
        message = supervisor.recv()
        if service and isinstance(message, BecomeParent):
            return service
        answer: object
        try:
            if service is None:
                service = Service(*message)
                asked = front_ends.all_blocks(os.environ)
                answer = service.backend.environment() | ({ALL_BLOCKS: asked} if asked else {})
            else:
                answer = service.answer(message)
        except NpufuzzError as error:
            answer = error
        except RecursionError:
            answer = TargetError("an input or a result is nested too deeply to be compared")
        except Exception:  # One target's trouble must not end the others.
            error_type = TargetError if service else NpufuzzError
            answer = error_type(f"{OWN_FAILURE}:\n{traceback.format_exc()}")
        supervisor.send(answer)
