"""The watcher's part in a pytest session."""

import gc
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
import torch

from fuzzer.drafting.observations import Failed, Stage
from fuzzer.drafting.records import Job
from fuzzer.drafting.watcher import pacing
from fuzzer.drafting.watcher.tracing import Tracer
from fuzzer.targets.loading import describe_error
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
    "reruns": 0,
    "timeout": 0,
}


class Plugin:
    def __init__(self, job: Job, tracer: Tracer) -> None:
        self._job, self._tracer = job, tracer
        self._outcomes: Counter[str] = Counter()
        self._files: list[Path] = []
        self._busy_files: set[Path] = set()  # With a test that ran.
        self._places: dict[str, int] = {}
        self.functions = 0
        self.pace = pacing.Pace(tracer.kernels, 0)

    @property
    def idle_files(self) -> list[Path]:
        """They were imported, and have no test that pytest can run."""
        return [each for each in self._files if each not in self._busy_files]

    @property
    def trouble(self) -> str:
        counts = self._outcomes
        said = " and ".join(f"{counts[outcome]} {outcome}" for outcome in ("failed", "skipped") if counts[outcome])
        return said and f"of {counted(counts.total(), 'test')}, {said}"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Any:
        vars(early_config.known_args_namespace).update(_OVERRIDDEN)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        vars(config.option).update(_OVERRIDDEN)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """A file whose import killed an earlier watcher is left out."""
        if not isinstance(collector, pytest.Module):
            return None
        if str(collector.path) in self._job.done:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        self._tracer.record(Stage(str(collector.path)))
        self._files.append(collector.path)
        pacing.seed()
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._files and report.nodeid.endswith(self._files[-1].name):
            self._busy_files.add(self._files[-1])
        if report.failed:
            lines = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
            self._outcomes["failed"] += 1
            self._tracer.record(Failed(report.nodeid, (lines or [report.longreprtext])[-1], is_file=True))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        every = pacing.chosen(items)
        self._places = {name: at for at, name in enumerate(dict.fromkeys(map(pacing.function_of, every)))}
        self.functions = len(self._places)
        self.pace = pacing.Pace(self._tracer.kernels, self.functions)
        self._busy_files |= {each.path for each in every if pacing.function_of(each) in self._job.done}
        items[:] = [each for each in every if pacing.function_of(each) not in self._job.done]
        modules = {item.module for item in items if isinstance(item, pytest.Function)}
        self._tracer.references.namespaces.extend(map(vars, modules))
        gc.freeze()  # Many a test ends by collecting garbage, which takes a second among a large library's objects.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Any:
        name = pacing.function_of(item)
        self._tracer.record(Stage(name, (self._places.get(name, 0), self.functions)))
        if self.pace.is_spent(name):
            pytest.skip("its function has had its time")
        pacing.seed()
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Any:
        self._busy_files.add(item.path)
        name, device = pacing.function_of(item), vars(torch._GLOBAL_DEVICE_CONTEXT).get("device_context")
        skipped = self._tracer.kernels.skipped
        try:
            with self.pace.running(name, getattr(item, "function", None)), self._tracer.tracing(name.split("::")[-1]):
                return (yield)
        except BaseException as error:
            if self._tracer.kernels.skipped > skipped and isinstance(error, Exception):
                pytest.skip("a launch was only recorded, so its results mean nothing")
            if not isinstance(error, pytest.skip.Exception) and not any(item.iter_markers("xfail")):
                serials = tuple(serial for serial, raised in self._tracer.raised if raised is error)
                self._tracer.record(Failed(name, describe_error(error), serials))
            raise
        finally:
            if vars(torch._GLOBAL_DEVICE_CONTEXT).get("device_context") is not device:  # It is this test's alone.
                torch.set_default_device(device and device.device)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._outcomes[report.outcome] += report.when == "call" or not report.passed
