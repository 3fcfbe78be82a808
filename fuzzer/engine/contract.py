"""Holds a launcher to `rejects`: it raises where a rule is true and only there, and before it changes anything."""

from dataclasses import replace

from fuzzer.backends.seam import Execution
from fuzzer.cases.case import Case
from fuzzer.dtypes import bits
from fuzzer.faults import Blame, Fault, Kind


def of_bad_call(case: Case, execution: Execution) -> list[Fault]:
    """What else went wrong once a bad call was let through is of no account: the launcher should not have begun."""
    fatal = any(fault.fatal for fault in execution.faults)
    refusal = next((fault for fault in execution.faults if fault.kind is Kind.EXCEPTION and not fatal), None)
    if refusal is None:
        return [
            replace(_breach(f"accepts: {rule}", f"the launcher accepted a call that breaks rule '{rule}'"), fatal=fatal)
            for rule in case.broken
        ]
    for name, data in case.tensors.items():
        if name in execution.after and (bits(execution.after[name]) != bits(data.values)).any():
            summary = f"the launcher had already changed {name} when it refused the call: {refusal.summary}"
            return [replace(_breach(f"changes {name}, then refuses", summary), site=refusal.site)]
    return []


def of_good_call(fault: Fault) -> Fault:
    if fault.kind is not Kind.EXCEPTION:
        return fault
    return replace(
        fault, kind=Kind.CONTRACT, summary=f"the launcher refused a call that breaks no rule: {fault.summary}"
    )


def _breach(signature: str, summary: str) -> Fault:
    evidence = "checking a call is the launcher's own work"
    return Fault(Kind.CONTRACT, signature, summary, blame=Blame.KERNEL, evidence=evidence)
