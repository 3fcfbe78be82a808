"""The Triton driver that stands for a card. Above it, the JIT, its cache and the autotuner are the vendor's own."""

import functools
import operator
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import triton.runtime
from triton.compiler.errors import MLIRCompilationError
from triton.runtime.cache import get_cache_manager

from fuzzer.backends import launches, socs, toolchain
from fuzzer.backends.emulator import compiler, handlers
from fuzzer.backends.emulator.caches import Variants
from fuzzer.backends.emulator.later.launching import LastLaunch
from fuzzer.backends.emulator.later.limits import LimitChecker
from fuzzer.backends.emulator.later.programs import CPU_SECONDS, CPU_SECONDS_IF_GENERATED, Source
from fuzzer.backends.emulator.later.variant import LaterVariant
from fuzzer.backends.emulator.machine import Kernel, Machine, Stopped
from fuzzer.backends.host import Memory
from fuzzer.backends.interface import LAUNCH_LOG_VARIABLE, Execution, LastStage, Settings
from fuzzer.backends.standin.driver import CardDriver
from fuzzer.errors import Unsupported
from fuzzer.faults import Fault


class Driver(CardDriver):
    def __init__(self, soc: socs.Soc, cache: Path, cann: str, cpu_seconds: int) -> None:
        super().__init__(soc)
        self.launcher_cls = functools.partial(_Launcher, self)
        # Our own library takes a second to build and is not under test, so even a cold worker takes the user's.
        self.machine = Machine(toolchain.compile_cache("emulator", soc.name) / f"runtime-{compiler.version()}.o")
        self.variants = Variants(cache)
        self.cann = cann
        self._checkers = functools.cache(lambda pid, release: LimitChecker(soc.name, cache, release, cpu_seconds))
        self.limits(cann)
        # For a test suite: each launch runs again at the last stage, whose results it then gets.
        self.redoing: LastStage | None = None
        self.redone = Counter[bool]()  # Its launches, by whether they got there.
        self.watchers: list[tuple[Memory, Execution]] = []

    def limits(self, cann: str) -> LimitChecker:
        """A fork needs its own, since it lacks the thread of its parent's."""
        return self._checkers(os.getpid(), cann)

    @contextmanager
    def checking(self, memory: Memory, execution: Execution) -> Iterator[None]:
        self.watchers.append((memory, execution))
        try:
            with suppress(Stopped):
                yield
        finally:
            self.watchers.pop()

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Kernel, Kernel, int, int]:
        kernel = Kernel(binary)
        return kernel, kernel, 0, 0


class _Launcher:
    """Made for each variant, just before its first launch."""

    def __init__(self, driver: Driver, source: Any, metadata: Any) -> None:
        self._driver, self._function, self._hash = driver, source.fn, metadata.hash
        self._names = [None if name in source.constants else name for name in source.signature]
        self._options = metadata._asdict()
        self._later: dict[tuple[int, str], LaterVariant] = {}  # By process and release.
        os.utime(get_cache_manager(metadata.hash).cache_dir)  # What is in use is pruned last.
        driver.variants.use(self._hash, self._function)

    def __call__(self, x: int, y: int, z: int, stream: int, kernel: Kernel, _: object, *rest: Any) -> None:
        description, on_enter, on_exit, *values = rest
        driver = self._driver
        driver.variants.use(self._hash, self._function)
        memory, execution = driver.watchers[-1] if driver.watchers else (Memory(), Execution())
        asked = launches.last_stage()
        later = self._under(asked.cann if asked and asked.cann else driver.cann, kernel)
        check = later.check()
        if kernel.compiled.unsupported:
            _refuse(kernel.compiled.unsupported, check.result())
        if (not check.done() or check.result()) and handlers.may_catch():
            with launches.compiling():
                refusal = check.result()
            if refusal:
                _refuse("", refusal)
        execution.deferred.append(check)
        arguments = [(name, value) for name, value in zip(self._names, values, strict=True) if name]
        if on_enter:
            on_enter(description)
        try:
            if min(grid := (operator.index(x), operator.index(y), operator.index(z))) > 0:
                execution.variants[kernel.compiled.variant] = later
                self._launch(kernel, grid, arguments, memory, execution, later, asked)
        finally:
            if kernel.compiled.variant in execution.coverage and (log := os.environ.get(LAUNCH_LOG_VARIABLE)):
                _note_launch(log, self._function.__name__)
            if execution.faults and not driver.watchers:
                raise RuntimeError("; ".join(f"{fault.kind}: {fault.summary}" for fault in execution.faults))
        if on_exit:
            on_exit(description)

    def _under(self, cann: str, kernel: Kernel) -> LaterVariant:
        if (key := (os.getpid(), cann)) not in self._later:
            checker = self._driver.limits(cann)
            self._later[key] = LaterVariant(checker, Source.of(kernel.compiled.linalg, self._options, checker.soc.name))
        return self._later[key]

    def _launch(
        self,
        kernel: Kernel,
        grid: tuple[int, int, int],
        arguments: Sequence[tuple[str, Any]],
        memory: Memory,
        execution: Execution,
        later: LaterVariant,
        asked: LastStage | None,
    ) -> None:
        """A kernel that the later passes refuse runs as the front end left it, since its check reports the refusal."""
        driver, compiled = self._driver, kernel.compiled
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


def _note_launch(log: str, name: str) -> None:
    with suppress(FileNotFoundError), Path(log).open("a", encoding="utf-8") as file:  # We may outlive its folder.
        print(name, file=file)


def _refuse(reason: str, refusal: Fault | None) -> NoReturn:
    """The front end leaves some ops unconverted. The vendor's later passes then fail, which is a finding."""
    if refusal:
        raise MLIRCompilationError("ConvertLinalgRToBinary", refusal.artifacts.get("log", refusal.summary))
    raise Unsupported(reason)


@functools.cache
def install(settings: Settings) -> Driver:
    """Makes every Triton kernel in this process run on the emulator."""
    chip = socs.find(settings.soc)
    cache = toolchain.compile_cache("emulator", chip.name, root=settings.cache)
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    compiler.install()
    driver = Driver(chip, cache, settings.cann, CPU_SECONDS_IF_GENERATED if settings.temporary_cache else CPU_SECONDS)
    triton.runtime.driver.set_active(driver)
    return driver
