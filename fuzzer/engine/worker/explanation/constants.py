"""Solves for the value of a float constant that would put the wrong element right."""

import math
from collections.abc import Iterator

from fuzzer.dtypes import is_float
from fuzzer.engine.worker.explanation.failure import Failure
from fuzzer.localisation import changes
from fuzzer.localisation.record import Change, Event

_MOST_STEPS = 6
_DIGITS = (1, 3, 5, 8)  # The shortest that works is the one to show.


def fitted(failure: Failure) -> Iterator[Change]:
    """The other failing cases then tell whether that value is more than chance."""
    element, used = failure.trial.element, failure.whole.lanes if failure.whole else {}
    if not element or element.expected is None:
        return
    for event in {each.key: each for each in used if each.name == "constant" and not each.key.within}.values():
        old = event.results[0]
        is_number = is_float(old.dtype) and not old.ndim and math.isfinite(old)
        if is_number and (value := _solved(failure, event, element.expected)) is not None:
            for short in dict.fromkeys(float(f"{value:.{digits}g}") for digits in _DIGITS):
                yield changes.other_constant(event, short, changes.OTHER_VALUE - 1)


def _solved(failure: Failure, event: Event, expected: float) -> float | None:
    """By the secant method."""
    last, last_error = float(event.results[0]), float(failure.trial.got) - expected
    value = last * 0.9 or 0.1
    for _ in range(_MOST_STEPS):
        got = failure.trial.value_with(changes.other_constant(event, value, 0))
        if got is None or not math.isfinite(error := float(got) - expected):
            return None
        if abs(error) <= 1e-7 * abs(expected) or error == last_error:
            return value if abs(error) < abs(float(failure.trial.got) - expected) else None
        last, last_error, value = value, error, value - error * (value - last) / (error - last_error)
    return value
