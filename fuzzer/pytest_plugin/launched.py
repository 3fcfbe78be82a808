"""Lists the kernels that a session ran on the emulator, and does not let one pass in which no such test ended."""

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
_NOTHING_ENDED = (
    "error: no test that launched a kernel ran to its end, so --npu-emulator has checked no result. "
    "`-rs` shows why the tests were skipped."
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
        self._log_size = 0
        self._fixtures: set[str] = set()  # Those that have launched, perhaps for an earlier test.
        self._at_import = self._in_test = self._has_run = self._has_ended = False

    def _has_launched(self) -> bool:
        """Since this was last asked."""
        before, self._log_size = self._log_size, self._log.stat().st_size
        return self._log_size > before

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._at_import |= self._has_launched() and not report.skipped

    def pytest_runtest_logstart(self) -> None:
        self._in_test = self._has_run = False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        self._in_test |= self._has_launched()
        value = yield
        if self._has_launched():
            self._in_test = True
            self._fixtures |= {fixturedef.argname} if fixturedef.scope != "function" else set()
        return value

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._in_test |= self._at_import or not self._fixtures.isdisjoint(getattr(item, "fixturenames", ()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        options = session.config.option
        self._runs_tests = not (options.collectonly or getattr(options, "setuponly", False))
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A target's own verdict says whether it launched anything. An export's fix may be to launch nothing."""
        is_run = report.when == "call" and (report.passed or hasattr(report, "wasxfail"))
        self._needs_none |= is_run and not {"npu_fuzz", "may_launch_nothing"}.isdisjoint(report.keywords)
        self._in_test |= self._has_launched()
        if report.skipped and not is_run:
            self._in_test = False
        self._has_run |= is_run
        self._has_ended |= self._has_run and self._in_test

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._kernels.update(getattr(node, "workeroutput", {}).get("npu_kernels", ()))
        self._has_ended |= getattr(node, "workeroutput", {}).get("npu_has_ended", False)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._kernels.update(self._log.read_text(encoding="utf-8").split())
        if self._outer_log and self._has_ended:
            with suppress(FileNotFoundError), Path(self._outer_log).open("a", encoding="utf-8") as file:
                print(*self._kernels, file=file)
        if hasattr(session.config, "workeroutput"):  # xdist's worker, perhaps on another machine.
            session.config.workeroutput["npu_kernels"] = sorted(self._kernels)
            session.config.workeroutput["npu_has_ended"] = self._has_ended
        elif (
            self._runs_tests and not (self._has_ended or self._needs_none) and session.exitstatus == pytest.ExitCode.OK
        ):
            session.exitstatus, self._is_empty = pytest.ExitCode.NO_TESTS_COLLECTED, True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._runs_tests and (self._kernels or not self._needs_none):
            terminalreporter.write_line(f"npufuzz: kernels launched: {', '.join(sorted(self._kernels)) or 'none'}")
        if self._is_empty:
            terminalreporter.write_line(f"npufuzz: {_NOTHING_ENDED if self._kernels else _NOTHING_LAUNCHED}", red=True)
