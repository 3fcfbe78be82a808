"""Puts the inferences together, and says where the draft allows more than the calls showed."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.choosing import Subject
from fuzzer.drafting.inference import columns, effects, relations
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.options import Options
from fuzzer.drafting.inference.pairing import Pairing, pair
from fuzzer.drafting.inference.segments import find_segments
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, seen
from fuzzer.drafting.inference.sizes import SETTING, TILE, Range, Shapes, Size, varies, widest
from fuzzer.drafting.inference.tensors import Tensors
from fuzzer.drafting.records import Callee, Kind
from fuzzer.wording import counted


@dataclass(frozen=True)
class Draft:
    name: str
    sheet: Sheet
    calls: int
    launch: str  # The call of the launcher.
    reference_name: str
    reference_body: list[str]
    free: list[Size]
    batches: dict[str, dict[int, tuple[int, ...]]]


@dataclass(frozen=True)
class Feedback:
    """What running an earlier draft showed."""

    narrowed: Mapping[str, Range] = field(default_factory=dict)
    stuck: Collection[str] = ()  # The sizes that cannot move alone.
    # The subscript that cuts the launcher's result down to what the reference returns, and the other way about.
    launchers_part: str = ""
    references_part: str = ""
    overwritten: Sequence[str] = ()  # The inputs that changed, though the launcher's own calls left them alone.


def infer(subject: Subject, feedback: Feedback) -> Draft:
    sheet, calls = Sheet(guesses=list(subject.guesses)), columns.alike(subject.calls)
    if unlike := len(subject.calls) - len(calls):
        sheet.guesses.append(f"Left out: {counted(unlike, 'call')} whose arguments were built in another way.")
    nodes = columns.lay_out(calls, sheet)
    every = [node for node in columns.walk(nodes) if isinstance(node, Column)]
    changed = effects.changed_columns(every, calls)
    shapes = _add_inputs(every, changed, sheet, feedback)
    launch = _call(subject.launcher, {name: node.spelling for name, node in nodes.items()}, sheet)
    if subject.reference:
        pairing = pair(nodes, calls, subject.reference, subject.references_calls, sheet)
        answer = _call(subject.reference, pairing.spellings(), sheet)
    else:
        pairing, answer = Pairing(nodes), "..."
        sheet.gaps.append("Replace the ... in the reference with torch code, or run init again with --reference NAME.")
    if part := feedback.launchers_part:
        launch += part
        sheet.guesses.append(f"Only {part} of the launcher's result is compared, since the reference returns no more.")
    if part := feedback.references_part:
        answer = f"({answer}){part}"
        sheet.guesses.append(f"The launcher returns {part} of the reference's result.")
    unreferenced = [each for each in every if each not in (*pairing.columns, *shapes.named_after)]
    sheet.guesses += _option_caveats(every, unreferenced, sheet)
    body = effects.references_body(answer, changed, calls, pairing, subject.references_calls, sheet)
    effects.add_gradients(every, calls, sheet)
    if "gradients" in sheet.keywords and (names := ", ".join(feedback.overwritten)):
        sheet.guesses.append(f"It is a bug that the backward pass overwrites {names}. If it is meant, use `scratch`.")
    name, free = sheet.name(target_name(subject.launcher)), [size for size in shapes.sizes if size.is_free]
    batches = {batch.name: batch.series for batch in shapes.batches}
    return Draft(name, sheet, len(calls), launch, sheet.name("reference"), body, free, batches)


def target_name(launcher: Callee) -> str:
    words = [word for word in launcher.name.split(".") if word not in ("apply", "forward", "__call__")]
    return f"fuzz_{(words or [launcher.name])[-1].strip('_')}"


def _add_inputs(every: Sequence[Column], changed: Sequence[Column], sheet: Sheet, feedback: Feedback) -> Shapes:
    shapes = Shapes(every, sheet)
    segments, lengths = find_segments([each for each in every if each not in changed], shapes, sheet)
    options = Options(sheet, shapes, lengths)
    numbers = [each for each in every if not each.tensors and each not in shapes.named_after]
    factors = [each for each in numbers if not options.formula(each)]
    relations.relate(shapes.sizes, factors, feedback.stuck)
    relations.divide(shapes, factors)
    factors = [each for each in numbers if each in factors or not options.follow_sizes(each)]
    counts = [each.count for each in lengths]
    for size in shapes.sizes:
        is_wanted = size in counts or any(each.name == size.name for each in shapes.named_after)
        _add_size(size, is_wanted, feedback.narrowed, sheet)
    sheet.guesses += _size_caveats(shapes, feedback.narrowed)
    for batch in shapes.batches:
        most = max(map(len, batch.series.values()))
        sheet.assumptions.append(f"len({batch.name}) <= {most}")
        sheet.guesses.append(f"{batch} stands for leading sizes: up to {most}, as seen.")
    tensors = Tensors(sheet, shapes, factors, changed)
    for column in every:
        if column.tensors and column.name not in segments:
            tensors.add(column)
    for column in factors:
        options.choose(column, tensors.dtypes)
    sheet.inputs |= segments | tensors.entries | options.entries
    return shapes


def _add_size(size: Size, is_wanted: bool, narrowed: Mapping[str, Range], sheet: Sheet) -> None:
    """One that follows others needs no input of its own, unless its name `is_wanted`."""
    remark = seen(size.series.values())
    if size.is_free:
        within = narrowed.get(size.name) or widest(size)
        if within.step == 0:
            said, spec = "only the values seen", f"Choice({', '.join(map(str, sorted(set(size.series.values()))))})"
        elif within.step == 1:
            said, spec = f"{within.low} to {within.high}", f"Int({within.low}, {within.high})"
        else:
            name = sheet.name(f"{size.name}_by_{within.step}")
            sheet.inputs[name] = Entry(f"Int({-(-within.low // within.step)}, {within.high // within.step})")
            said, spec = f"multiples of {within.step} up to {within.high}", derived(f"{within.step} * {name}")
        sheet.inputs[size.name] = Entry(spec, remark, within.why and f"{size.name} takes {said}, since {within.why}")
    elif size.derivation or is_wanted:
        sheet.inputs[size.name] = Entry(derived(size.derivation or size.text), remark)
    sheet.guesses += [size.guess] * bool(size.guess)


def _call(callee: Callee, spellings: Mapping[str, str], sheet: Sheet) -> str:
    assert callee.origin, "only what can be imported is chosen"
    if not callee.origin.module and spellings == {each.name: each.name for each in callee.parameters}:
        return callee.origin.path.partition(": ")[2]  # A lambda's body, which reads better than its call.
    if not spellings.keys() <= {each.name for each in callee.parameters}:
        return f"{sheet.imported(callee.origin)}({', '.join(spellings.values())})"
    given = {name: spelling for name, spelling in spellings.items() if spelling not in ("", "()", "{}")}
    has_args = any(each.kind is Kind.VAR_POSITIONAL and each.name in given for each in callee.parameters)
    parts = []
    for each in callee.parameters:
        spelling, is_optional = spellings.get(each.name), each.has_default and each.kind is not Kind.POSITIONAL_ONLY
        if each.is_starred:
            parts += [f"{'*' if each.kind is Kind.VAR_POSITIONAL else '**'}{spelling}"] * (each.name in given)
        elif each.kind is Kind.KEYWORD_ONLY or (is_optional and not has_args):
            parts += [f"{each.name}={spelling}"] * bool(spelling)
        else:
            parts.append(spelling or "None")
    return f"{sheet.imported(callee.origin)}({', '.join(parts)})"


def _size_caveats(shapes: Shapes, narrowed: Mapping[str, Range]) -> Iterator[str]:
    wide = {size.name: widest(size) for size in shapes.sizes if size.is_free and size.name not in narrowed}
    if wide:
        reaches = ", ".join(f"{name} from {each.low} to {each.high}" for name, each in wide.items())
        yield f"The launcher takes more sizes than were seen: {reaches}."
    arguments = {each.name for each in shapes.named_after}
    for size in shapes.sizes:
        if len(size.users) > len(set(size.users)) or (len(size.users) > 1 and not varies(size.series)):
            owners = ", ".join(dict.fromkeys(size.users))
            yield f"The sizes named {size} in {owners} are one, since they were always equal."
        if size.name in arguments and size.users and not varies(size.series):
            yield f"The argument {size.name} is a size of {size.users[0]}, since they were always equal."


def _option_caveats(every: Sequence[Column], unreferenced: Sequence[Column], sheet: Sheet) -> Iterator[str]:
    """The reference gets none of the `unreferenced`."""
    specs = {name: entry.spec for name, entry in sheet.inputs.items()}
    chosen = [each for each in every if specs.get(each.name, "").startswith(("Choice", "Int", "Float"))]
    drawn = {each.name: [*map(repr, each.values)] for each in chosen if specs[each.name].startswith("Choice")}
    drawn |= {each.name: [repr(value is None) for value in each.values] for each in every if each.tensors}
    untried = [
        name
        for (one, ones), (other, others) in itertools.combinations(drawn.items(), 2)
        if len(set(zip(ones, others, strict=True))) < len(set(ones)) * len(set(others))
        for name in (one, other)
    ]
    if untried:
        yield f"Any combination of {', '.join(dict.fromkeys(untried))} is valid, though only some were seen."
    idle = [each.name for each in chosen if each in unreferenced and not each.is_defaulted]
    if idle := [name for name in idle if not (TILE.search(name) or SETTING.search(name))]:
        yield f"The result does not depend on {', '.join(idle)}, which the reference is not given."
