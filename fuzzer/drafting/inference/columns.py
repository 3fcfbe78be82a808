"""Tabulates the calls: a column for each tensor or option, however deep in an argument it lies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword
from typing import Any

from fuzzer.drafting.inference.sheet import Sheet, literal, sequence
from fuzzer.drafting.records import Call, Group, Origin, TensorSeen, tensors


@dataclass(eq=False)
class Column:
    name: str
    values: list[Any]  # One for each call.
    is_defaulted: bool  # In every call.
    spelling: str  # What is passed for it. Empty if it is left to its default.

    @cached_property
    def tensors(self) -> dict[int, TensorSeen]:
        """By call."""
        return {index: value for index, value in enumerate(self.values) if isinstance(value, TensorSeen)}

    @cached_property
    def is_wide(self) -> bool:
        """Whether it holds tensors of integers that are wide enough to be indices."""
        return bool(self.tensors) and all(each.dtype.endswith(("int32", "int64")) for each in self.tensors.values())

    @property
    def is_whole(self) -> bool:
        """Whether it holds integers, and perhaps None."""
        return {type(value) for value in self.values} - {type(None)} == {int}


@dataclass(eq=False)
class Branch:
    name: str
    values: list[Group]
    children: dict[Any, "Column | Branch"]
    maker: str  # "tuple", "list", "dict", or an expression for a class.

    @property
    def spelling(self) -> str:
        parts = {key: child.spelling or "None" for key, child in self.children.items()}
        if self.maker in ("tuple", "list"):
            return sequence(parts.values(), self.maker == "list")
        if self.maker != "dict" and all(key.isidentifier() and not iskeyword(key) for key in parts):
            return f"{self.maker}({', '.join(f'{key}={part}' for key, part in parts.items())})"
        table = f"{{{', '.join(f'{literal(key)}: {part}' for key, part in parts.items())}}}"
        return table if self.maker == "dict" else f"{self.maker}(**{table})"


Node = Column | Branch


def alike(calls: Sequence[Call]) -> list[Call]:
    """Those whose arguments are built as most are: one target cannot take tuples of two lengths."""
    kept = _agreeing({index: Group("dict", tuple(call.arguments.items())) for index, call in enumerate(calls)})
    return _of_like_ranks([calls[index] for index in sorted(kept)])


def _of_like_ranks(calls: list[Call]) -> list[Call]:
    """Ranks may differ only by leading sizes that the tensors share."""

    def ranks_of(call: Call) -> dict[object, int]:
        return {
            (name, at): len(each.shape)
            for name, value in call.arguments.items()
            for at, each in enumerate(tensors(value))
        }

    def is_like(own: dict[object, int], usual: dict[object, int]) -> bool:
        return len({rank - usual[key] for key, rank in own.items() if key in usual} - {0}) <= 1

    ranks = list(map(ranks_of, calls))
    usual = dict(Counter(tuple(each.items()) for each in ranks).most_common(1)[0][0])
    kept = [(call, own) for call, own in zip(calls, ranks, strict=True) if is_like(own, usual)]
    moving = [frozenset(key for key, rank in own.items() if usual.get(key, rank) != rank) for _, own in kept]
    first = next(iter(usual), None)  # Where only later tensors change their rank, they are broadcast.
    commonest = next((keys for keys, _ in Counter(moving).most_common() if first in keys), frozenset())
    return [
        call for (call, own), keys in zip(kept, moving, strict=True) if keys in (frozenset(), commonest & own.keys())
    ]


def _agreeing(values: dict[int, Any]) -> set[int]:
    if not any(isinstance(value, Group) for value in values.values()):
        # None goes with a tensor and with a number, but those two do not go with each other.
        kinds = Counter(isinstance(value, TensorSeen) for value in values.values() if value is not None)
        is_tensor = bool(kinds) and kinds.most_common(1)[0][0]
        return {index for index, value in values.items() if value is None or isinstance(value, TensorSeen) == is_tensor}
    forms = {index: _form(value) for index, value in values.items()}
    usual = Counter(filter(None, forms.values())).most_common(1)[0][0]
    kept = {index for index, form in forms.items() if form == usual}
    for key, _ in values[min(kept)].items:
        kept = _agreeing({index: dict(values[index].items)[key] for index in sorted(kept)})
    return kept


def _form(value: object) -> object:
    return (value.maker, frozenset(key for key, _ in value.items)) if isinstance(value, Group) else None


def lay_out(calls: Sequence[Call], sheet: Sheet) -> dict[str, Node]:
    """By parameter."""

    def node(preferred: str, values: list[Any], is_defaulted: bool) -> Node:
        if not isinstance(values[0], Group):
            name = sheet.name(preferred)
            seen = [each for each in values if isinstance(each, TensorSeen)]
            on_host = f"{name}.cpu()" if len(seen) == len(values) else f"(None if {name} is None else {name}.cpu())"
            is_on_host = seen and all(each.is_on_host for each in seen)
            return Column(name, values, is_defaulted, on_host if is_on_host else name)
        maker = sheet.imported(values[0].maker) if isinstance(values[0].maker, Origin) else values[0].maker
        children = {}
        for key, _ in values[0].items:
            own = key if preferred in ("self", "kwargs") and isinstance(key, str) else f"{preferred}_{key}"
            children[key] = node(own, [dict(value.items)[key] for value in values], False)
        return Branch(preferred, values, children, maker)

    return {
        name: node(name, [call.arguments[name] for call in calls], all(name in call.defaulted for call in calls))
        for name in calls[0].arguments
    }


def walk(nodes: dict[Any, Node]) -> Iterator[Node]:
    for node in nodes.values():
        yield node
        if isinstance(node, Branch):
            yield from walk(node.children)
