"""Back ends take over a process, so the scenarios run in workers that last for all of these tests."""

import contextlib
import sys
from pathlib import Path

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
    folder = Path(sys.prefix, "upstream")
    if not folder.is_dir():
        pytest.skip("`make test` installs upstream Triton for these")
    with _worker("interpreter", str(folder)) as run:
        yield run
