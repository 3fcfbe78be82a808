"""Where a run's worker groups come from. This machine's are here, and a cluster's are in `ray_pool`."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Protocol

import psutil

from fuzzer.backends import selection
from fuzzer.backends.device import presence
from fuzzer.backends.interface import CARD_BACKENDS, Settings
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import Lost, WorkerGroup, local_group
from fuzzer.engine.pool.process import Stopped
from fuzzer.errors import BackendUnavailable
from fuzzer.limits import MIB, Limits

_GROUP_BYTES = 1536 * MIB  # A worker, the one that gives it cross-checks, and a compiler.


class Pool(Protocol):
    settings: Settings
    can_grow: bool  # Whether a run that has lost all its worker groups should wait for more.

    def new_groups(self) -> list[WorkerGroup]:
        """The worker groups that have become available since it was last asked."""

    def close(self) -> None: ...


def open_pool(
    settings: Settings,
    limits: Limits,
    stop: threading.Event,
    note: Callable[[str], None],
    jobs: int | None = None,
    devices: Sequence[int] = (),
    ray: str | None = None,
) -> Pool:
    """`settings` may name the back end "auto"."""
    if ray is None:
        return LocalPool(replace(settings, name=selection.choose(settings.name, note)), limits, stop, jobs, devices)
    if devices:
        raise BackendUnavailable("--devices chooses among this machine's cards, and with --ray the cluster chooses")
    if not find_spec("ray"):
        raise BackendUnavailable("--ray needs Ray: install npufuzz with its extra, as in `pip install '.[ray]'`")
    from fuzzer.engine.pool.ray_pool import RayPool

    return RayPool(ray, settings, limits, stop, note, jobs)


class LocalPool:
    """Without `jobs`, one worker for each card, or else for each core that the memory allows."""

    can_grow = False

    def __init__(
        self, settings: Settings, limits: Limits, stop: threading.Event, jobs: int | None, devices: Sequence[int] = ()
    ) -> None:
        self.settings = settings
        cards = _cards(settings.name, devices)
        self._fork_server = ForkServer()
        self._groups = []
        for index in range(jobs or len(cards) or _cores()):
            card = cards[index % len(cards)] if cards else 0
            place = f"{settings.name}:{card}" if cards else ""
            self._groups.append(local_group(self._fork_server, replace(settings, device=card), limits, stop, place))
        self._waiting = self._groups

    def new_groups(self) -> list[WorkerGroup]:
        groups, self._waiting = self._waiting, []
        return groups

    def close(self) -> None:
        for group in self._groups:
            group.retire()
        self._fork_server.close()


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
    return max(1, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _GROUP_BYTES))


class Staff:
    def __init__(self, pool: Pool, stop: threading.Event, note: Callable[[str], None]) -> None:
        self._pool, self._stop, self._note = pool, stop, note
        self.groups: list[WorkerGroup] = []
        self.last_loss = ""

    def recruit(self) -> list[WorkerGroup]:
        """Returns those that are new."""
        new_groups = self._pool.new_groups()
        self.groups += new_groups
        return new_groups

    @contextmanager
    def at_work(self, group: WorkerGroup) -> Iterator[None]:
        """Around all that a worker group's thread does. An interrupt or the worker group's loss ends it quietly."""
        try:
            yield
        except Stopped:
            pass
        except (Lost, BackendUnavailable) as loss:
            self.lose(group, loss)
        except BaseException:
            self._stop.set()  # Or the other threads would hold the error back until the budget is spent.
            raise

    def lose(self, group: WorkerGroup, loss: Exception) -> None:
        self.last_loss = str(loss) if isinstance(loss, Lost) else f"{group.place or 'A worker'} is set aside: {loss}"
        self._note(f"warning: {self.last_loss}")
        self.groups.remove(group)
        group.retire()

    def none_left(self) -> BackendUnavailable:
        return BackendUnavailable(f"no worker is left: {self.last_loss}")
