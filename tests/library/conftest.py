import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from library_worker import call, pack, unpack

from fuzzer.bundled import KERNELS


@pytest.fixture(scope="session")
def launch():
    """Calls a function of a bundled file, or of a file given by its whole path. Any fault fails the test."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        yield lambda file, name, **inputs: unpack(worker.submit(call, KERNELS / file, name, pack(inputs)).result())
