from pathlib import Path

import hypothesis
import pytest
import warm

from fuzzer.backends import releases, toolchain

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
hypothesis.settings.load_profile("seeded")
warm.serve_fork_servers()

# These folders need no Ascend compiler. The others do, and it cannot be installed for every Python.
_PORTABLE = ("cases", "corpus", "drafting", "interpreter", "oracle", "site", "targets")
# These run many whole commands, to test what lies around the search.
_LONG = {
    *("test_cluster", "test_device_loop", "test_export_runs", "test_getting_started", "test_installing"),
    *(
        "test_aten",
        "test_decisions",
        "test_known_bugs",
        "test_libraries",
        "test_library_search",
        "test_long_runs",
        "test_reach_kinds",
        "test_reach_known_bugs",
        "test_released_formats",
        "test_run_output",
        "test_supervision",
    ),
}


def pytest_itemcollected(item):
    if item.path.stem in _LONG:
        item.add_marker(pytest.mark.long)


def pytest_ignore_collect(collection_path):
    if collection_path.parent == Path(__file__).parent and collection_path.is_dir() and toolchain.front_end_problem():
        return collection_path.name not in (*_PORTABLE, "devices") or None
    return None


def pytest_report_header():
    return f"only {', '.join(_PORTABLE)} and devices are tested" if toolchain.front_end_problem() else None


@pytest.fixture(scope="session", autouse=True)
def toolchain_installed():
    """Where it cannot be, as on a GPU host's newer Python, the tests for `cuda` still run."""
    if not toolchain.platform_problem():
        toolchain.ensure_upstream(print)
    if not toolchain.front_end_problem():
        toolchain.ensure(print)
        for release in releases.RELEASES:
            toolchain.ensure_later_passes(release, print)
