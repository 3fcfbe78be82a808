"""Launches a kernel: types its arguments as the JIT would, and walks its source once for each program."""

import itertools
import math
import operator
import os
import traceback
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.runtime import interpreter, jit

from fuzzer.backends.host import Memory, pointer
from fuzzer.backends.interface import Execution
from fuzzer.backends.interpreter import dialect, walker
from fuzzer.backends.interpreter.builder import Builder, pointer_type
from fuzzer.backends.interpreter.checker import Argument, Stop
from fuzzer.backends.interpreter.dialect import IS_ASCEND
from fuzzer.errors import Unsupported

# triton-ascend's limit on the product of the grid, and the start of its complaint, by which `diagnose` knows it.
_MOST_PROGRAMS = 65535
_GRID_COMPLAINT = "grid should be less than 65536"


class Prepared:
    """Stands for a compiled kernel, which launchers may question and launch again without its constants."""

    n_regs = 1
    n_spills = 0
    metadata = SimpleNamespace(shared=1)

    def __init__(self, function: Any, constants: dict[str, Any]) -> None:
        self.asm: dict[str, str] = {}
        self._function, self._constants = function, constants

    def _init_handles(self) -> None:
        """There is nothing to load."""

    def __getitem__(self, grid: Any) -> Any:
        names = [name for name in self._function.arg_names if name not in self._constants]
        return lambda *args: self._function[grid](**dict(zip(names, args, strict=False)), **self._constants)


def run(function: Any, args: Any, kwargs: dict[str, Any], memory: Memory, execution: Execution) -> Prepared:
    """Does the work of `JITFunction.run`."""
    grid, warmup = kwargs.pop("grid"), kwargs.pop("warmup")
    for hook in function.pre_run_hooks:
        hook(*args, **kwargs)
    options = _options({name: kwargs.pop(name) for name in list(kwargs) if name not in function.arg_names})
    bound = function.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    values = bound.arguments
    if not warmup:
        builder = Builder(memory, execution, options)
        with np.errstate(all="ignore"):
            passed = _leaves([values[each.name] for each in function.params if not each.is_constexpr])
            pointers = {id(each): pointer(at, each) for at, each in enumerate(passed) if hasattr(each, "data_ptr")}
            arguments = {each.name: _argument(each, values[each.name], builder, pointers) for each in function.params}
            builder.set_grid_dim(*_sizes(grid(dict(values)) if callable(grid) else grid))
            _run_programs(builder, function, arguments)
    return Prepared(function, {each.name: values[each.name] for each in function.params if each.is_constexpr})


def _options(given: dict[str, Any]) -> SimpleNamespace:
    options = asdict(interpreter.InterpreterOptions())
    if IS_ASCEND:
        target = triton.runtime.driver.active.get_current_target()
        options |= vars(triton.compiler.make_backend(target).parse_options(given))
        for name in given.keys() - options.keys():
            raise KeyError(f"Keyword argument {name} was specified but unrecognised")
    debug = bool(given.get("debug")) or os.environ.get("TRITON_DEBUG") == "1"
    return SimpleNamespace(**options | {"debug": debug, "sanitize_overflow": debug and not IS_ASCEND})


def _sizes(grid: Any) -> tuple[int, ...]:
    sizes = (*map(operator.index, grid), 1, 1)[:3]
    if IS_ASCEND and math.prod(sizes) > _MOST_PROGRAMS and os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "0") == "0":
        raise RuntimeError(_GRID_COMPLAINT)
    return sizes


def _leaves(value: Any) -> list[Any]:
    return [leaf for each in value for leaf in _leaves(each)] if isinstance(value, tuple | list) else [value]


def _argument(parameter: Any, value: Any, builder: Builder, pointers: dict[int, tuple[int, torch.Tensor]]) -> Any:
    # The JIT makes an integer 1 a constant. Upstream does not if the parameter has a type.
    specialised = not parameter.do_not_specialize and (IS_ASCEND or not parameter.annotation_type)
    if parameter.is_constexpr or value is None or (specialised and type(value) is int and value == 1):
        return tl.constexpr(value)
    if isinstance(value, tuple) and not IS_ASCEND:
        return dialect.language_tuple([_argument(parameter, each, builder, pointers) for each in value])
    dtype = _type_named(parameter.annotation_type or jit.mangle_type(value))
    if id(value) in pointers:
        address, tensor = pointers[id(value)]
        bounds = builder.checker.memory.bounds(tensor, [each for _, each in pointers.values()])
        origin = Argument(parameter.name, address, bounds)
        builder.checker.arguments.append(origin)
        return tl.tensor(dialect.scalar(origin.address, pointer_type(dtype, (origin,))), dtype)
    if not isinstance(value, int | float):
        raise Unsupported(f"the interpreter cannot pass a {type(value).__name__} to a kernel")
    return tl.tensor(dialect.scalar(value, dtype), dtype)


def _type_named(name: str) -> Any:
    # Upstream's has a second parameter, for tuples.
    return tl.str_to_ty(name, *[None] * (tl.str_to_ty.__code__.co_argcount - 1))


def _run_programs(builder: Builder, function: Any, arguments: dict[str, Any]) -> None:
    waiting: list[walker.Waiting] = []
    # In the emulator's order, so that both name the same program.
    for reversed_program in itertools.product(*map(range, reversed(builder.grid_dim))):
        builder.set_grid_idx(*reversed_program[::-1])
        builder.checker.start_program(builder.grid_idx)
        try:
            walker.call(builder, function, arguments)
        except walker.Waiting as wait:
            waiting.append(wait)
        except CompilationError as error:
            _own_up(error)
            raise
        if waiting and waiting[0].has_changed():
            raise Unsupported("a program waits for a later one, so they must run at once")
    if waiting:
        builder.checker.execution.report(waiting[0].hang)
        raise Stop


def _own_up(error: BaseException) -> None:
    """An error that arose below the language is the interpreter's own, and says nothing of the kernel."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    files = [Path(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__)]
    # The walker raises only what the code generator would.
    ours = {file.stem for file in files if "interpreter" in (file.parent.name, file.stem)} - {"walker", "launch"}
    if ours or isinstance(getattr(error, "obj", None), interpreter.TensorHandle):
        raise Unsupported(f"the interpreter failed: {error!r}") from error
