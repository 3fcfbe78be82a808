"""The driver's end of a `Host`: sends it the files that it needs, and stands in for its workers."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from fuzzer.backends.seam import Settings
from fuzzer.engine.lab import Lost
from fuzzer.engine.messages import Answer, Load, Request
from fuzzer.engine.supervisor import Died, Stopped
from fuzzer.errors import NpufuzzError
from fuzzer.limits import Limits
from fuzzer.targets.locate import project_root
from fuzzer.targets.neighbours import Stamp, stamp, with_neighbours

_POLL_SECONDS = 0.1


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

    def ship(self, file: Path, afresh: bool) -> None:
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

    def ask(self, request: Request[Answer], patience: float | None = None) -> Answer:
        file = request.path if isinstance(request, Load) else vars(request)["target"].path
        self.link.ship(file, afresh=file not in self._loaded)
        self._loaded.add(file)
        answer: Answer = self.link.call("ask", self.settings, request, patience)
        return answer

    def retire(self) -> None:
        """An actor takes its calls in order, so there is no need to wait."""
        self._loaded.clear()
        self.link.actor.retire.remote(self.settings)
