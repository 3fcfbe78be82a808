"""One call of an ATen operator, with its arguments by name."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor


@dataclass
class Call:
    op: Any
    arguments: dict[str, Any]
    dtype: torch.dtype  # That of the sample.
    info: Any  # The OpInfo that led to it.
    outputs: list[int] | None = None
    is_random: bool = False
    error: str = ""

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def schema(self) -> dict[str, Any]:
        return {each.name: each for each in self.op._schema.arguments}

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: leaf for name, leaf in self.leaves() if isinstance(leaf, Tensor)}

    def leaves(self) -> Iterator[tuple[str, Any]]:
        """The items of a list are numbered, as in `indices_1`."""
        for name, value in self.arguments.items():
            is_list = isinstance(value, list | tuple)
            yield from ((f"{name}_{place}", each) for place, each in enumerate(value)) if is_list else [(name, value)]

    def mapped(self, change: Callable[[str, Any], Any]) -> "Call":
        def of(name: str, value: Any) -> Any:
            is_list = isinstance(value, list | tuple)
            return [change(f"{name}_{i}", each) for i, each in enumerate(value)] if is_list else change(name, value)

        return replace(self, arguments={name: of(name, value) for name, value in self.arguments.items()})

    def with_leaf(self, name: str, value: Any) -> "Call":
        return self.mapped(lambda each, old: value if each == name else old)

    def copy(self) -> "Call":
        return self.mapped(lambda _, each: each.clone() if isinstance(each, Tensor) else each)

    def changed(self) -> list[str]:
        """A schema may not say so, as for the running statistics of a batch norm."""
        (after := self.copy()).run(in_place=True)
        return [name for name, each in after.tensors.items() if not each.allclose(self.tensors[name], 0, 0, True)]

    def run(self, in_place: bool = False) -> Any:
        given = dict((self if in_place else self.copy()).arguments)
        args = [given.pop(name) for name, each in self.schema.items() if not each.kwarg_only and name in given]
        return self.op(*args, **given)

    def is_valid(self) -> bool:
        with suppress(Exception):
            self.run()
            return True
        return False


def rebound(call: Call, op: Any) -> Call | None:
    """The like call of another overload, or of the in-place operator. It may not be valid."""
    arguments, theirs = dict[str, Any](), list(call.schema)
    wanted = [each for each in op._schema.arguments if not each.is_out]
    for place, each in enumerate(wanted):
        in_its_place = [name for name in theirs[place : place + 1] if name not in (other.name for other in wanted)]
        source = next((name for name in (each.name, *in_its_place) if name in call.arguments), None)
        if source is None:
            if not each.has_default_value():
                return None
            arguments |= {} if each.kwarg_only else {each.name: each.default_value}
            continue
        value, kind = call.arguments[source], str(each.type)
        if isinstance(value, Tensor) and "Tensor" not in kind:
            value = round(value.flatten()[0].item().real, 2) if value.numel() else 1
        elif isinstance(value, int | float) and "Tensor" in kind:
            value = torch.tensor(float(value)).to(call.dtype)
        arguments[each.name] = value
    return replace(call, op=op, arguments=arguments, outputs=call.outputs if len(op._schema.returns) > 1 else None)
