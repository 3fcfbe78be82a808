"""Times a worker's phase, leaving out the time for which it was kept from running, which would pass for a hang."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# With a longer gap between two looks, we were paused ourselves, and know nothing of that time.
_LONGEST_GAP_SECONDS = 0.25
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_RUNNABLE, _STOPPED = "R", "Tt"


class _Thread(NamedTuple):
    state: str
    cpu_seconds: float


class PhaseClock:
    def __init__(self) -> None:
        self._phase_start = self._seconds = self._looked = 0.0
        self._threads: dict[int, _Thread] = {}

    def seconds(self, pid: int, phase_start: float) -> float:
        """Call it many times a second. A worker that wants a core is charged its CPU time, and one asleep all time."""
        if phase_start != self._phase_start:  # Most phases are over by the next look.
            self._phase_start, self._seconds, self._threads = phase_start, 0, {}
            return 0
        now, before, threads = time.monotonic(), self._threads, _threads(pid)
        gap, self._looked, self._threads = min(now - self._looked, _LONGEST_GAP_SECONDS), now, threads
        if not before or pid not in threads or threads[pid].state in _STOPPED:
            return self._seconds
        used = {number: each.cpu_seconds - before.get(number, each).cpu_seconds for number, each in threads.items()}
        if threads[pid].state == _RUNNABLE:
            self._seconds += min(gap, used[pid])
        elif any(each.state == _RUNNABLE for each in threads.values()):  # It may be waiting for their work.
            self._seconds += min(gap, sum(used.values()))
        elif not is_frozen(_read(Path(f"/proc/{pid}/cgroup")), Path("/sys/fs/cgroup")):
            self._seconds += gap
        return self._seconds


def _threads(pid: int) -> dict[int, _Thread]:
    """Of the process and its descendants, such as compilers, by ID. Any of them may end meanwhile."""
    threads = {}
    with suppress(OSError):
        for folder in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                state, *fields = (folder / "stat").read_bytes().rpartition(b")")[2].decode().split()
                threads[int(folder.name)] = _Thread(state, (int(fields[10]) + int(fields[11])) / _TICKS_PER_SECOND)
                for child in (folder / "children").read_text().split():
                    threads |= _threads(int(child))
    return threads


def is_frozen(membership: str, root: Path) -> bool:
    """A process in a frozen cgroup looks asleep. Each version of cgroups says so in a file of its own."""
    files = []
    for _, controllers, group in (line.split(":", 2) for line in membership.splitlines()):
        if "freezer" in controllers:
            files += [f"{controllers}{group}/freezer.state"]
        elif not controllers:
            files += [f".{group}/cgroup.events", f"unified{group}/cgroup.events"]
    return any(line in ("FROZEN", "frozen 1") for file in files for line in _read(root / file).splitlines())


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
