"""Runs a failing case and its neighbours op by op, as they are and with changes."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from fuzzer.backends.interface import Execution
from fuzzer.backends.launches import reference_running
from fuzzer.cases.case import Case
from fuzzer.dtypes import Array
from fuzzer.engine.common.messages import Explain
from fuzzer.engine.common.traits import WRONG_KINDS
from fuzzer.engine.worker.case_run import CaseRun
from fuzzer.engine.worker.checks import arrays_of
from fuzzer.engine.worker.execute import Executor
from fuzzer.engine.worker.explanation.reference_values import ReferenceValues
from fuzzer.errors import TargetError, Unsupported
from fuzzer.faults import Fault, Kind
from fuzzer.localisation.machine import Machine
from fuzzer.localisation.programs import Abandoned, Conditions
from fuzzer.localisation.record import DATA, Change, Node, Record
from fuzzer.oracle.verdict import Outputs
from fuzzer.targets.model import Target

_SEARCH_SECONDS = 3  # For the store behind a wrong element.


class Bench(NamedTuple):
    """What the trials of one finding share."""

    executor: Executor
    machine: Machine
    target: Target
    request: Explain


class Element(NamedTuple):
    """Of an output."""

    output: str
    place: tuple[int, ...]
    expected: float | None
    allowance: float

    @classmethod
    def of(cls, fault: Fault) -> "Element | None":
        details: dict[str, Any] = fault.details
        index = details.get("element", details.get("index"))
        if "output" not in details or not isinstance(index, list):
            return None
        expected = float(details["expected"]) if "expected" in details else None
        return cls(details["output"], tuple(index), expected, details.get("allowance", 0.0))

    def __str__(self) -> str:
        return f"{self.output}{list(self.place) or ''}"


class Trial:
    """One case. Making it runs that unchanged, and raises `Abandoned` if it cannot be run or judged."""

    def __init__(self, bench: Bench, case: Case, most_steps: int, fault: Fault | None = None) -> None:
        """With a `fault`, its element is followed, though the case may pass here."""
        self._bench, self.case, self._winners = bench, case, dict[object, object]()
        wanted = bench.request.fault
        self._conditions = first = Conditions(most_steps, record=Record(), finds_races=wanted.kind is Kind.RACE)
        self.outputs, execution, self.attempt = self._launch(first)
        self.record, self.steps = cast(Record, first.record), first.steps
        strays = [each for each in self.record.events if each.access and each.access.stray.any()]
        self._conditions = replace(first, record=None, most_steps=4 * first.steps + 1000, has_raced=False)
        faults = [fault] if fault else self._faults(None)
        # A read that reaches no result is a bug of its own.
        self.strays = [each for each in strays if each.writes or wanted.kind is Kind.OUT_OF_BOUNDS]
        self._conditions.strays = first.strays - {each.key for each in self.strays}
        self.has_raced = first.has_raced
        self.fails = bool(faults or self.strays or self.has_raced)
        faults.sort(key=lambda each: each.details.get("output") != wanted.details.get("output"))
        self.element = next(filter(None, map(Element.of, faults)), None)
        self.got = self._value(self.outputs)
        if execution.winners and self._is_near_expected(self.got) and not fault:  # The tuner's trials hid it.
            self._winners, self.record = execution.winners, Record()
            self.outputs, _, self.attempt = self._launch(self._with(record=self.record))
            self.got = self._value(self.outputs)

    @staticmethod
    def launch_nothing(bench: Bench) -> None:
        """Calls the launcher only to see what it would launch."""
        bench.machine.conditions = Conditions(0)
        with suppress(TargetError, Unsupported):
            CaseRun(bench.executor, bench.target, None, bench.request.case).launch()

    @property
    def has_expected_values(self) -> bool:
        """From a reference that gives values, and not distributions."""
        return bool(self.attempt.target.reference) and not self.attempt.compared.has_distributions

    def may_pass(self, change: Change) -> bool:
        """Much quicker than the oracle: the element that was wrong must at least be closer."""
        with suppress(Abandoned):
            value = self._value(self._launch(conditions := self._with(change=change))[0])
            return not conditions.has_raced and (not self.element or self._is_near_expected(value))
        return False

    def value_with(self, change: Change) -> Any:
        """Of the wrong element."""
        with suppress(Abandoned):
            return self._value(self._launch(self._with(change=change))[0])
        return None

    def passes(self, change: Change) -> bool:
        with suppress(Abandoned):
            return not (self._faults(change) or self._bench.machine.conditions.has_raced)
        return False

    def recorded(self, change: Change) -> Record:
        with suppress(Abandoned):
            self._launch(self._with(change=change, record=(record := Record())))
        return record

    def last_store(self) -> Node | None:
        """The last lane stored that the wrong element changes with, whatever torch does to it afterwards."""
        stores, deadline = [each for each in self.record.events if each.writes], time.monotonic() + _SEARCH_SECONDS
        direct = self.store_to_element(is_active=True)
        if direct and direct.event.name == "store" and repr(direct.event.operand(DATA)[direct.lane]) == repr(self.got):
            return direct

        def moves(first: int, lanes: Array | None = None) -> bool:
            if time.monotonic() > deadline:
                raise Abandoned

            def tamper(number: int, values: Array) -> Array:
                is_hit = number >= first if lanes is None else number == first
                chosen = True if lanes is None else np.isin(np.arange(values.size), lanes).reshape(values.shape)
                return np.where(chosen, values == 0, values).astype(values.dtype) if is_hit else values

            with suppress(Abandoned):
                return repr(self._value(self._launch(self._with(tamper=tamper))[0])) != repr(self.got)
            return True

        if not (self.element and stores and moves(0)):
            return None
        low, high = 0, len(stores)
        while high - low > 1:
            low, high = (middle, high) if moves(middle := (low + high) // 2) else (low, middle)
        access = stores[low].access
        lanes = np.flatnonzero(access.active if access else ())
        while len(lanes) > 1:
            lanes = later if moves(low, later := lanes[len(lanes) // 2 :]) else lanes[: len(lanes) // 2]
        return Node(stores[low], int(lanes[0])) if lanes.size else None

    def store_to_element(self, is_active: bool) -> Node | None:
        """The last lane that wrote the wrong element where it lies, or else that would have."""
        if not self.element or self.element.output not in self.outputs:
            return None
        values = self.outputs[self.element.output]
        address = values.ctypes.data + int(np.dot(self.element.place, values.strides))
        for event in reversed(self.record.events):
            if (access := event.access) and event.writes:
                lanes = np.flatnonzero((access.addresses == address) & (access.active | (not is_active)))
                if lanes.size:
                    return Node(event, int(lanes[-1 if is_active else 0]))
        return None

    def dependence(self, name: str, places: Array) -> int | None:
        """The first of these elements of an input that the expected value changes with."""
        usual = self._expected(name, places[:0])
        if not places.size or self._expected(name, places) == usual:
            return None
        while len(places) > 1:
            first, rest = np.array_split(places, 2)
            places = rest if self._expected(name, first) == usual else first
        return int(places[0])

    def reference_values(self) -> list[Array]:
        inputs, seen = self.attempt.compared.host_inputs(), ReferenceValues()
        with seen:
            self._reference(inputs)
        return seen.values

    def _expected(self, name: str, places: Array) -> str:
        """With NaN in these places. What cannot take it stays as it is, and so shows no dependence."""
        inputs = self.attempt.compared.host_inputs()
        if inputs[name].is_floating_point():
            is_chosen = np.isin(np.arange(inputs[name].numel()), places).reshape(inputs[name].shape)
            inputs[name].detach().masked_fill_(torch.from_numpy(is_chosen), math.nan)
        return repr(self._value(arrays_of(self._reference(inputs))))

    def _reference(self, inputs: dict[str, Any]) -> Outputs:
        with reference_running():
            torch.default_generator.manual_seed(self.case.seed)
            return self.attempt.compared.of_reference(inputs)

    def _with(self, **changes: Any) -> Conditions:
        return replace(self._conditions, steps=0, stores=0, wide={}, strays={*self._conditions.strays}, **changes)

    def _launch(self, conditions: Conditions) -> tuple[dict[str, Array], Execution, CaseRun]:
        executor, machine, target, request = self._bench
        try:
            for call in self.case.earlier:
                machine.conditions = Conditions(conditions.most_steps, strays=conditions.strays)
                CaseRun(executor, target, None, call).launch()
            attempt = CaseRun(executor, target, None, self.case, winners=self._winners, effort=request.effort)
            attempt.call = replace(attempt.call, tuner_pick=attempt.call.tuner_pick + request.pick_shift)
            machine.conditions = conditions
            if not (execution := attempt.launch()).completed:
                raise Abandoned
            return arrays_of(attempt.compared.of_launcher(execution)), execution, attempt
        except (TargetError, Unsupported) as error:
            raise Abandoned from error

    def _faults(self, change: Change | None) -> list[Fault]:
        executor, machine, target, request = self._bench
        runs = 4 + 2 * len(self.case.earlier) + request.effort.draws
        machine.conditions = self._with(change=change, most_steps=runs * self._conditions.most_steps)
        try:
            outcome, _ = executor.run(target, self.case, pick_shift=request.pick_shift, effort=request.effort.frugal())
        except TargetError as error:
            raise Abandoned from error
        faults = [*outcome.faults, *outcome.shadowed]
        if outcome.skipped or any(each.kind not in (*WRONG_KINDS, Kind.IMPRECISE) for each in faults):
            raise Abandoned
        return [each for each in faults if each.kind in (*WRONG_KINDS, request.fault.kind)]

    def _value(self, outputs: dict[str, Array]) -> Any:
        with suppress(LookupError):
            return outputs[self.element.output][self.element.place] if self.element else None
        return None

    def _is_near_expected(self, value: Any) -> bool:
        if value is None or not self.element:
            return False
        if (expected := self.element.expected) is None:
            return repr(value) != repr(self.got)
        error = abs(float(self.got) - expected)
        leeway = min(error, abs(expected) or error) / 2 if math.isfinite(error) else abs(expected) / 64
        reach = self.element.allowance + leeway
        return str(float(value)) == str(expected) or abs(float(value) - expected) <= reach
