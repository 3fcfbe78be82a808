"""`--npu-fuzz`: each `@target` function is a test."""

import io
import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from fuzzer.corpus.records import Finding
from fuzzer.engine.run.replay import Replayed
from fuzzer.errors import NpufuzzError
from fuzzer.pytest_plugin.session import FuzzSession
from fuzzer.reports import run_summary, terminal
from fuzzer.reports.inert import printable
from fuzzer.targets.locate import NOT_IMPORTED
from fuzzer.wording import counted

# Other files are not imported: a repository's scripts would run.
MAY_HOLD_TARGETS = re.compile(
    rb"^(\xef\xbb\xbf)?[ \t]*(from +fuzzer +import|import +([\w., ]+, *)?fuzzer\b(?!\.)|@(\w+\.)?target\()",
    re.MULTILINE,
)
_REMARKS = "npufuzz"  # The name of a report's property, which is how they get from xdist's workers to the summary.


class Fuzzing:
    def __init__(self, config: pytest.Config) -> None:
        self.fuzz_session = FuzzSession(config)
        config.add_cleanup(self.fuzz_session.close)
        self._targets, self._remarks = 0, list[str]()

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        others = yield
        is_source = file_path.suffix == ".py" and file_path.name not in NOT_IMPORTED
        if not (is_source and MAY_HOLD_TARGETS.search(file_path.read_bytes())):
            return others
        # pytest would import any file that is named on its command line, and this process may have no Triton.
        if not any(map(file_path.match, parent.config.getini("python_files"))):
            others = [each for each in others if not isinstance(each, pytest.Module)]
        return [*others, TargetFile.from_parent(parent, path=file_path, fuzz_session=self.fuzz_session)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and "npu_fuzz" in report.keywords:
            self._targets += 1
            self._remarks += [str(value) for name, value in report.user_properties if name == _REMARKS]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Whoever types the option wants targets. One who has it in the settings may be running other tests alone."""
        config = session.config
        is_typed = any(str(word).startswith("--npu-fuzz") for word in config.invocation_params.args)
        is_run = not (config.option.collectonly or hasattr(config, "workerinput"))
        if is_typed and is_run and not self._targets and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
            self._remarks.append("error: nothing was fuzzed. Name the targets' folder, or add it to testpaths.")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not terminalreporter.config.option.collectonly:
            terminalreporter.section("npufuzz")
            for line in (*dict.fromkeys(self._remarks), f"{counted(self._targets, 'target')} ran as tests"):
                terminalreporter.write_line(printable(line))


class TargetFile(pytest.File):
    def __init__(self, *, fuzz_session: FuzzSession, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._fuzz_session = fuzz_session

    def collect(self) -> Iterator["TargetItem"]:
        try:
            names = self._fuzz_session.names(self.path)
        except NpufuzzError as error:
            raise self.CollectError(printable(str(error))) from None
        return (TargetItem.from_parent(self, name=name, fuzz_session=self._fuzz_session) for name in names)


class TargetItem(pytest.Item):
    def __init__(self, *, fuzz_session: FuzzSession, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._fuzz_session = fuzz_session
        self.add_marker("npu_fuzz")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def runtest(self) -> None:
        try:
            result = self._fuzz_session.fuzz(self.path, self.name, fail_fast=self.config.getoption("maxfail") == 1)
            [target] = result.targets
            replayed = [] if target.error else self._fuzz_session.replay_the_rest(result)
        except NpufuzzError as error:
            raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
        findings = [*result.findings, *(each.finding for each in replayed if each.reproduced)]
        alarming = [each for each in findings if each.is_alarming]
        known = [each for each in findings if each.is_failure and not each.is_alarming]
        remarks = [_remark(each) for each in replayed if not each.reproduced]
        remarks += [terminal.headline(each) for each in findings if not each.is_alarming]
        remarks += (f"advice: {advice}" for advice in target.advice)
        remarks += run_summary.warnings(result.targets, findings, [])
        self.user_properties += [(_REMARKS, remark) for remark in remarks]
        if alarming or target.error:
            self._fail(alarming, target.error)
        if known:
            # It leaves the exit code alone, as in `npufuzz run`, but a test that reproduces a bug has not passed.
            pytest.xfail(printable("; ".join(f"{each.id} {each.kind}, {each.status}" for each in known)))
            self._fail(known)  # Under --runxfail.
        if hidden := [each for each in replayed if each.is_hidden]:  # By a fault that no finding accounts for.
            self._fail([], "; ".join(map(_remark, hidden)))
        if not (target.cases or self._fuzz_session.corpus.known(target.file, target.name)):
            pytest.skip("no case was run, and no finding is stored")

    def _fail(self, findings: list[Finding], error: str | None = None) -> None:
        corpus, text = self._fuzz_session.corpus, io.StringIO()
        out = Console(file=text, color_system=None, force_terminal=False)
        nearby = Path(os.path.relpath(corpus.path, self.config.invocation_params.dir))
        for finding in findings:
            shown = corpus.path if nearby.parts[0] == ".." else nearby
            terminal.print_finding(out, finding, corpus.reproducer(finding.id), shown)
            out.print()
        ending = error or f"The search had --npu-fuzz-seed={self._fuzz_session.settings.seed}."
        pytest.fail(text.getvalue() + printable(ending), pytrace=False)


def _remark(replayed: Replayed) -> str:
    return replayed.error or f"{replayed.finding.id}: {replayed.remark}"
