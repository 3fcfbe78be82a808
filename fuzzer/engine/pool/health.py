"""Checks that a card is sound, before any failure on it is believed."""

import math
from pathlib import Path

from fuzzer.engine.common.messages import Address, Batch
from fuzzer.engine.pool.group import Lost, Worker, WorkerGroup
from fuzzer.engine.pool.process import Died
from fuzzer.errors import BackendUnavailable, TargetError

# Its folder is no package, so that it is imported as a user's file is.
_CANARY = Address(Path(__file__).with_name("canary") / "kernel.py", "canary")
_CANARY_CASES = 16


class Unhealthy(Lost):
    """The card failed the canary."""


def check_health(group: WorkerGroup) -> None:
    """Twice, since a kernel's fault can spoil a process and leave the card whole."""
    if group.main.settings.spec.card and _canary_failure(group.main) and (failure := _canary_failure(group.main)):
        raise Unhealthy(f"{group.place or 'The card'} is set aside, since a known-good kernel fails on it: {failure}")


def _canary_failure(worker: Worker) -> str:
    try:
        report = worker.ask(Batch(_CANARY, 0, _CANARY_CASES, math.inf))
    except Died as death:
        return death.cause
    except (BackendUnavailable, TargetError) as error:
        return str(error)
    said = [*(failure.fault.summary for failure in report.failures), *report.tally.skipped]
    if said or report.fatal:
        worker.retire()
    return said[0] if said else ""
