"""Takes the place of the interpreter's native code, so that a launcher's kernels can be recorded and changed."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import triton

from fuzzer.backends import toolchain
from fuzzer.backends.diagnosis import users_frame
from fuzzer.backends.emulator import machine
from fuzzer.backends.emulator.hivm.numbers import dtype_of
from fuzzer.backends.emulator.runtime.lanes import TAG_SHIFT
from fuzzer.backends.host import Memory
from fuzzer.backends.interface import Execution
from fuzzer.backends.interpreter.reading import is_pointer, tile_of
from fuzzer.dtypes import Array
from fuzzer.localisation.kernels import Kernel, prepared
from fuzzer.localisation.memory import Regions
from fuzzer.localisation.programs import Abandoned, Conditions, Programs
from fuzzer.localisation.record import Grid, Launch, Line

_NOT_ONE = 3
_MISFITS = (ArithmeticError, LookupError, TypeError, ValueError, AttributeError)  # Of a change with another variant.


class Machine:
    def __init__(self) -> None:
        self.conditions = Conditions(0)
        self.first_seen: dict[Line, tuple[Launch, Kernel]] = {}  # By the line that launches it.
        self._kernels: dict[str, Kernel] = {}
        self._given: dict[str, Any] = {}  # To the JIT, for the launch in progress.
        self._constants: frozenset[str] = frozenset()

    @contextmanager
    def in_place_of(self, driver: Any) -> Iterator[None]:
        run = triton.runtime.JITFunction.run

        def jit_run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._through_jit(run, function, *args, **kwargs)

        with patch.object(driver, "machine", self), patch.object(triton.runtime.JITFunction, "run", jit_run):
            yield

    def _through_jit(self, run: Any, function: Any, /, *args: Any, grid: Any, **options: Any) -> Any:
        """Triton compiles an argument of 1 into the kernel, where no change could reach it. So it is shown another."""
        names = [each.name for each in function.params]
        defaults = {each.name: each.default for each in function.params if each.default is not inspect.Parameter.empty}
        given = defaults | dict(zip(names, args, strict=False)) | {n: options.pop(n) for n in names if n in options}
        constants = frozenset(each.name for each in function.params if each.is_constexpr)
        changed = self._changed(Launch(function.__name__, _launching_line(), (1, 1, 1), given, constants))
        given |= {name: changed.arguments[name] for name in constants & given.keys()}
        ones = {name: _NOT_ONE for name, each in given.items() if type(each) is int and each == 1}
        shown = given | {name: each for name, each in ones.items() if name not in constants}
        self._given, self._constants = given, constants
        try:
            return run(function, grid=(lambda meta: grid(meta | given)) if callable(grid) else grid, **shown, **options)
        finally:
            self._given, self._constants = {}, frozenset()

    def _changed(self, launch: Launch) -> Launch:
        change = self.conditions.change
        try:
            return change.on_launch(launch) if change and change.on_launch and launch.key in change.keys else launch
        except _MISFITS as error:
            raise Abandoned from error

    def launch(
        self,
        loaded: machine.Kernel,
        grid: Grid,
        arguments: Sequence[tuple[str, Any]],
        memory: Memory,
        execution: Execution,
    ) -> None:
        compiled, conditions = loaded.compiled, self.conditions
        if compiled.generic not in self._kernels:
            self._kernels[compiled.generic] = prepared(compiled)
        given = dict(arguments) | self._given
        kernel, names = self._kernels[compiled.generic], [name for name, _ in arguments]
        parameters = dict(zip(kernel.function.body.arguments, names, strict=False))
        launch = self._changed(Launch(compiled.name, _launching_line(), grid, given, self._constants, parameters))
        # A descriptor is several arguments of one name.
        passed = [(name, launch.arguments[name] if names.count(name) == 1 else each) for name, each in arguments]
        words, pointers = machine.bind(compiled, passed, memory)
        self.first_seen.setdefault(launch.line, (launch, kernel))
        if not conditions.most_steps:
            return
        if conditions.record:
            conditions.record.launches.append(launch)
        is_wide = conditions.change and conditions.change.widens
        regions = Regions(pointers, memory.poison, conditions.wide if is_wide else None)
        fill = memory.poison if toolchain.front_end().has_care_padding else 0
        try:
            with np.errstate(all="ignore"):
                Programs(kernel, launch, regions, conditions, fill).run(_bound(kernel, words))
        except _MISFITS as error:
            raise Abandoned from error


def _launching_line() -> Line:
    """The line with `kernel[grid](...)`, and not that of a library's wrapper around `run`."""
    with_grid = triton.runtime.KernelInterface()[()].__code__
    launches = (each for each, _ in traceback.walk_stack(sys._getframe()) if each.f_code is with_grid)
    frame = users_frame(next(launches, sys._getframe()))
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else Line("", 0)


def _bound(kernel: Kernel, words: list[float]) -> list[Array]:
    """A descriptor comes as its base and its padding. Its shape and strides are the parameters after it."""
    values, at, tag = [], 0, 0
    for parameter in kernel.function.body.arguments:
        word, dtype = words[at], dtype_of(parameter.type.element)
        if is_pointer(parameter):
            tag += 1
            word += tag << TAG_SHIFT
        if tile := tile_of(parameter):
            at += 1
            values.append(np.array([word, *words[at : at + 1 + 2 * len(tile.shape)], *[0] * len(tile.shape)], dtype))
        else:
            values.append(np.asarray(word, np.uint64 if isinstance(word, int) else np.float64).astype(dtype))
        at += 1
    return values
