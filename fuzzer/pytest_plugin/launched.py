"""Lists the kernels that a session ran on the emulator, and does not let one pass that ran none."""

import os
import tempfile
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from fuzzer.backends.interface import LAUNCH_LOG_VARIABLE

_NOTHING_LAUNCHED = (
    "error: no kernel was launched, so --npu-emulator has checked nothing. The tests were skipped, or never reach a "
    "Triton kernel, or their library fell back to torch. Leave the option out for tests that need no kernel."
)


class Launched:
    def __init__(self, config: pytest.Config) -> None:
        folder, environment = tempfile.TemporaryDirectory(prefix="npufuzz-"), pytest.MonkeyPatch()
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(environment.undo)
        self._log = Path(folder.name, "launched")
        self._log.touch()
        self._outer_log = os.environ.get(LAUNCH_LOG_VARIABLE)  # Of a session whose test has started this one.
        environment.setenv(LAUNCH_LOG_VARIABLE, str(self._log))
        self._kernels: set[str] = set()
        self._runs_tests = self._needs_none = self._is_empty = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        options = session.config.option
        self._runs_tests = not (options.collectonly or getattr(options, "setuponly", False))
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A target's own verdict says whether it launched anything. An export's fix may be to launch nothing."""
        is_run = report.when == "call" and (report.passed or hasattr(report, "wasxfail"))
        self._needs_none |= is_run and not {"npu_fuzz", "may_launch_nothing"}.isdisjoint(report.keywords)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._kernels.update(getattr(node, "workeroutput", {}).get("npu_kernels", ()))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._kernels.update(self._log.read_text(encoding="utf-8").split())
        if self._outer_log:
            with suppress(FileNotFoundError), Path(self._outer_log).open("a", encoding="utf-8") as file:
                print(*self._kernels, file=file)
        if hasattr(session.config, "workeroutput"):  # xdist's worker, perhaps on another machine.
            session.config.workeroutput["npu_kernels"] = sorted(self._kernels)
        elif self._runs_tests and not (self._kernels or self._needs_none) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus, self._is_empty = pytest.ExitCode.NO_TESTS_COLLECTED, True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._runs_tests and (self._kernels or not self._needs_none):
            terminalreporter.write_line(f"npufuzz: kernels launched: {', '.join(sorted(self._kernels)) or 'none'}")
        if self._is_empty:
            terminalreporter.write_line(f"npufuzz: {_NOTHING_LAUNCHED}", red=True)
