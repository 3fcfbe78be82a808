"""Whether a run that has not finished still goes on. One that is killed cannot record its end."""

import os
from datetime import datetime, timezone
from pathlib import Path

from fuzzer.corpus.records import RunState

# A run takes no sample while it reloads its files, or waits for its last compile checks.
_QUIET_SECONDS = 300
_QUIET_SHARE = 1 / 32  # Of its time so far: four times the gap between its samples.


def this_process() -> str:
    """A name that no other process has had, on any machine. Empty without Linux's /proc."""
    try:
        return f"{_place()} {os.getpid()} {_start_of(os.getpid())}"
    except OSError:
        return ""


def state(process: str, started: str, sampled_seconds: float) -> RunState:
    """By its process if that can be seen from here, and else by the time since its last sample."""
    is_going = _is_alive(process)
    if is_going is None:
        is_going = _age(started) - sampled_seconds < max(_QUIET_SECONDS, sampled_seconds * _QUIET_SHARE)
    return RunState.RUNNING if is_going else RunState.STOPPED


def _is_alive(process: str) -> bool | None:
    try:
        place, number, start = process.split()
        if place != _place():
            return None
        os.getpgid(int(number))  # It tells a process that has gone from another user's, which /proc may hide.
        return _start_of(int(number)) == start
    except ProcessLookupError:
        return False
    except (OSError, ValueError, OverflowError):
        return None


def _place() -> str:
    """A process's number means the same only within one boot and one container."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"


def _start_of(number: int) -> str:
    """In clock ticks, since numbers are used again. Empty if it has ended, and its parent has yet to collect it."""
    status, *fields = Path(f"/proc/{number}/stat").read_text(errors="replace").rpartition(")")[2].split()
    return "" if status in "ZX" else fields[18]


def _age(moment: str) -> float:
    try:
        return (datetime.now(timezone.utc) - datetime.fromisoformat(moment)).total_seconds()
    except (ValueError, TypeError):
        return float("inf")
