"""Calls a target's launcher or its reference: once, or for a sequence once for each step."""

from collections.abc import Mapping
from typing import Any

from fuzzer.cases.sequences import launchers_steps, references_steps
from fuzzer.errors import NpufuzzError, TargetError
from fuzzer.steps import RESULT, StepError
from fuzzer.targets.model import Function, Target


class NoResult(NpufuzzError):
    """The reference takes the launcher's result, and there is none."""


def call_launcher(target: Target, inputs: Mapping[str, Any]) -> Any:
    result = target.launcher(inputs)
    return launchers_steps(result, inputs) if target.with_steps else result


def call_reference(target: Target, inputs: Mapping[str, Any]) -> Any:
    assert target.reference
    try:
        result = target.reference(inputs)
        # The stand-in device knows a reference's code by the `Function` around it.
        return (
            Function(lambda: references_steps(result, inputs, target.writes), ())({}) if target.with_steps else result
        )
    except StepError as error:
        raise TargetError(str(error)) from None
    except KeyError as error:
        if error.args == (RESULT,):
            raise NoResult from None
        raise
