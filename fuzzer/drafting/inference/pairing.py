"""Settles what each of the reference's parameters is given: by the values seen, else by name, else by position."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fuzzer.drafting.inference.columns import Column, Node, walk
from fuzzer.drafting.inference.sheet import Sheet
from fuzzer.drafting.records import Call, Callee, Dtype, Group, Kind, Origin, Parameter, TensorSeen, leaves

_MOST_PAIRS = 200  # Each may be compared with every call of the launcher.
_CASTS = {"float32": ".float()", "float64": ".double()", "int64": ".long()"}


@dataclass
class Pairing:
    given: dict[str, Node] = field(default_factory=dict)  # By the reference's parameter.
    constants: dict[str, str] = field(default_factory=dict)  # What the tests passed it besides, or instead.

    def spellings(self) -> dict[str, str]:
        return {name: node.spelling for name, node in self.given.items()} | self.constants

    @property
    def columns(self) -> list[Column]:
        return [node for node in walk(self.given) if isinstance(node, Column)]


def pair(
    nodes: dict[str, Node], calls: Sequence[Call], reference: Callee, its_calls: Sequence[Call], sheet: Sheet
) -> Pairing:
    pairing, matches = Pairing(), _matching_calls(calls, its_calls)
    by_name = {node.name: node for node in walk(nodes)} | nodes
    named = [each for each in reference.parameters if not each.is_starred]
    for parameter in named:
        alike = _with_its_values(parameter, list(walk(nodes)), matches)
        alike.sort(key=lambda node: (node is not by_name.get(parameter.name), node in pairing.given.values()))
        if found := next(iter(alike), by_name.get(parameter.name)):
            pairing.given[parameter.name] = found
    its_calls = [call for _, call in matches] or its_calls
    for parameter in named:
        if parameter.name not in pairing.given and not _keep_constant(parameter, its_calls, pairing, sheet):
            spare = [node for node in nodes.values() if node.spelling and node not in pairing.given.values()]
            if found := _similar(parameter, spare, is_watched=bool(matches)):
                pairing.given[parameter.name] = found
            elif not parameter.has_default:
                pairing.constants[parameter.name] = "..."
                sheet.gaps.append(f"Replace the ... with what {reference.name} takes as {parameter.name}.")
    for parameter in named if matches else ():
        node = pairing.given.get(parameter.name)
        if node and _holds_tensors(node.values) and not _with_its_values(parameter, [node], matches):
            sheet.guesses.append(f"The reference gets {node.name}, though the calls seen gave it other values there.")
    pairing.constants |= _casts(pairing, matches)
    if not named and reference.parameters:  # It says nothing of them, so it gets the tensors in order.
        pairing.given = {name: node for name, node in nodes.items() if _holds_tensors(node.values)}
    if renamed := [f"{node.name} as {name}" for name, node in pairing.given.items() if by_name.get(name) is not node]:
        sheet.guesses.append(f"The reference takes {', '.join(renamed)}.")
    return pairing


def _matching_calls(calls: Sequence[Call], its_calls: Sequence[Call]) -> list[tuple[int, Call]]:
    """Each call of the reference, with the nearest of the launcher's that had most of the same values."""
    holders: dict[int, set[int]] = defaultdict(set)
    for index, call in enumerate(calls):
        for tensor in call.tensors:
            holders[tensor.digest].add(index)
    given, matches = list(map(_values, calls)), []
    for call in its_calls[:_MOST_PAIRS]:
        near, own = set().union(*(holders[tensor.digest] for tensor in call.tensors)), _values(call)
        ranks = {index: (-len(given[index] & own), abs(calls[index].serial - call.serial)) for index in near}
        matches += [(min(ranks, key=ranks.__getitem__), call)] if ranks else []
    return matches


def _values(call: Call) -> set[object]:
    return {_comparable(leaf) for value in call.arguments.values() for leaf in leaves(value)}


def _comparable(value: object) -> object:
    if isinstance(value, Group):
        return [_comparable(item) for _, item in value.items]
    return ("tensor", value.shape, value.digest) if isinstance(value, TensorSeen) else repr(value)


def _with_its_values(parameter: Parameter, nodes: list[Node], matches: list[tuple[int, Call]]) -> list[Node]:
    values = [call.arguments.get(parameter.name) for _, call in matches]
    # Two options that were both left at False, or at -1, need not be one.
    is_left = all(parameter.name in call.defaulted for _, call in matches)
    if is_left or (all(value is None or isinstance(value, bool) for value in values) and len(set(values)) == 1):
        return []
    wanted = list(map(_comparable, values))
    return [node for node in nodes if [_comparable(node.values[index]) for index, _ in matches] == wanted]


def _casts(pairing: Pairing, matches: list[tuple[int, Call]]) -> dict[str, str]:
    """As the tests always widened the reference's inputs, from which its result may take its dtype. All or none."""
    casts = {}
    for name, node in pairing.given.items():
        both = [
            (ours, its, call)
            for index, call in matches
            if isinstance(ours := node.values[index], TensorSeen)
            and isinstance(its := call.arguments.get(name), TensorSeen)
        ]
        if any(ours.dtype != its.dtype for ours, its, _ in both):
            dtype, *others = {its.dtype for _, its, _ in both}
            if others or dtype not in _CASTS or any(its.view in call.changed for _, its, call in both):
                return {}
            casts[name] = f"None if {node.name} is None else " * (None in node.values) + node.name + _CASTS[dtype]
    return casts


def _keep_constant(parameter: Parameter, its_calls: Sequence[Call], pairing: Pairing, sheet: Sheet) -> bool:
    values = [call.arguments.get(parameter.name) for call in its_calls]
    if len(set(map(repr, values))) != 1 or parameter.name in its_calls[0].defaulted:
        return False
    if isinstance(values[0], Dtype | Origin | int | float | str | tuple | list | None):
        pairing.constants[parameter.name] = sheet.code_for(values[0])
    return parameter.name in pairing.constants


def _similar(parameter: Parameter, spare: list[Node], is_watched: bool) -> Node | None:
    """One with a name like it, as `eps` is like `epsilon`, or else the next in order."""
    wanted = parameter.name.lower()
    for node in spare:
        short, long = sorted((wanted, node.name.lower()), key=len)
        if (len(short) > 2 and short in long) or difflib.SequenceMatcher(None, short, long).ratio() > 0.75:
            return node
    if not parameter.has_default:
        return next(iter(spare), None)
    # An optional tensor, such as a bias. A number might as well be a tile size.
    if is_watched or parameter.kind is Kind.KEYWORD_ONLY or parameter.name in ("out", "dtype"):
        return None
    return next((node for node in spare if _holds_tensors(node.values)), None)


def _holds_tensors(values: Sequence[object]) -> bool:
    return any(isinstance(leaf, TensorSeen) for value in values for leaf in leaves(value))
