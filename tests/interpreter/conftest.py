"""Back ends take over a process, so the scenarios run in workers that last for all of these tests."""

import contextlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import interpreter_worker
import pytest


@contextlib.contextmanager
def _worker(name, path=None):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, interpreter_worker.start, (name, path)) as pool:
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
