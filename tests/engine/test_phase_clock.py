"""What counts toward a time limit. The processes are real, and the test moves the time."""

import itertools
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from commands import wait_for

from fuzzer.engine.pool import clock


@contextmanager
def process(*command, status):
    with subprocess.Popen(command) as child:
        try:
            wait_for(lambda: psutil.Process(child.pid).status() == status)
            yield child
        finally:
            child.kill()


@pytest.fixture
def charged(monkeypatch):
    def over(gaps, pid):
        times = itertools.accumulate([0, *gaps])
        monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(times)))
        watch = clock.PhaseClock()
        return [watch.seconds(pid, 1.0) for _ in range(len(gaps) + 2)][-1]

    return over


def test_sleep_counts_but_not_while_either_side_is_paused(charged):
    with process("sleep", "600", status=psutil.STATUS_SLEEPING) as child:
        assert charged([0.1] * 20, child.pid) == pytest.approx(2)
        assert charged([0.1, 3600, 0.1], child.pid) < 0.5
        child.send_signal(signal.SIGSTOP)
        wait_for(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
        assert charged([0.1] * 20, child.pid) == 0


def test_a_worker_that_wants_a_core_is_charged_what_it_gets(charged):
    with process("sh", "-c", "while :; do :; done", status=psutil.STATUS_RUNNING) as child:
        assert charged([0.2] * 100, child.pid) <= sum(psutil.Process(child.pid).cpu_times()[:2]) + 0.25


@pytest.mark.parametrize(
    ("membership", "file", "thawed", "frozen"),
    [
        ("0::/job", "job/cgroup.events", "populated 1\nfrozen 0\n", "populated 1\nfrozen 1\n"),
        ("6:freezer:/job\n0::/", "freezer/job/freezer.state", "THAWED\n", "FROZEN\n"),
    ],
)
def test_a_frozen_cgroup_is_told_from_sleep(tmp_path, membership, file, thawed, frozen):
    (tmp_path / file).parent.mkdir(parents=True)
    for text in (thawed, frozen):
        (tmp_path / file).write_text(text)
        assert clock.is_frozen(membership, tmp_path) == (text == frozen)
