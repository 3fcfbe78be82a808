"""Back ends take over a process, so the scenarios run in workers that last for all of these tests."""

import contextlib
import os
import sys

import interpreter_worker
import pytest
from forking import fresh_process


@contextlib.contextmanager
def _worker(name, path=None):
    with fresh_process() as pool:
        pool.submit(interpreter_worker.start, name, path).result()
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
    folder = os.environ.get("NPUFUZZ_TEST_UPSTREAM")
    if not folder:
        pytest.skip(f"set NPUFUZZ_TEST_UPSTREAM to the folder of `{sys.executable} -m pip install --target ... triton`")
    with _worker("interpreter", folder) as run:
        yield run
