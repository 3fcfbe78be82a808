"""A sequence of calls: the names that its steps' inputs have in a case, and running them. Exports copy this."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

STEPS = "number of steps"  # Among a case's inputs.
MOST_STEPS = 8
RESULT = "result()"  # Among a reference's inputs: the launcher's result.


class StepError(Exception):
    """What a launcher or a reference returned cannot be called with the steps."""


def step_name(number: int, name: str) -> str:
    return f"step {number}'s {name}"


def split_step(name: str) -> tuple[int, str]:
    """The step's number, or 0 for an input of the whole sequence, and the name that the target gave it."""
    found = name.startswith("step ") and re.fullmatch(r"step (\d+)'s (.*)", name)
    return (int(found[1]), found[2]) if found else (0, name)


def without_steps(text: str) -> str:
    return re.sub(r"step \d+'s ", "", text)


def run_steps(side: str, step: Any, inputs: Mapping[str, Any], keep: Callable[[int, Any], Any]) -> list[Any]:
    """What `keep` makes of each step's number and result, before the next step can change that."""
    if not callable(step):
        raise StepError(f"with steps, {side} must return a function, and it returned a {type(step).__name__}")
    parameters = inspect.signature(getattr(step, "forward", step)).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    results = []
    for number in range(1, inputs[STEPS] + 1):
        arguments = {}
        for each in named:
            if step_name(number, each.name) in inputs:
                arguments[each.name] = inputs[step_name(number, each.name)]
            elif each.default is not each.empty:  # As from `functools.partial`, which may have bound another tensor.
                continue
            elif each.name in inputs:
                arguments[each.name] = inputs[each.name]
            elif each.name == "result" and side == "the reference":
                arguments[each.name] = inputs[RESULT][number - 1]
            else:
                raise StepError(f"the function that {side} returned takes '{each.name}', which is not in steps")
        results.append(keep(number, step(**arguments)))
    return results
