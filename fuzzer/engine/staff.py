"""The crews at work in a run, and what becomes of one that is lost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fuzzer.engine.lab import Crew, Lost
from fuzzer.engine.supervisor import Stopped
from fuzzer.engine.workforce import Workforce
from fuzzer.errors import BackendUnavailable


class Staff:
    def __init__(self, workforce: Workforce, stop: threading.Event, note: Callable[[str], None]) -> None:
        self._workforce, self._stop, self._note = workforce, stop, note
        self.crews: list[Crew] = []
        self.last_loss = ""

    def recruit(self) -> list[Crew]:
        """Returns those that are new."""
        recruits = self._workforce.recruits()
        self.crews += recruits
        return recruits

    @contextmanager
    def at_work(self, crew: Crew) -> Iterator[None]:
        """Around all that a crew's thread does. An interrupt or the crew's loss ends it quietly."""
        try:
            yield
        except Stopped:
            pass
        except (Lost, BackendUnavailable) as loss:
            self.lose(crew, loss)
        except BaseException:
            self._stop.set()  # Or the other threads would hold the error back until the budget is spent.
            raise

    def lose(self, crew: Crew, loss: Exception) -> None:
        self.last_loss = str(loss) if isinstance(loss, Lost) else f"{crew.place or 'A worker'} is set aside: {loss}"
        self._note(f"warning: {self.last_loss}")
        self.crews.remove(crew)
        crew.retire()

    def none_left(self) -> BackendUnavailable:
        return BackendUnavailable(f"no worker is left: {self.last_loss}")
