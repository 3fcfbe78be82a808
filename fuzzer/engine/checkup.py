"""Asks whether a card is sound, before any failure on it is believed."""

import math
from collections import Counter
from pathlib import Path

from fuzzer.backends.seam import CARD_BACKENDS
from fuzzer.engine.lab import Crew, Lost, Runner
from fuzzer.engine.messages import Address, Knowledge, Tally, Turn
from fuzzer.engine.supervisor import Died
from fuzzer.errors import BackendUnavailable, TargetError

# Its folder is no package, so that it is imported as a user's file is.
_CANARY = Address(Path(__file__).with_name("canary") / "kernel.py", "canary")
_CASES = 16


class SetAside(Lost):
    """The card failed the canary."""


def examine(crew: Crew) -> None:
    """Twice, since a kernel's fault can spoil a process and leave the card whole."""
    if crew.main.settings.name in CARD_BACKENDS and _ailment(crew.main) and (ailment := _ailment(crew.main)):
        raise SetAside(f"{crew.place or 'The card'} is set aside, since a known-good kernel fails on it: {ailment}")


def _ailment(worker: Runner) -> str:
    try:
        report = worker.ask(Turn(_CANARY, 0, _CASES, math.inf, Tally(), Knowledge(), Counter(), [], frozenset()))
    except Died as death:
        return death.cause
    except (BackendUnavailable, TargetError) as error:
        return str(error)
    said = [*(sighting.fault.summary for sighting in report.sightings), *report.tally.skipped]
    if said or report.fatal:
        worker.retire()
    return said[0] if said else ""
