"""Watches a launcher from inside Triton: records its launches and reports its compiles.

The hooks are the few methods that triton-ascend and upstream Triton from 3.2 on have in common. Outside
`recording` they only pass the call on.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fuzzer.backends import cache_keys, tuners, validity
from fuzzer.backends.interface import NO_CALL, Call, Execution, LastStage, Launch, Settings
from fuzzer.errors import BackendUnavailable, TargetError


@dataclass
class _Recording:
    settings: Settings
    execution: Execution
    call: Call
    kernels: list[Any] = field(default_factory=list)  # The CompiledKernels launched, each once.


_active: list[_Recording] = []
_refused: list[list[str]] = []  # While a reference runs: the kernels that it has tried to launch.


@contextmanager
def recording(call: Call, settings: Settings, execution: Execution) -> Iterator[list[Any]]:
    """Adds the launches made within the block to `execution`. Yields the list of compiled kernels, which fills too."""
    instrument()
    current = _Recording(settings, execution, call)
    execution.artifacts = functools.partial(_compiler_texts, current.kernels)
    execution.winners.update(call.winners)
    _active.append(current)
    try:
        with tuners.choosing(tuners.Choices(call.tuner_pick, execution, settings.on_compile)):
            yield current.kernels
    finally:
        _active.pop()


@contextmanager
def reference_running() -> Iterator[None]:
    """No kernel may run within the block. An attempt is an error even if the reference catches it and goes on."""
    _refused.append(names := list[str]())
    try:
        yield
    finally:
        _refused.pop()
        if names:
            raise TargetError(
                f"the reference launches the Triton kernel {names[0]}, so a kernel would be compared with a kernel. "
                "Write the reference, and `compare`, with torch operators on the CPU"
            )


def _refuse_in_reference(name: str) -> None:
    if _refused:
        _refused[-1].append(name)
        raise RuntimeError("a reference must not launch a Triton kernel")


def time_limit() -> float:
    """The seconds after which a supervisor would stop the running launcher, or 0 if there is none."""
    return _active[-1].settings.launcher_seconds if _active else 0


def last_stage() -> LastStage | None:
    """What the running call has asked for."""
    return running_call().last_stage


def running_call() -> Call:
    return _active[-1].call if _active else NO_CALL


@functools.cache
def instrument() -> None:
    """Hooks into Triton, for good. Call it before targets load: a kernel keeps the `compile` that it first saw."""
    import triton.compiler
    import triton.runtime

    _hook(triton.compiler, "compile", _compile)
    _hook(triton.compiler.CompiledKernel, "_init_handles", _load)
    _hook_launches(triton.runtime.JITFunction, triton.compiler.CompiledKernel)
    require_attribute(triton.runtime.Autotuner, "_bench")
    tuners.install(triton.runtime)
    validity.install()
    cache_keys.install(triton.compiler.ASTSource, triton.runtime.JITFunction)


def require_attribute(owner: Any, name: str) -> Any:
    """Before a part of Triton is replaced: if it has been renamed, the replacement would silently do nothing."""
    if not hasattr(owner, name):
        raise BackendUnavailable(f"this Triton is not supported: it has no {owner.__name__}.{name}")
    return getattr(owner, name)


def _hook(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    original = require_attribute(owner, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return replacement(_active[-1], original, *args, **kwargs) if _active else original(*args, **kwargs)

    setattr(owner, name, hooked)


def _hook_launches(jitted: Any, compiled: Any) -> None:
    _hook(jitted, "run", _launch)
    run, prepare = jitted.run, require_attribute(compiled, "__getitem__")

    @functools.wraps(run)
    def checked_run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _refuse_in_reference(function.__name__)
        return run(function, *args, **kwargs)

    def prepare_later(kernel: Any, grid: Any, /) -> Any:
        """What this returns may be kept, and called in another case."""
        return functools.partial(_relaunch, kernel, grid, prepare(kernel, grid))

    jitted.run, compiled.__getitem__ = checked_run, prepare_later


def _launch(current: _Recording, run: Any, function: Any, /, *args: Any, grid: Any, **kwargs: Any) -> Any:
    """Launches, and records it even if that fails. Only Triton can call a grid function, so we listen in."""
    sizes, has_run = grid, False

    def listening(arguments: Mapping[str, Any]) -> Any:
        nonlocal sizes
        sizes = grid(arguments)
        return sizes

    try:
        kernel = run(function, *args, grid=listening if callable(grid) else grid, **kwargs)
        has_run = True
    finally:
        if not kwargs.get("warmup"):
            current.execution.launches.append(_describe(function, sizes, args, kwargs, has_run))
    if kernel is not None and kernel not in current.kernels:
        current.kernels.append(kernel)
    return kernel


def _relaunch(kernel: Any, grid: Any, launch: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled kernel launched with no JIT: after a `warmup`, or by a library that keeps a cache of its own."""
    function = getattr(kernel.src, "fn", None)  # One that was compiled from a file of IR has none.
    name, source = (function.__name__, function.src) if function else (kernel.name, "")
    _refuse_in_reference(name)
    for current in _active[-1:]:
        constants = {str(key): _plain(value) for key, value in getattr(kernel.src, "constants", {}).items()}
        current.execution.launches.append(Launch(name, _whole_numbers(grid), constants, source))
        if kernel not in current.kernels:
            current.kernels.append(kernel)
    return launch(*args, **kwargs)


def _describe(function: Any, grid: object, args: tuple[Any, ...], kwargs: Mapping[str, Any], has_run: bool) -> Launch:
    constants = {
        each.name: _plain(args[each.num] if each.num < len(args) else kwargs.get(each.name, each.default))
        for each in function.params
        if each.is_constexpr
    }
    floats = tuple(each for each in (*args, *kwargs.values()) if type(each) is float)
    given = (*args, *kwargs.values()) if running_call().is_large else ()
    extents = tuple(math.prod(each.shape) for each in given if hasattr(each, "data_ptr") and hasattr(each, "shape"))
    module = function.fn.__module__
    return Launch(function.__name__, _whole_numbers(grid), constants, function.src, module, has_run, floats, extents)


def _whole_numbers(grid: object) -> tuple[int, ...]:
    """The grid, or nothing for a malformed one: Triton's complaint about that must be the one that is raised."""
    if isinstance(grid, tuple | list) and all(hasattr(size, "__index__") for size in grid):
        return tuple(map(int, grid))
    return ()


def _plain(constant: Any) -> object:
    """A constant as plain data, which can leave the worker."""
    if constant is None or type(constant) in (bool, int, float, str):
        return constant
    if isinstance(constant, tuple | list):
        return tuple(map(_plain, constant))
    if hasattr(constant, "value"):
        return _plain(constant.value)
    return getattr(constant, "__name__", None) or str(constant)


def _compiler_texts(kernels: list[Any]) -> dict[str, str]:
    texts = {stage: [each.asm[stage] for each in kernels if stage in each.asm] for stage in ("ttir", "ttadapter")}
    return {stage: "\n".join(parts) for stage, parts in texts.items() if parts}


@contextmanager
def compiling() -> Iterator[None]:
    """The block's time does not count toward a hang of the running launcher."""
    _active[-1].settings.on_compile(True)
    try:
        yield
    finally:
        _active[-1].settings.on_compile(False)


@contextmanager
def waiting() -> Iterator[None]:
    """The block's time counts neither toward a hang nor toward a compile that does not end."""
    _active[-1].settings.on_wait(True)
    try:
        yield
    finally:
        _active[-1].settings.on_wait(False)


def _compile(current: _Recording, step: Any, /, *args: Any, **kwargs: Any) -> Any:
    with compiling():
        return step(*args, **kwargs)


def _load(current: _Recording, load: Any, kernel: Any, /) -> Any:
    """A kernel's first launch builds its launcher with a C++ compiler, which can take longer than the kernel did."""
    return _compile(current, load, kernel) if kernel.module is None else load(kernel)
