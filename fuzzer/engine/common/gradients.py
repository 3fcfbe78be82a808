"""Keeps the faults of a backward pass apart from those of the forward pass, so that each bug is one finding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzer.cases.case import EVERY_UPSTREAM, Case, gradient_name, is_gradient, is_upstream, upstream_name
from fuzzer.engine.common.messages import Outcome, Symptom
from fuzzer.engine.common.traits import VALUE_KINDS
from fuzzer.faults import SECOND_PASS, Fault, Kind, Manner

# Among the details of a wrong gradient, if a bug of the forward pass could have made it so.
MAY_FOLLOW_FORWARD = "may follow forward"
# Among them too: the gradients that come before it, which the same bug may make wrong on other values.
MAY_FOLLOW = "may follow"


class Backward(NamedTuple):
    """What was seen of one backward pass."""

    seeded: Sequence[str] = ()  # The outputs that were given an upstream gradient.
    variables: Sequence[str] = ()  # Those of `gradients` that are tensors of floats in this case.
    unreached: Sequence[str] = ()  # Those of them whose gradient is None.
    builds_on_forward: bool = True  # Whether it may have used what the forward pass computed.


def told_apart(ranked: list[Fault], case: Case, seen: Backward) -> list[Fault]:
    """The first wrong output, and beside it the first wrong gradient if one fix cannot put both right."""
    # A layout that the launcher fails to allow for reaches both passes.
    may_follow = seen.builds_on_forward or not all(each.is_dense for each in without_upstream(case).tensors.values())
    gradients = [fault for fault in ranked if is_gradient(fault.details.get("output"))]
    if not gradients or (may_follow and gradients[0] is not ranked[0]):
        return ranked[:1]
    gradient = gradients[0]
    if gradient.details["output"] in [gradient_name(name) for name in seen.unreached]:
        gradient = replace(gradient, summary=f"autograd gives the launcher no gradient, so {gradient.summary}")
    names = [gradient_name(name) for name in seen.variables]
    if earlier := names[: names.index(str(gradient.details["output"]))]:
        gradient = replace(gradient, details={**gradient.details, MAY_FOLLOW: earlier})
    if may_follow:
        return [replace(gradient, details={**gradient.details, MAY_FOLLOW_FORWARD: True})]
    return [*[fault for fault in ranked if fault not in gradients][:1], gradient]


def of_second_pass(fault: Fault) -> Fault:
    """For a case whose first backward pass was right. Which gradient goes wrong first turns on the values."""
    signature = f"gradients: {Manner.VALUES}" if fault.manner is Manner.VALUES else fault.signature
    details = {key: value for key, value in fault.details.items() if key not in (MAY_FOLLOW, MAY_FOLLOW_FORWARD)}
    summary = f"{fault.summary}, in a second backward pass over a retained graph"
    return replace(fault, signature=SECOND_PASS + signature, summary=summary, details=details)


def may_be_a_consequence(fault: Fault) -> bool:
    return MAY_FOLLOW_FORWARD in fault.details or MAY_FOLLOW in fault.details


def may_come_of(fault: Fault, other: Fault) -> bool:
    """Whether a wrong gradient may be all that showed of the bug behind `other`, which a case like its own shows."""
    output, earlier = other.details.get("output"), fault.details.get(MAY_FOLLOW)
    if other.kind not in (Kind.MISMATCH, fault.kind):
        return False
    if is_gradient(output):
        return isinstance(earlier, list) and output in earlier
    return MAY_FOLLOW_FORWARD in fault.details


def may_hide_forward(case: Case, outcome: Outcome) -> bool:
    """A fault of the backward pass may stop the launcher, or outrank one of the forward pass that it cannot cause."""
    is_grave = any(fault.kind not in VALUE_KINDS for fault in outcome.faults)
    return is_grave and any(map(is_upstream, case.inputs)) and not any(fault.fatal for fault in outcome.faults)


def without_upstream(case: Case) -> Case:
    """Such a case gets no backward pass."""
    return replace(case, inputs={name: value for name, value in case.inputs.items() if not is_upstream(name)})


def add_forward_faults(outcome: Outcome, alone: Outcome) -> None:
    known = set(map(Symptom.of, outcome.faults))
    outcome.faults += [fault for fault in alone.faults if Symptom.of(fault) not in known]
    known = set(map(Symptom.of, outcome.faults))
    outcome.shadowed = [fault for fault in outcome.shadowed if Symptom.of(fault) not in known]


def why_not_run(case: Case, seen: Backward, compared_elements: int) -> str:
    """A case that should have had a backward pass and had none is no pass."""
    if not seen.variables or any(map(is_upstream, case.inputs)):
        return ""
    if not compared_elements:  # As in a draft, for options that the tests compared with nothing.
        return "the reference gives nothing to compare for these inputs, so they get no backward pass"
    return f"autograd finds no path from {' or '.join(seen.variables)} to what is compared of the reference's outputs"


def caveats(case: Case, seen: Backward) -> frozenset[str]:
    """An output off the launcher's graph is right for a row's statistics, and a bug for a residual."""
    unused = set(filter(is_upstream, case.inputs)) - {EVERY_UPSTREAM, *map(upstream_name, seen.seeded)}
    return frozenset(
        f"{name} is not checked, since the launcher keeps that output off the graph and the reference does not. "
        "If that is meant, .detach() it in the reference; if not, the launcher loses a gradient"
        for name in (unused if seen.seeded else ())
    )
