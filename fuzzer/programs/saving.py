"""A specimen as JSON, so that a later run can go on reducing it."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fuzzer.programs.checking import checked
from fuzzer.programs.memory import MOST_ELEMENTS
from fuzzer.programs.specimen import Specimen
from fuzzer.programs.tree import Assign, Branch, Effect, Expr, Invalid, Loop, Program, Return, Type

_CLASSES = {each.__name__: each for each in (Program, Assign, Effect, Branch, Loop, Return, Expr, Type)}
_MOST_PROGRAMS = 64


def saved(specimen: Specimen) -> str:
    inputs = {name: np.asarray(values).tolist() for name, values in specimen.inputs.items()}
    return json.dumps({"program": _plain(specimen.program), "inputs": inputs}, separators=(",", ":"))


def restored(text: str) -> Specimen:
    """Raises Invalid, as for one that another release saved. Its names may be anything: vet its source."""
    try:
        document = json.loads(text)
        program = checked(_built(document["program"]))
        if math.prod(program.grid) > _MOST_PROGRAMS or any(node.type.lanes > MOST_ELEMENTS for node in program.nodes()):
            raise Invalid("it is larger than any that is generated")
        given = {each.name: document["inputs"][each.name] for each in program.parameters()}
        return Specimen(
            program, {name: np.array(each) if isinstance(each, list) else each for name, each in given.items()}
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Invalid(f"it is damaged: {error!r}") from None


def _plain(part: Any) -> Any:
    if not (is_dataclass(part) or isinstance(part, tuple)):
        return part
    members = [getattr(part, each.name) for each in fields(part)] if is_dataclass(part) else part
    return [type(part).__name__, *map(_plain, members)]


def _built(part: Any) -> Any:
    if not isinstance(part, list):
        return part
    name, *members = map(_built, part)
    return tuple(members) if name == "tuple" else _CLASSES[name](*members)
