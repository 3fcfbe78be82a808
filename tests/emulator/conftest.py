"""Runs each test here in one worker process, since a process can hold only one Triton and other tests need theirs."""

import inspect
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import emulation
import pytest


@pytest.fixture(scope="session", autouse=True)
def emulator_worker(tmp_path_factory):
    cache = os.fspath(tmp_path_factory.mktemp("emulator"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), emulation.start, (cache,)) as worker:
        yield worker


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    pyfuncitem.funcargs["emulator_worker"].submit(pyfuncitem.obj, **arguments).result()
    return True
