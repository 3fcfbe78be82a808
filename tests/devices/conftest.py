import contextlib
import functools

import pytest
from device_harness import Worker


@pytest.fixture(scope="package")
def worker():
    """One worker for each back end that is asked for. Tests that fault a card start their own."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(Worker(name)))
