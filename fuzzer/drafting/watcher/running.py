"""Runs a script as `python FILE` does, or tests as `python -m pytest` does. Each returns what went wrong."""

import sys
import tempfile
import traceback
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from fuzzer.drafting.records import Job
from fuzzer.errors import Unsupported
from fuzzer.targets.loading import describe_error
from fuzzer.targets.locate import package_parent
from fuzzer.wording import counted

# What `addopts` may ask for, and would take the tests out of this process, end them early, or displace the tracer.
_OVERRIDDEN = {
    "npu_emulator": False,
    "npu_fuzz": False,
    "numprocesses": 0,
    "dist": "no",
    "forked": False,
    "no_cov": True,
    "maxfail": 0,
    "usepdb": False,
}


def run_script(job: Job, namespaces: list[dict[str, Any]]) -> str:
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(job.path)
    root = package_parent(job.path.parent)
    module.__package__ = ".".join(job.path.parent.relative_to(root).parts)  # As `python -m` would have it.
    sys.argv[:] = [str(job.path), *job.arguments]
    sys.path.insert(0, str(job.path.parent))
    sys.path += [str(root), str(Path.cwd())]
    namespaces.append(vars(module))
    try:
        exec(compile(job.path.read_bytes(), job.path, "exec", dont_inherit=True), vars(module))
    except SystemExit as error:
        return f"the script exited with {error.code!r}" if error.code else ""
    except (Exception, Unsupported) as error:
        traceback.print_exc()
        return f"the script stopped with {describe_error(error)}"
    return ""


def run_tests(job: Job, namespaces: list[dict[str, Any]]) -> str:
    if not find_spec("pytest"):
        return "pytest is not installed"
    import pytest

    outcomes: Counter[str] = Counter()

    class Plugin:
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Any:
            vars(early_config.known_args_namespace).update(_OVERRIDDEN)
            return (yield)

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> Any:
            vars(config.option).update(_OVERRIDDEN)
            return (yield)

        def pytest_collection_finish(self, session: pytest.Session) -> None:
            modules = {item.module for item in session.items if isinstance(item, pytest.Function)}
            namespaces.extend(map(vars, modules))

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            outcomes[report.outcome] += report.when == "call" or not report.passed

    sys.path.insert(0, str(Path.cwd()))
    with tempfile.TemporaryDirectory() as cache:  # The user's own keeps its list of the tests that last failed.
        options = ["-q", "--tb=short", "-rfEs", "-o", f"cache_dir={cache}", *job.arguments]
        code = pytest.main([f"{job.path}{job.node}", *options], plugins=[Plugin()])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return (
            "pytest found no test" if code == pytest.ExitCode.NO_TESTS_COLLECTED else "pytest could not run the tests"
        )
    said = " and ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("failed", "skipped") if outcomes[outcome])
    return said and f"of {counted(outcomes.total(), 'test')}, {said}"
