"""Puts the inferences together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.choosing import Subject
from fuzzer.drafting.inference import caveats, columns, effects, ranges, relations
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.options import Options
from fuzzer.drafting.inference.pairing import Pairing, pair
from fuzzer.drafting.inference.segments import find_segments
from fuzzer.drafting.inference.sheet import Entry, Sheet, derived, seen
from fuzzer.drafting.inference.sizes import Shapes, Size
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
class Lessons:
    """What trying an earlier draft taught."""

    narrowed: Mapping[str, ranges.Range] = field(default_factory=dict)
    stuck: Collection[str] = ()  # The sizes that cannot move alone.
    # The subscript that cuts the launcher's result down to what the reference returns, and the other way about.
    launchers_part: str = ""
    references_part: str = ""
    overwritten: Sequence[str] = ()  # The inputs that changed, though the launcher's own calls left them alone.


def infer(subject: Subject, lessons: Lessons) -> Draft:
    sheet, calls = Sheet(guesses=list(subject.guesses)), columns.alike(subject.calls)
    if unlike := len(subject.calls) - len(calls):
        sheet.guesses.append(f"Left out: {counted(unlike, 'call')} whose arguments were built in another way.")
    nodes = columns.lay_out(calls, sheet)
    every = [node for node in columns.walk(nodes) if isinstance(node, Column)]
    changed = effects.changed_columns(every, calls)
    shapes = _add_inputs(every, changed, sheet, lessons)
    launch = _call(subject.launcher, {name: node.spelling for name, node in nodes.items()}, sheet)
    if subject.reference:
        pairing = pair(nodes, calls, subject.reference, subject.references_calls, sheet)
        answer = _call(subject.reference, pairing.spellings(), sheet)
    else:
        pairing, answer = Pairing(nodes), "..."
        sheet.gaps.append("Replace the ... in the reference with torch code, or run init again with --reference NAME.")
    if part := lessons.launchers_part:
        launch += part
        sheet.guesses.append(f"Only {part} of the launcher's result is compared, since the reference returns no more.")
    if part := lessons.references_part:
        answer = f"({answer}){part}"
        sheet.guesses.append(f"The launcher returns {part} of the reference's result.")
    unreferenced = [each for each in every if each not in (*pairing.columns, *shapes.named_after)]
    sheet.guesses += caveats.of_options(every, unreferenced, sheet)
    body = effects.references_body(answer, changed, calls, pairing, subject.references_calls, sheet)
    effects.add_gradients(every, calls, sheet)
    if "gradients" in sheet.keywords and (names := ", ".join(lessons.overwritten)):
        sheet.guesses.append(f"It is a bug that the backward pass overwrites {names}. If it is meant, use `scratch`.")
    name, free = sheet.name(target_name(subject.launcher)), [size for size in shapes.sizes if size.is_free]
    batches = {batch.name: batch.series for batch in shapes.batches}
    return Draft(name, sheet, len(calls), launch, sheet.name("reference"), body, free, batches)


def target_name(launcher: Callee) -> str:
    words = [word for word in launcher.name.split(".") if word not in ("apply", "forward", "__call__")]
    return f"fuzz_{(words or [launcher.name])[-1].strip('_')}"


def _add_inputs(every: Sequence[Column], changed: Sequence[Column], sheet: Sheet, lessons: Lessons) -> Shapes:
    shapes = Shapes(every, sheet)
    segments, lengths = find_segments([each for each in every if each not in changed], shapes, sheet)
    options = Options(sheet, shapes, lengths)
    numbers = [each for each in every if not each.tensors and each not in shapes.named_after]
    factors = [each for each in numbers if not options.formula(each)]
    relations.relate(shapes.sizes, factors, lessons.stuck)
    relations.divide(shapes, factors)
    factors = [each for each in numbers if each in factors or not options.follow_sizes(each)]
    counts = [each.count for each in lengths]
    for size in shapes.sizes:
        is_wanted = size in counts or any(each.name == size.name for each in shapes.named_after)
        _add_size(size, is_wanted, lessons.narrowed, sheet)
    sheet.guesses += caveats.of_sizes(shapes, lessons.narrowed)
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


def _add_size(size: Size, is_wanted: bool, narrowed: Mapping[str, ranges.Range], sheet: Sheet) -> None:
    """One that follows others needs no input of its own, unless its name `is_wanted`."""
    if size.is_free:
        ranges.add_size(size, narrowed.get(size.name) or ranges.widest(size), sheet)
    elif size.derivation or is_wanted:
        sheet.inputs[size.name] = Entry(derived(size.derivation or size.text), seen(size.series.values()))
    sheet.guesses += [size.guess] * bool(size.guess)


def _call(callee: Callee, spellings: Mapping[str, str], sheet: Sheet) -> str:
    assert callee.origin, "only what can be imported is chosen"
    if not callee.origin.module and spellings == {each.name: each.name for each in callee.parameters}:
        return callee.origin.path.partition(": ")[2]  # A lambda's body, which reads better than its call.
    if not spellings.keys() <= {each.name for each in callee.parameters}:
        return f"{sheet.imported(callee.origin)}({', '.join(spellings.values())})"
    given = {name: spelling for name, spelling in spellings.items() if spelling not in ("", "()", "{}")}
    has_more = any(each.kind is Kind.VAR_POSITIONAL and each.name in given for each in callee.parameters)
    parts = []
    for each in callee.parameters:
        spelling = spellings.get(each.name)
        if each.is_starred:
            parts += [f"{'*' if each.kind is Kind.VAR_POSITIONAL else '**'}{spelling}"] * (each.name in given)
        elif each.kind is Kind.KEYWORD_ONLY or (
            each.has_default and each.kind is not Kind.POSITIONAL_ONLY and not has_more
        ):
            parts += [f"{each.name}={spelling}"] * bool(spelling)
        else:
            parts.append(spelling or "None")
    return f"{sheet.imported(callee.origin)}({', '.join(parts)})"
