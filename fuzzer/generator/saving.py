"""A kernel and its inputs as JSON, so that a later run can go on reducing it."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fuzzer.generator.case import KernelCase
from fuzzer.generator.checking import checked
from fuzzer.generator.memory import MOST_ELEMENTS
from fuzzer.generator.tree import Assign, Branch, Effect, Expr, Invalid, Kernel, Loop, Return, Type

# Corpora hold these tags, so none may change.
_CLASSES: dict[str, Any] = dict(
    Program=Kernel, Assign=Assign, Effect=Effect, Branch=Branch, Loop=Loop, Return=Return, tuple=tuple
)
_CLASSES |= dict(Expr=Expr, Type=Type)
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}
_MOST_PROGRAMS = 64


def saved(case: KernelCase) -> str:
    inputs = {name: np.asarray(values).tolist() for name, values in case.inputs.items()}
    return json.dumps({"program": _plain(case.kernel), "inputs": inputs}, separators=(",", ":"))


def restored(text: str) -> KernelCase:
    """Raises Invalid, as for one that another release saved. Its names may be anything: vet its source."""
    try:
        document = json.loads(text)
        kernel = checked(_built(document["program"]))
        if math.prod(kernel.grid) > _MOST_PROGRAMS or any(node.type.lanes > MOST_ELEMENTS for node in kernel.nodes()):
            raise Invalid("it is larger than any that is generated")
        given = {each.name: document["inputs"][each.name] for each in kernel.parameters()}
        inputs = {name: np.array(each) if isinstance(each, list) else each for name, each in given.items()}
        return KernelCase(kernel, inputs)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Invalid(f"it is damaged: {error!r}") from None


def _plain(part: Any) -> Any:
    if not (is_dataclass(part) or isinstance(part, tuple)):
        return part
    members = [getattr(part, each.name) for each in fields(part)] if is_dataclass(part) else part
    return [_TAGS[type(part)], *map(_plain, members)]


def _built(part: Any) -> Any:
    if not isinstance(part, list):
        return part
    name, *members = map(_built, part)
    return tuple(members) if name == "tuple" else _CLASSES[name](*members)
