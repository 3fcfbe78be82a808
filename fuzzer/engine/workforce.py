"""Where a run's workers come from. This machine's are here, and a cluster's in `fuzzer.engine.cluster`."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Protocol

import psutil

from fuzzer.backends import selection
from fuzzer.backends.device import presence
from fuzzer.backends.seam import CARD_BACKENDS, Settings
from fuzzer.engine.lab import Crew, local_crew
from fuzzer.engine.nursery import Nursery
from fuzzer.errors import BackendUnavailable
from fuzzer.limits import MIB, Limits

_CREW_BYTES = 1536 * MIB  # A worker, the one that gives it second opinions, and a compiler.


class Workforce(Protocol):
    settings: Settings
    can_grow: bool  # Whether a run that has lost all its crews should wait for more.

    def recruits(self) -> list[Crew]:
        """The crews that have become available since it was last asked."""

    def close(self) -> None: ...


def hire(
    settings: Settings,
    limits: Limits,
    stop: threading.Event,
    note: Callable[[str], None],
    jobs: int | None = None,
    devices: Sequence[int] = (),
    ray: str | None = None,
) -> Workforce:
    """`settings` may name the back end "auto"."""
    if ray is None:
        return LocalWorkforce(
            replace(settings, name=selection.choose(settings.name, note)), limits, stop, jobs, devices
        )
    if devices:
        raise BackendUnavailable("--devices chooses among this machine's cards, and with --ray the cluster chooses")
    if not find_spec("ray"):
        raise BackendUnavailable("--ray needs Ray: install npufuzz with its extra, as in `pip install '.[ray]'`")
    from fuzzer.engine.cluster.workforce import ClusterWorkforce

    return ClusterWorkforce(ray, settings, limits, stop, note, jobs)


class LocalWorkforce:
    """Without `jobs`, one worker for each card, or else for each core that the memory allows."""

    can_grow = False

    def __init__(
        self, settings: Settings, limits: Limits, stop: threading.Event, jobs: int | None, devices: Sequence[int] = ()
    ) -> None:
        self.settings = settings
        cards = _cards(settings.name, devices)
        self._nursery = Nursery()
        self._crews = []
        for index in range(jobs or len(cards) or _cores()):
            card = cards[index % len(cards)] if cards else 0
            place = f"{settings.name}:{card}" if cards else ""
            self._crews.append(local_crew(self._nursery, replace(settings, device=card), limits, stop, place))
        self._waiting = self._crews

    def recruits(self) -> list[Crew]:
        crews, self._waiting = self._waiting, []
        return crews

    def close(self) -> None:
        for crew in self._crews:
            crew.retire()
        self._nursery.close()


def _cards(backend: str, chosen: Sequence[int]) -> list[int]:
    if backend not in CARD_BACKENDS:
        if chosen:
            raise BackendUnavailable(f"--devices chooses cards, and the {backend} back end uses none: see --jobs")
        return []
    count = len(presence.cards(backend).names)
    if missing := [index for index in chosen if index >= count]:
        raise BackendUnavailable(f"there is no {backend} device {missing[0]}: {count} are visible, counted from 0")
    return list(chosen or range(count))


def _cores() -> int:
    return max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _CREW_BYTES))
