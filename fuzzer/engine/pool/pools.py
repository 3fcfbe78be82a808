"""Where a run's worker groups come from. This machine's are here, and a cluster's are in `ray_pool`."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace

import psutil

from fuzzer.backends import registry
from fuzzer.backends.device import presence
from fuzzer.backends.interface import Settings
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import Lost, WorkerGroup, local_group
from fuzzer.errors import BackendUnavailable
from fuzzer.limits import MIB, Limits

_GROUP_BYTES = 1536 * MIB  # A worker, another for cross-checks, and a compiler.


class Pool:
    can_grow = False  # Whether a run that has lost all its groups should wait for more.

    def __init__(self, settings: Settings, groups: list[WorkerGroup]) -> None:
        self.settings, self.groups, self.last_loss = settings, groups, ""

    def grow(self) -> list[WorkerGroup]:
        """Adds the groups that have become available since it was last asked, and returns them."""
        return []

    def lose(self, group: WorkerGroup, loss: Exception) -> str:
        """Returns the reason, for a message."""
        self.last_loss = str(loss) if isinstance(loss, Lost) else f"{group.place or 'A worker'} is set aside: {loss}"
        self.groups.remove(group)
        group.retire()
        return self.last_loss

    def close(self) -> None:
        for group in self.groups:
            group.retire()


class LocalPool(Pool):
    """Without `workers`, one group for each card, or else for each core that the memory allows."""

    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        stop: threading.Event,
        workers: int | None,
        devices: Sequence[int] = (),
        fork_server: ForkServer | None = None,
    ) -> None:
        super().__init__(settings, [])
        cards, self._fork_server = chosen_cards(settings.name, devices), fork_server or ForkServer()
        for index in range(workers or len(cards) or _cores()):
            card = cards[index % len(cards)] if cards else 0
            place = f"{settings.name}:{card}" if cards else ""
            self.groups.append(local_group(self._fork_server, replace(settings, device=card), limits, stop, place))

    def close(self) -> None:
        super().close()
        self._fork_server.close()


def chosen_cards(backend: str, chosen: Sequence[int]) -> list[int]:
    if not registry.find(backend).card:
        if chosen:
            raise BackendUnavailable(f"--devices chooses cards, and the {backend} back end uses none: leave it out")
        return []
    presence.require(backend)
    count = len(presence.cards(backend).names)
    if missing := [index for index in chosen if index >= count]:
        raise BackendUnavailable(f"there is no {backend} device {missing[0]}: {count} are visible, counted from 0")
    return list(chosen or range(count))


def _cores() -> int:
    return max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _GROUP_BYTES))
