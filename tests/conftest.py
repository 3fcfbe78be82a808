import hypothesis
import pytest
import warm

from fuzzer.backends import releases, toolchain

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
hypothesis.settings.load_profile("seeded")
warm.serve_fork_servers()


@pytest.fixture(scope="session", autouse=True)
def toolchain_installed():
    """Where it cannot be, as on a GPU host's newer Python, the tests for `cuda` still run."""
    if not toolchain.platform_problem():
        toolchain.ensure(print)
        for release in releases.RELEASES:
            toolchain.ensure_later_passes(release, print)
