"""Picks the launcher, its valid calls and the reference out of all that was seen."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.observations import Comparison, Observation
from fuzzer.drafting.records import Call, Callee, Job, Opaque, dotted, leaves, tensors
from fuzzer.errors import NpufuzzError, suggestion
from fuzzer.wording import counted

Calls = dict[Callee, list[Call]]


@dataclass
class Subject:
    launcher: Callee
    name: str  # Of its target.
    calls: list[Call]
    comparisons: list[Comparison]
    reference: Callee | None = None
    references_calls: list[Call] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    is_reference_given: bool = False
    is_to_be_read: bool = False  # Somebody will read the draft before it runs, and can mend it.


def target_name(launcher: Callee) -> str:
    words = [word for word in launcher.name.split(".") if word not in ("apply", "forward", "__call__")]
    return (words or [launcher.name])[-1]


def subject_of(launcher: Callee, seen: Observation, name: str) -> Subject:
    everything = _by_callee(seen.calls)
    if all(map(_was_refused_for_the_host, everything[launcher])):
        raise NpufuzzError('its tests pass CPU tensors, which a kernel refuses: make them with device="npu"')
    valid = _valid(everything[launcher])
    calls = list(filter(can_be_written, valid)) or valid
    serials = {call.serial for call in calls}
    subject = Subject(launcher, name, calls, [each for each in seen.comparisons if each.serial in serials])
    if refused := len(everything[launcher]) - len(valid):
        subject.guesses.append(f"{counted(refused, 'call')} raised, and so had inputs that are not valid.")
    if reference := _likely_reference(subject, everything):
        subject.reference = reference
        subject.references_calls = [call for call in everything[reference] if call.outcome == "returned"]
    return subject


def choose(job: Job, seen: Observation) -> Subject:
    everything = _by_callee(seen.calls)
    launching = {callee: calls for callee, calls in everything.items() if any(call.launched for call in calls)}
    try:
        launcher = _named(job.launcher, launching, everything) if job.launcher else _only_launcher(launching)
        if launcher.origin is None:
            raise NpufuzzError(f"{launcher.name} is defined inside a function, so no target file can import it")
        subject = subject_of(launcher, seen, f"fuzz_{target_name(launcher).strip('_')}")
        subject.is_to_be_read = True
        if not job.launcher:
            guess = f"The launcher is {launcher.name}, the outermost function that launched a kernel."
            subject.guesses.insert(0, guess)
        if job.reference:
            _add_reference(subject, job, seen, everything)
    except NpufuzzError as error:
        said = f"\nIn {job.path.name}, {seen.trouble}" * bool(seen.trouble)
        said += f". Its output ends:\n{textwrap.indent(seen.output, '  ')}" * bool(said and seen.output)
        raise NpufuzzError(f"{error}{said}") from None
    return subject


def _by_callee(calls: Iterable[Call]) -> Calls:
    grouped: Calls = defaultdict(list)
    for call in calls:
        grouped[call.callee].append(call)
    return dict(grouped)


def _named(name: str, launching: Calls, everything: Calls) -> Callee:
    closeness = max((callee.closeness(name) for callee in launching), default=0)
    found = [callee for callee in launching if closeness and callee.closeness(name) == closeness]
    found = [callee for callee in found if _can_be_called(launching[callee])] or found  # `apply`, and not `forward`.
    if len(found) > 1:
        raise NpufuzzError(f"'{name}' may mean {' or '.join(f'{each.module}.{each.name}' for each in found)}")
    if found:
        return found[0]
    if idle := [call for callee, calls in everything.items() if callee.closeness(name) for call in calls]:
        did = "raised before it launched a" if all(call.outcome == "raised" for call in idle) else "launched no"
        raise NpufuzzError(f"'{name}' {did} Triton kernel, in {counted(len(idle), 'call')}")
    names = [callee.name for callee in _candidates(launching)]
    hint = suggestion(dotted(name), names) or ", nor did any function that was given a tensor launch a kernel"
    raise NpufuzzError(f"'{name}' was never called{hint}")


def _only_launcher(launching: Calls) -> Callee:
    found = _outermost(_candidates(launching))
    if not found:
        raise NpufuzzError("no function that a target could call with tensors launched a Triton kernel")
    if len(found) > 1:
        raise NpufuzzError(f"name the launcher after the file: {', '.join(callee.name for callee in found)}")
    return found[0]


def _candidates(launching: Calls) -> Calls:
    """Not a test, a helper that only checks, or a part of a backward pass."""
    backward = {call.serial for callee in launching if callee.name.endswith(".backward") for call in launching[callee]}
    return {
        callee: calls
        for callee, calls in launching.items()
        if _can_be_called(calls)
        and not callee.name.rpartition(".")[2].startswith("test")
        and any(has_output(call) and not call.compares and backward.isdisjoint(call.within) for call in calls)
    }


def _can_be_called(calls: Sequence[Call]) -> bool:
    return all(map(can_be_written, calls))


def can_be_written(call: Call) -> bool:
    given = (value for name, value in call.arguments.items() if name not in call.defaulted)
    return bool(call.callee.origin) and not any(isinstance(leaf, Opaque) for each in given for leaf in leaves(each))


def has_output(call: Call) -> bool:
    return call.outcome != "returned" or call.result is not None or bool(call.changed)


def _outermost(candidates: Calls) -> list[Callee]:
    serials = {call.serial for calls in candidates.values() for call in calls}
    return [callee for callee, calls in candidates.items() if any(serials.isdisjoint(call.within) for call in calls)]


def _was_refused_for_the_host(call: Call) -> bool:
    """If any argument was on the card, the CPU tensor may be the launcher's own mistake."""
    places = {getattr(each, "is_on_host", None) for each in call.arguments.values()}
    return "(cpu tensor?)" in call.error and True in places and False not in places


def _valid(calls: list[Call]) -> list[Call]:
    """Tests pass bad arguments on purpose. But one that fails its test, or every call, is likely the kernel's fault."""
    meant = [call for call in calls if call.outcome != "raised" or (call.launched and call.failed_its_test)]
    meant = [call for call in meant if call.outcome == "returned" or (call.launches and not call.is_unsupported)]
    return meant or [call for call in calls if call.launched]


def _add_reference(subject: Subject, job: Job, seen: Observation, everything: Calls) -> None:
    if not (reference := seen.reference):
        names = [callee.name for callee, calls in everything.items() if callee.origin and not calls[0].launched]
        raise NpufuzzError(f"cannot find the reference '{job.reference}'{suggestion(dotted(job.reference), names)}")
    subject.reference, subject.is_reference_given = reference, True
    calls = [call for call in seen.calls if call.callee.origin == reference.origin]
    launches = any(call.launched and call.outcome == "returned" for call in calls)
    if launches or reference.origin == subject.launcher.origin:
        raise NpufuzzError(f"the reference, {reference.name}, launches a Triton kernel: name one that needs only torch")
    subject.references_calls = [call for call in calls if call.outcome == "returned"]


def _likely_reference(subject: Subject, everything: Calls) -> Callee | None:
    """The one function that was given the launcher's inputs, and made something of them in its outputs' shapes."""
    inputs = {tensor.digest for call in subject.calls for tensor in call.tensors}
    shapes = {shape for call in subject.calls for shape in _output_shapes(call)}
    inside = {call.serial for call in subject.calls}

    def resembles(call: Call) -> bool:
        if call.launched or call.compares or not inside.isdisjoint(call.within):
            return False
        given = {tensor.digest for tensor in call.tensors}
        is_copy = not call.changed and all(tensor.digest in given for tensor in tensors(call.result))
        return not is_copy and bool(given & inputs and shapes & _output_shapes(call))

    similar = _by_callee(call for calls in everything.values() for call in calls if resembles(call))
    found = _outermost({callee: calls for callee, calls in similar.items() if _can_be_called(calls)})
    return found[0] if len(found) == 1 else None


def _output_shapes(call: Call) -> set[tuple[int, ...]]:
    changed = [each for each in call.tensors if each.view in call.changed]
    return {each.shape for each in (*tensors(call.result), *changed)}
