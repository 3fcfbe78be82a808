"""Keeps one worker group on each of a Ray cluster's cards or cores, as nodes join and die."""

import logging
import math
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from fuzzer.backends import registry, selection
from fuzzer.backends.interface import Settings
from fuzzer.engine.common.messages import Answer, Request
from fuzzer.engine.pool.group import Lost, WorkerGroup
from fuzzer.engine.pool.pools import Pool
from fuzzer.engine.pool.process import Died, Stopped
from fuzzer.engine.pool.ray_actor import Host
from fuzzer.errors import BackendUnavailable, NpufuzzError
from fuzzer.limits import Limits
from fuzzer.targets.locate import project_root
from fuzzer.targets.neighbours import Stamp, stamp, with_neighbours

_POLL_SECONDS = 0.1
_NEEDS: dict[str, dict[str, Any]] = {"CPU": {"num_cpus": 1}, "GPU": {"num_gpus": 1}, "NPU": {"resources": {"NPU": 1}}}
_CONNECT_SECONDS = 5


class Link:
    def __init__(self, actor: Any, place: str, stop: threading.Event) -> None:
        self.actor, self.place, self.stop = actor, place, stop
        self.is_dead = False
        self._sent: dict[Path, Stamp] = {}
        self._targets: set[Path] = set()

    def call(self, method: str, *arguments: object) -> Any:
        pending = getattr(self.actor, method).remote(*arguments)
        while not self.stop.is_set():
            try:
                with suppress(GetTimeoutError):
                    answer = ray.get(pending, timeout=_POLL_SECONDS)
                    if type(answer) is NpufuzzError:  # The node's own trouble, such as a full disk.
                        raise Lost(f"the worker on {self.place} is set aside: {answer}")
                    if isinstance(answer, Died | NpufuzzError):
                        raise answer
                    return answer
            except RayTaskError as error:
                raise Lost(f"the worker on {self.place} is set aside: {error.cause!r}") from None
            except RayError as error:
                self.is_dead = True
                raise Lost(f"the worker on {self.place} is lost ({type(error).__name__})") from None
        raise Stopped

    def send_files(self, file: Path, afresh: bool) -> None:
        """The file, those that it imports, and the Python files beside it. `afresh` looks for changes too."""
        if file in self._targets and not afresh:
            return
        stamps = {path: stamp(path) for path in {*with_neighbours(file), *file.parent.glob("*.py"), *self._sent}}
        changed = {
            path: path.read_bytes() if now else None for path, now in stamps.items() if now != self._sent.get(path)
        }
        if file not in self._targets and (root := project_root(file)):
            changed[root / ".git"] = b""  # So that the same folder is taken for the project's root.
        if changed:
            self.call("receive", changed)
        self._sent = stamps
        self._targets.add(file)


class RemoteWorker:
    def __init__(self, link: Link, settings: Settings, limits: Limits) -> None:
        self.link, self.settings, self.limits = link, settings, limits
        self._environment: dict[str, str] = {}
        self._loaded: set[Path] = set()

    def environment(self) -> dict[str, str]:
        self._environment = self._environment or self.link.call("environment", self.settings)
        return self._environment

    def ask(self, request: Request[Answer], timeout: float | None = None) -> Answer:
        if file := request.file:
            self.link.send_files(file, afresh=file not in self._loaded)
            self._loaded.add(file)
        answer: Answer = self.link.call("ask", self.settings, request, timeout)
        return answer

    def install(self, cann: str) -> str:
        return str(self.link.call("install", self.settings, cann))

    def retire(self) -> None:
        """An actor takes its calls in order, so there is no need to wait."""
        self._loaded.clear()
        self.link.actor.retire.remote(self.settings)

    def close(self) -> None:
        """The actor's worker notices by itself that a file has changed."""
        self.retire()


class _Actor(Host):
    def __init__(self, limits: Limits, spec: registry.BackendSpec) -> None:
        """Ray can be told not to hide the other cards, and vllm-ascend's manual tells its users to do that."""
        if cards := ray.get_runtime_context().get_accelerator_ids().get(spec.ray_resource):
            os.environ[spec.visible_cards] = ",".join(cards)  # Before the fork server takes its environment.
        super().__init__(limits)

    def place(self) -> str:
        context = ray.get_runtime_context()
        cards = [f"{kind} {card}" for kind, cards in context.get_accelerator_ids().items() for card in cards]
        return ", ".join([f"node {context.get_node_id()[:8]} ({ray.util.get_node_ip_address()})", *cards])


class RayPool(Pool):
    """An actor that is set aside stays alive and holds its card, so that no other is placed there."""

    can_grow = True

    def __init__(
        self,
        address: str,
        settings: Settings,
        limits: Limits,
        stop: threading.Event,
        note: Callable[[str], None],
        workers: int | None,
    ) -> None:
        registry.require_known(settings.name)
        _connect(address)
        if settings.name == registry.AUTO:
            has_cards = ray.cluster_resources().get(registry.NPU.ray_resource)
            settings = replace(settings, name=registry.NPU.name if has_cards else selection.without_a_card())
        super().__init__(settings, [])
        self._limits, self._stop, self._note, self._workers = limits, stop, note, workers or math.inf
        self._resource = settings.spec.ray_resource
        self._starting: dict[Any, tuple[Any, Any]] = {}  # By the result of `prepare`: the actor, and its place.
        self._links: list[Link] = []
        self._unfit: list[Any] = []
        if not self._capacity():
            self.close()
            raise BackendUnavailable(f"the Ray cluster at {address} has no {self._resource} for {settings.name}")
        note(f"The Ray cluster has {self._capacity()} {self._resource}: using the {settings.name} back end")
        if ray.available_resources().get(self._resource, 0) < 1:
            note(f"Waiting, since other jobs hold every {self._resource}")

    def grow(self) -> list[WorkerGroup]:
        self._links = [link for link in self._links if not link.is_dead]
        wanted = min(self._workers, self._capacity() - len(self._unfit))
        while len(self._starting) + len(self._links) < wanted:
            self._start_one()
        ready, _ = ray.wait(list(self._starting), num_returns=len(self._starting) or 1, timeout=0)
        groups = []
        for prepared in ready:
            with suppress(RayError):  # Its node died meanwhile.
                groups += self._admit(prepared, *self._starting.pop(prepared))
        self.groups += groups
        return groups

    def close(self) -> None:
        ray.shutdown()  # A job's actors end with it.

    def _capacity(self) -> int:
        return int(ray.cluster_resources().get(self._resource, 0))

    def _start_one(self) -> None:
        options: dict[str, Any] = {"num_cpus": 0, "scheduling_strategy": "SPREAD", **_NEEDS[self._resource]}
        actor: Any = ray.remote(**options)(_Actor).remote(self._limits, self.settings.spec)
        place = actor.place.remote()
        self._starting[actor.prepare.remote(self.settings, metadata.version("npufuzz"))] = (actor, place)

    def _admit(self, prepared: Any, actor: Any, place: Any) -> list[WorkerGroup]:
        try:
            place, problem = ray.get(place), ray.get(prepared)
        except RayError as error:
            if not (isinstance(error, RayTaskError) or getattr(error, "actor_init_failed", False)):
                raise
            place, problem = "a node", f"it cannot run npufuzz: {str(error).strip().splitlines()[-1]}"
        if problem:
            self._unfit.append(actor)
            if len(self._unfit) >= self._capacity():
                raise BackendUnavailable(f"{place} cannot be used: {problem}")
            self._note(f"warning: {place} is set aside: {problem}")
            return []
        link = Link(actor, place, self._stop)
        self._links.append(link)
        self._note(f"A worker joined on {place}")
        return [WorkerGroup(lambda settings: RemoteWorker(link, settings, self._limits), self.settings, place)]


def _connect(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":
            if not (host and port.isdigit()):
                raise ValueError("write HOST:PORT, or auto")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()  # Ray tries for minutes.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise BackendUnavailable(f"cannot reach a Ray cluster at '{address}': {error}") from None
