"""Back ends take over a process, so the scenarios run in workers that last for all of these tests."""

import contextlib

import interpreter_worker
import pytest
from forking import fresh_process

from fuzzer.backends import toolchain


@contextlib.contextmanager
def _worker(name, upstream=False):
    if not upstream and (problem := toolchain.front_end_problem()):
        pytest.skip(problem)
    with fresh_process() as pool:
        pool.submit(interpreter_worker.start, name, upstream).result()
        yield lambda module, function, *args: pool.submit(interpreter_worker.run, module, function, *args).result()


@pytest.fixture(scope="module")
def interpreter():
    with _worker("interpreter") as run:
        yield run


@pytest.fixture(scope="module")
def emulator():
    with _worker("emulator") as run:
        yield run


@pytest.fixture(scope="module")
def upstream():
    with _worker("interpreter", upstream=True) as run:
        yield run
