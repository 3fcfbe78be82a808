"""One run of a large case. Its values are judged if that is affordable, and otherwise only its memory accesses."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzzer.backends.interface import Execution
from fuzzer.cases.budget import Budget, OutOfReach, exceeds_budget, is_huge
from fuzzer.cases.case import Alias, Case, TensorData
from fuzzer.cases.copies import host_copies
from fuzzer.cases.storage import lay_out
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.worker.case_run import CaseRun
from fuzzer.errors import ReferenceRaised, Unsupported
from fuzzer.faults import Fault, Kind
from fuzzer.oracle.evaluation import run_natively
from fuzzer.oracle.structure import Pair
from fuzzer.oracle.verdict import Outputs, Question, Verdict

_MOST_AT_LAST_STAGE = 1 << 20  # Elements.
_MOST_IN_FULL = 1 << 22  # With more, the oracle is asked only about a result that is not close to torch's.
_CLOSE = 2.0**-14
_WRAPPED = -(1 << 24)  # An index below this is one that has wrapped, and no slip of a row.
_NO_MEMORY = "allocate memory"
_HUGE_OUTPUT = "an output is too large to compare (see --case-memory)"


class LargeRun(CaseRun):
    _poisoned: list[Fault] | None = None

    def launch(self) -> Execution:
        if self.call.last_stage and self.case.elements > _MOST_AT_LAST_STAGE:
            raise Unsupported("the case is too large for the last stage")
        self.call = replace(self.call, is_large=True)
        return super().launch()

    def run(self) -> tuple[Outcome, Execution]:
        self._execution = execution = self.launch()
        for fault in execution.faults:  # Being slow or short of memory is no bug at this size.
            if fault.kind is Kind.HANG or (fault.kind is Kind.EXCEPTION and _NO_MEMORY in fault.summary):
                execution.faults = execution.faults[: execution.faults.index(fault)]
                execution.leave_out("its kernels would take too long" if fault.kind is Kind.HANG else fault.summary)
                break
        reason = execution.out_of_reach or (_HUGE_OUTPUT if self._has_huge_output(execution) else "")
        if not reason and (self.target.reference or not execution.completed):
            try:
                outcome, execution = self._outcome(execution)
            except (OutOfReach, ReferenceRaised) as error:
                reason = getattr(error, "reason", "") or str(error)
            else:
                outcome.faults = [each for each in outcome.faults if each.kind is not Kind.IMPRECISE]
                return outcome, execution
        outcome = Outcome(
            self._sure_faults(execution), launches=execution.launches, is_partial=bool(execution.out_of_reach)
        )
        outcome.lacks_reference, outcome.out_of_reach = not self.target.reference, reason
        return outcome, execution

    def _sure_faults(self, execution: Execution) -> list[Fault]:
        """After work was left out, a kernel may be given nonsense. An offset that wraps on any nonsense is a bug."""
        if self.case.broken:
            return []
        count = execution.sure_faults if execution.out_of_reach else len(execution.faults)
        sure, later = execution.faults[:count], execution.faults[count:]
        wrapped = [each for each in later if isinstance(index := each.details.get("index"), int) and index < _WRAPPED]
        again = self._execute(replace(self.call, poison=0)).faults if wrapped else []
        limits = [each for each in later if each.kind is Kind.LIMIT]
        return [*sure, *limits, *(each for each in wrapped if each in again)]

    def _has_huge_output(self, execution: Execution) -> bool:
        inputs, compare = self.case.inputs, self.target.compare
        needed = {*self.target.overwritten, *self.target.gradients, *(compare.needs if compare else ())}
        needed |= {each.base for each in inputs.values() if isinstance(each, Alias)}
        is_returned = any(is_huge(each) for each in tree_leaves(execution.result) if torch.is_tensor(each))
        return is_returned or not needed.isdisjoint(_huge(self.case))

    def _question(self, got: Outputs) -> Question:
        """The oracle gets a huge input's period in its place, and the reference the tensor itself."""
        huge = _huge(self.case)
        periods = {name: TensorData.dense(data.values) for name, data in huge.items()}

        def reference(inputs: dict[str, Any]) -> Outputs:
            with Budget("the reference"):
                return self._references_outputs(inputs | tensors)

        tensors = {name: lay_out(data) for name, data in huge.items()}
        return replace(
            super()._question(got), inputs=lambda: host_copies(self.case.inputs | periods), reference=reference
        )

    def _judge(self, got: Outputs) -> Verdict:
        items = run_natively(self._question(got))
        if items is not None and all(isinstance(item, Pair) and self._is_close(item) for item in items):
            elements = sum(item.got.numel() for item in items if isinstance(item, Pair))
            return Verdict([], elements, elements)
        if got and self.case.elements > _MOST_IN_FULL:  # The oracle takes seconds, and a second poison much less.
            self._poisoned = super()._dependence_on_poison(self._execution, got, is_wrong=True)
        return Verdict([], 0, 0, self.wrong) if self._poisoned else super()._judge(got)

    def _dependence_on_poison(self, execution: Execution, got: Outputs, is_wrong: bool) -> list[Fault]:
        return super()._dependence_on_poison(execution, got, is_wrong) if self._poisoned is None else self._poisoned

    def _is_close(self, pair: Pair) -> bool:
        got, expected = pair.got, pair.expected
        if got.dtype is expected.dtype and torch.equal(got, expected):
            return True
        if not (got.is_floating_point() and got.itemsize > 1) or max(self.case.elements, got.numel()) <= _MOST_IN_FULL:
            return False
        share = max(_CLOSE, 2 * torch.finfo(got.dtype).eps)
        pieces = zip(got.flatten().split(_MOST_IN_FULL), expected.flatten().split(_MOST_IN_FULL), strict=True)
        return all(
            torch.allclose(
                ours.float(), theirs.float(), share, share * float(theirs.nan_to_num(0, 0, 0).abs().mean()), True
            )
            for ours, theirs in pieces
        )

    def _try_reference(self) -> None:
        with suppress(OutOfReach):
            super()._try_reference()

    def _with_samples_judged(self, verdict: Verdict, got: Outputs, outcome: Outcome) -> Verdict:
        if _huge(self.case):
            raise OutOfReach("a distribution is too large to work out")
        return super()._with_samples_judged(verdict, got, outcome)


def _huge(case: Case) -> dict[str, TensorData]:
    return {name: data for name, data in case.tensors.items() if exceeds_budget(data.size)}
