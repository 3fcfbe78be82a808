import hypothesis
import pytest

from fuzzer.backends import toolchain

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def toolchain_installed():
    toolchain.ensure(print)
