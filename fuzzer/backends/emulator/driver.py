"""The Triton driver that stands for a card. Above it, the JIT, its cache and the autotuner are the vendor's own."""

import functools
import os
from pathlib import Path
from typing import Any, NoReturn

import triton.runtime

from fuzzer.backends import launches, socs, toolchain
from fuzzer.backends.emulator import compiler, handlers, plugin
from fuzzer.backends.emulator.later.launching import LastLaunch
from fuzzer.backends.emulator.later.limits import LimitChecker
from fuzzer.backends.emulator.later.programs import CPU_SECONDS, CPU_SECONDS_IF_GENERATED, Source
from fuzzer.backends.emulator.later.variant import LaterVariant
from fuzzer.backends.emulator.machine import Kernel
from fuzzer.backends.emulator.plugin import Arguments, Grid
from fuzzer.backends.host import Memory
from fuzzer.backends.interface import Execution, Settings
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault


class Driver(plugin.Driver):
    def __init__(self, soc: socs.Soc, cache: Path, cann: str, cpu_seconds: int) -> None:
        super().__init__(soc, cache, _Launcher)
        self.cann = cann
        self._checkers = functools.cache(lambda pid, release: LimitChecker(soc.name, cache, release, cpu_seconds))
        self.limits(cann)

    def limits(self, cann: str) -> LimitChecker:
        """A fork needs its own, since it lacks the thread of its parent's."""
        return self._checkers(os.getpid(), cann)


class _Launcher(plugin.Launcher):
    driver: Driver

    def __init__(self, driver: Driver, source: Any, metadata: Any) -> None:
        super().__init__(driver, source, metadata)
        self._later: dict[tuple[int, str], LaterVariant] = {}  # By process and release.
        self._source: Source | None = None  # Made once, since a binary does not follow a variable that is set later.

    def admit(self, kernel: Kernel, execution: Execution) -> None:
        check = self._later_variant(kernel).check()
        if kernel.compiled.unsupported:
            _refuse(kernel.compiled.unsupported, check.result())
        if (not check.done() or check.result()) and handlers.may_catch():
            with launches.compiling():
                refusal = check.result()
            if refusal:
                _refuse("", refusal)
        execution.deferred.append(check)

    def _later_variant(self, kernel: Kernel) -> LaterVariant:
        asked = launches.last_stage()
        if (key := (os.getpid(), asked.cann if asked and asked.cann else self.driver.cann)) not in self._later:
            checker, compiled = self.driver.limits(key[1]), kernel.compiled
            loops = self.driver.front_end.loops_over_grid(compiled.is_plain, self.options)
            self._source = self._source or Source.of(compiled.linalg, self.options, checker.soc.name, loops)
            self._later[key] = LaterVariant(checker, self._source)
        return self._later[key]

    def launch(self, kernel: Kernel, grid: Grid, arguments: Arguments, memory: Memory, execution: Execution) -> None:
        """A kernel that the later passes refuse runs as the front end left it, since its check reports the refusal."""
        driver, compiled, asked = self.driver, kernel.compiled, launches.last_stage()
        execution.variants[compiled.variant] = later = self._later_variant(kernel)
        if later.is_uneven(grid):
            execution.uneven.add(compiled.variant)
        if asked and (not asked.only or asked.only[0] == compiled.variant):
            with launches.waiting():
                if not later.check().result():
                    return LastLaunch(later, compiled, grid, arguments, memory).run(asked, execution)
        if not driver.redoing:
            return driver.machine.launch(kernel, grid, arguments, memory, execution)
        last, known = LastLaunch(later, compiled, grid, arguments, memory), len(execution.faults)
        before = None if later.check().result() else last.save()
        driver.machine.launch(kernel, grid, arguments, memory, execution)
        driver.redone[before is not None and last.redo(before, known, driver.redoing, execution)] += 1
        return None


def _refuse(reason: str, refusal: Fault | None) -> NoReturn:
    """The front end leaves some ops unconverted. The vendor's later passes then fail, which is a finding."""
    if refusal:
        raise triton.compiler.errors.MLIRCompilationError(
            "ConvertLinalgRToBinary", refusal.artifacts.get("log", refusal.summary)
        )
    raise Unsupported(reason)


@functools.cache
def install(settings: Settings) -> Driver:
    """Makes every Triton kernel in this process run on the emulator."""
    chip = socs.find(settings.soc)
    cache = toolchain.compile_cache("emulator", chip.name, root=settings.cache)
    plugin.prepare(cache)
    compiler.install(is_for_generated=settings.temporary_cache)
    driver = Driver(chip, cache, settings.cann, CPU_SECONDS_IF_GENERATED if settings.temporary_cache else CPU_SECONDS)
    triton.runtime.driver.set_active(driver)
    return driver
