"""Runs each phase of each test under the emulator's checks."""

import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from fuzzer.backends import launches
from fuzzer.backends.interface import NO_CALL, Execution
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault, Kind

if TYPE_CHECKING:
    import torch

    from fuzzer.backends.emulator.backend import EmulatorBackend
    from fuzzer.backends.host import Memory


class KernelFaultWarning(UserWarning):
    """What `--npu-checks=warn` makes of a fault."""


class Emulation:
    def __init__(self, backend: "EmulatorBackend", warn_only: bool) -> None:
        self._backend, self._warn_only = backend, warn_only
        self._execution = Execution()
        self._memory: Memory | None = None
        self._confined: list[torch.Tensor] = []  # Kept alive, since their bounds are looked up by address.

    def pytest_report_header(self) -> str:
        return f"npufuzz: {', '.join(f'{name} {value}' for name, value in self._backend.environment().items())}"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["npu_last_stage"] = dict(self._backend.driver.redone)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._backend.driver.redone.update(getattr(node, "workeroutput", {}).get("npu_last_stage", {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if redone := self._backend.driver.redone:
            place = f"the last stage of CANN {self._backend.settings.cann}"
            terminalreporter.write_line(f"npufuzz: {redone[True]:,} of {redone.total():,} launches ran at {place}")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        call = getattr(report, "call", None)
        if call and call.excinfo and isinstance(call.excinfo.value, Unsupported):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, _skip_reason(call.excinfo.value))
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """What a `TestCase` or a subtest raises passes `_checked` by. pytest reports it here, even over a fault."""
        verdict = call.excinfo
        report = yield
        if report.failed and call.excinfo and isinstance(call.excinfo.value, Unsupported):
            line = (item.location[1] or 0) + 1
            report.outcome, report.longrepr = "skipped", (str(item.path), line, _skip_reason(call.excinfo.value))
        is_displaced = verdict is not call.excinfo and not hasattr(report, "wasxfail")
        if is_displaced and verdict and verdict.errisinstance(pytest.fail.Exception):
            own = f"\n\n{report.longreprtext}" if report.failed else ""
            report.outcome, report.longrepr = "failed", f"{verdict.value}{own}"
        return report

    def confine_to_view(self, name: str, tensor: "torch.Tensor") -> None:
        """Until this phase of the test ends, kernels may touch the tensor's elements and no more of its storage."""
        if self._memory:
            self._confined.append(tensor)
            self._memory.add_input(name, tensor, read_only=False)

    def refuse_as_a_card_would(self) -> None:
        """With CANN a kernel that does not fit raises at its launch, which tests and autotuners rely on."""
        if self._execution.deferred and (fault := self._execution.deferred.pop().result()):
            from triton.compiler.errors import MLIRCompilationError

            raise MLIRCompilationError(
                "ConvertLinalgRToBinary", f"{_describe(fault)}\n{fault.artifacts.get('log', '')}"
            )

    def _checked(self, item: pytest.Item) -> Generator[None, None, None]:
        from fuzzer.backends.host import Memory

        execution = self._execution = Execution()
        self._memory, self._confined = Memory(NO_CALL.poison), []
        try:
            with (
                launches.recording(NO_CALL, self._backend.settings, execution),
                self._backend.checking(self._memory, execution),
            ):
                yield
                execution.completed = True
        except Unsupported as reason:
            self._act_on(item, _faults(execution))
            raise pytest.skip.Exception(_skip_reason(reason), _use_item_location=True) from None
        except (pytest.skip.Exception, pytest.xfail.Exception):
            self._act_on(item, _faults(execution))
            raise
        except (Exception, pytest.fail.Exception) as error:
            # The test's own failure stays in front, with what may explain it.
            clues = [*_faults(execution), *(lead for lead in execution.leads if lead.kind is Kind.UNINITIALIZED)]
            notes = list(map(_describe, clues))
            if execution.guesses:
                questions = "; ".join(sorted(execution.guesses))
                notes.append(f"The last stage had to guess, and a card may differ in these: {questions}")
            vars(error).setdefault("__notes__", []).extend(notes)
            raise
        if not execution.completed:  # A hang or a device assertion cut the test short, so it cannot pass.
            pytest.fail("\n".join(map(_describe, execution.faults)), pytrace=False)
        self._act_on(item, _faults(execution))

    def _act_on(self, item: pytest.Item, faults: list[Fault]) -> None:
        if faults and not self._warn_only:
            pytest.fail("\n".join(map(_describe, faults)), pytrace=False)
        for fault in faults:
            file, line = (fault.site.file, fault.site.line) if fault.site else (str(item.path), 1)
            warnings.warn_explicit(f"{fault.kind}: {fault.summary}", KernelFaultWarning, file, line)


def _faults(execution: Execution) -> list[Fault]:
    refusals = [fault for check in dict.fromkeys(execution.deferred) if (fault := check.result())]
    return [*execution.faults, *refusals]


def _describe(fault: Fault) -> str:
    source = f"\n    {fault.site.text}" if fault.site else ""
    return f"{fault.kind}: {fault.summary}{source}"


def _skip_reason(reason: Unsupported) -> str:
    return f"unsupported on the emulator: {reason}"
