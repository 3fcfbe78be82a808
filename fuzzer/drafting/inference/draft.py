"""Puts the inferences together: the inputs, the call of the launcher, and the reference."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fuzzer.drafting.choosing import Subject
from fuzzer.drafting.inference import bounds, columns, effects, excerpts, held
from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.feedback import Feedback
from fuzzer.drafting.inference.inputs import Inputs, NotUnderstood
from fuzzer.drafting.inference.layouts import is_never_dense
from fuzzer.drafting.inference.pairing import pair
from fuzzer.drafting.inference.rehearsals import Rehearsal, rehearsals
from fuzzer.drafting.inference.sheet import Entry, Sheet, literal, names_in, sequence
from fuzzer.drafting.inference.sizes import SETTING, TILE, Size
from fuzzer.drafting.records import Call, Callee, Kind, Surroundings
from fuzzer.dtype_names import FLOATS
from fuzzer.wording import counted

FUNCTION = "function"  # The key of a reference that is a function of the user's.
# For a reference whose rounding the oracle cannot follow: rtol and atol, in half precision and in full.
_LOOSE_HALF, _LOOSE_FULL = (2**-5, 2**-3), (2**-9, 2**-9)


@dataclass(frozen=True)
class Draft:
    name: str
    sheet: Sheet
    calls: int
    launch: list[str]  # The lines of the target's function. The reference's are empty if there is none.
    reference_name: str
    reference_body: list[str]
    surroundings: Surroundings
    free: list[Size]  # Those that are drawn by themselves.
    rehearsals: list[Rehearsal]
    has_integers: bool  # That are drawn, and might be held.
    constants: frozenset[str]  # The tensors that always held one value, and are drawn with others.
    copied_constants: bool  # A reference knows one of them only by that value.


def infer(subject: Subject, feedback: Feedback) -> Draft:
    try:
        return _Drafting(subject, feedback).draft()
    except NotUnderstood:
        return _Drafting(subject, replace(feedback, holds_integers=True)).draft()


class _Drafting:
    def __init__(self, subject: Subject, feedback: Feedback) -> None:
        self._subject, self._feedback = subject, feedback
        self._sheet = sheet = Sheet(guesses=list(subject.guesses))
        self._name, self._calls = sheet.name_anyway(subject.name), columns.alike(subject.calls)
        if unlike := len(subject.calls) - len(self._calls):
            sheet.guesses.append(f"Left out: {counted(unlike, 'call')} whose arguments were built in another way.")
        self._nodes = columns.lay_out(self._calls, sheet)
        self._columns = [node for node in columns.walk(self._nodes) if isinstance(node, Column)]
        held.refuse_addresses(self._columns)
        self._changed = effects.changed_columns(self._columns, self._calls)
        comparisons = () if subject.is_reference_given else subject.comparisons
        self._inputs = Inputs(self._columns, self._calls, self._changed, comparisons, sheet, feedback)

    def draft(self) -> Draft:
        sheet, inputs, subject = self._sheet, self._inputs, self._subject
        launch = _call(subject.launcher, {name: node.spelling for name, node in self._nodes.items()}, sheet)
        expected = {index: (each.key, each.has_failed) for index, each in inputs.expected.items()}
        if self._feedback.has_gradients:
            effects.add_gradients(self._with_gradients(), self._calls, sheet)
        if inputs.expectations:
            lines, reference = self._as_tested(launch)
        elif subject.reference and FUNCTION not in self._feedback.distrusted and (both := self._by_function(launch)):
            (lines, reference), expected = both, dict.fromkeys(inputs.usable, (FUNCTION, False))
        else:
            lines, reference = self._alone(launch), []
        self._excuse_overwriting()
        self._excuse_work_in_place()
        surroundings = _surroundings(self._calls)
        if device := surroundings.default_device:
            lines = [f"with torch.device({literal(device)}):", *(f"    {line}" for line in lines)]
        constants = [each for each in self._columns if bounds.is_constant(each) and each not in self._changed]
        return Draft(
            self._name,
            sheet,
            len(self._calls),
            lines,
            sheet.name("reference"),
            reference,
            surroundings,
            [size for size, name in inputs.drawn.items() if name == size.name],
            rehearsals(inputs, self._calls, expected, sheet),
            "recorded" not in sheet.taken and any(each.is_wide for each in self._columns),
            frozenset(each.name for each in constants),
            any(each in expectation.copied for expectation in inputs.expectations for each in constants),
        )

    def _with_gradients(self) -> list[Column]:
        """Those that every reference takes, and differentiates."""
        expected = self._inputs.expected
        if any(each.comparison.uses_numpy for each in self._inputs.expectations):
            return []
        live = [each for each in self._columns if each.name not in self._feedback.frozen]
        return [c for c in live if all(c in each.used or i not in c.tensors for i, each in expected.items())]

    def _as_tested(self, launch: str) -> tuple[list[str], list[str]]:
        sheet, inputs = self._sheet, self._inputs
        tests = ", ".join(dict.fromkeys(each.comparison.test for each in inputs.expectations))
        sheet.guesses.append(f"The reference is what the launcher is compared with in {tests}.")
        if self._changed:
            names = tuple(each.name for each in self._changed)
            sheet.keywords["scratch"] = Entry(literal(names), "changed in place, and returned if compared")
        if any(each.comparison.branches for each in inputs.expectations):  # The oracle follows only one way.
            sheet.tolerance = _LOOSE_HALF
        step = self._add_tolerance() if inputs.is_loose else 1
        sides = [excerpts.sides(each, step, self._feedback.only_first_gradient, sheet) for each in inputs.expectations]
        has_others = not inputs.expected.keys() >= set(inputs.usable)
        got, expected = (excerpts.branches(inputs.switch, each, has_others) for each in zip(*sides, strict=True))
        if got == ["return result"]:
            return [f"return {launch}"], expected
        return [
            f"result = {launch}" if any("result" in names_in(each) for each, _ in sides) else launch,
            *got,
        ], expected

    def _add_tolerance(self) -> float:
        """Returns its atol."""
        has_halves = any(each.dtype in FLOATS and "16" in each.dtype for call in self._calls for each in call.tensors)
        stated = [each.comparison.tolerance for each in self._inputs.expectations]
        rtols, atols = zip(_LOOSE_HALF if has_halves else _LOOSE_FULL, *stated, strict=True)
        atol = 2.0 ** math.ceil(math.log2(max(each for each in atols if each < 1)))
        guess = "The comparison is loose, since the tests allow more than rounding, or compute with NumPy."
        self._sheet.keywords["tolerance"] = Entry(f"dict(rtol={max(rtols)}, atol={atol})", guess=guess)
        # One nudge shows only a part of what terms that cancel can lose. But an integer moves by whole steps.
        is_rough = any(output.is_rough for each in self._inputs.expectations for output in each.comparison.outputs)
        self._sheet.tolerance = (max(rtols), atol if is_rough else atol / 4)
        return atol

    def _by_function(self, launch: str) -> tuple[list[str], list[str]] | None:
        """None if it was only guessed, and does not account for all that varies."""
        subject, feedback, reference = self._subject, self._feedback, self._subject.reference
        assert reference
        trial = pair(self._nodes, self._calls, reference, subject.references_calls, scrap := Sheet())
        idle = list(self._unreferenced(trial.columns))
        if not subject.is_reference_given and (scrap.gaps or idle):
            return None
        sheet = self._sheet
        pairing = pair(self._nodes, self._calls, reference, subject.references_calls, sheet)
        answer = _call(reference, pairing.spellings(), sheet)
        if not subject.is_reference_given:
            sheet.guesses.append(
                f"The reference is {reference.name}, which got the same values and launched no kernel."
            )
        if part := feedback.launchers_part:
            launch += part
            sheet.guesses.append(
                f"Only {part} of the launcher's result is compared, since the reference returns no more."
            )
        if part := feedback.references_part:
            answer = f"({answer}){part}"
            sheet.guesses.append(f"The launcher returns {part} of the reference's result.")
        if idle:
            sheet.guesses.append(f"The result does not depend on {', '.join(idle)}, which the reference is not given.")
        body = effects.references_body(answer, self._changed, self._calls, pairing, subject.references_calls, sheet)
        return [f"return {launch}"], body

    def _unreferenced(self, given: Sequence[Column]) -> Iterator[str]:
        """The arguments that vary, and that the reference does not get."""
        for column in self._columns:
            is_setting = TILE.search(column.name) or SETTING.search(column.name)
            is_own = not (column in (*given, *self._changed, *self._inputs.shapes.named_after) or is_setting)
            is_drawn = column.name in self._sheet.inputs and column.name not in self._inputs.following
            if is_own and is_drawn and (column.tensors or len(set(map(repr, column.values))) > 1):
                yield column.name

    def _alone(self, launch: str) -> list[str]:
        sheet, unwritten = self._sheet, self._feedback.unwritten
        sheet.guesses.append("No reference was found, so only the checks that need none are made.")
        if names := tuple(each.name for each in self._changed):
            keyword = "scratch" if unwritten & set(names) else "writes"
            sheet.keywords[keyword] = Entry(literal(names), "changed in place")
        parts = {tuple(effects.paths(call.result)) for call in self._calls if call.outcome == "returned"}
        if not unwritten and not any("." in path or "?" in path for each in parts for path in each):
            return [f"return {launch}"]
        if unwritten:
            sheet.guesses.append(f"The launcher need not fill all of {', '.join(sorted(unwritten))}: no call did.")
        common = [path for path in min(parts, key=len, default=()) if all(path in each for each in parts)]
        kept = [f"result{path}" for path in common if "?" not in path]
        return [f"result = {launch}", f"return {sequence(each + '.numel()' * (each in unwritten) for each in kept)}"]

    def _excuse_work_in_place(self) -> None:
        """A launcher that works in place on `x.contiguous()` spared the tests' tensors only since they were strided."""
        keywords = self._sheet.keywords
        strided = [each.name for each in self._columns if each not in self._changed and is_never_dense(each)]
        if strided and not self._subject.is_reference_given:
            known = ast.literal_eval(keywords["scratch"].spec) if "scratch" in keywords else ()
            guess = f"The launcher may overwrite {', '.join(strided)}: no call shows what it does to a contiguous one."
            keywords["scratch"] = Entry(literal(tuple(dict.fromkeys([*known, *strided]))), guess=guess)

    def _excuse_overwriting(self) -> None:
        sheet, names = self._sheet, self._feedback.overwritten
        if not names or "gradients" not in sheet.keywords:
            return
        if self._subject.is_to_be_read:
            sheet.guesses.append(
                f"It is a bug that the backward pass overwrites {', '.join(names)}. If it is meant, use `scratch`."
            )
            return
        written = [each.name for each in self._changed]
        sheet.keywords.pop("writes", None)
        guess = f"The backward pass may overwrite {', '.join(names)}, as it does where the tests pass."
        sheet.keywords["scratch"] = Entry(literal(tuple(dict.fromkeys([*written, *names]))), guess=guess)


def _surroundings(calls: Sequence[Call]) -> Surroundings:
    """Of the first call, which needed no more."""
    devices = {call.surroundings.default_device for call in calls}
    return replace(calls[0].surroundings, default_device=max(devices))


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
