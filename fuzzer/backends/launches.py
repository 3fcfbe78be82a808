"""Watches a launcher from inside Triton: records its launches, reports its compiles and steers its autotuners.

The hooks are the few methods that triton-ascend and upstream Triton from 3.2 on have in common. The interpreter
takes the place of `JITFunction.run`, so they serve it too. Outside `recording` they only pass the call on.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from packaging.version import Version

from fuzzer.backends.interface import Call, Execution, Launch, Settings
from fuzzer.errors import BackendUnavailable

# Each trial is a compile, and a tuner may list hundreds. A few show what trials do to a kernel's arguments, and every
# config has its turn in other cases, since the pick moves.
MOST_TRIALS = 4
# Triton expects three quantiles. All usable configs tie, so the first one tried wins.
_TIE = 1.0
_USABLE = [_TIE] * 3
_UNUSABLE = [math.inf] * 3


@dataclass
class _Recording:
    call: Call
    settings: Settings
    execution: Execution
    kernels: list[Any] = field(default_factory=list)  # The CompiledKernels launched, each once.
    trials_left: int = 0  # Of the tuning in progress, as is the next.
    usable_trials: int = 0


_active: list[_Recording] = []
_tuners_with_choices: list[Any] = []


@contextmanager
def recording(call: Call, settings: Settings, execution: Execution) -> Iterator[list[Any]]:
    """Adds the launches made within the block to `execution`. Yields the list of compiled kernels, which fills too."""
    instrument()
    while _tuners_with_choices:
        _tuners_with_choices.pop().cache.clear()
    current = _Recording(call, settings, execution)
    execution.artifacts = functools.partial(_compiler_texts, current.kernels)
    _active.append(current)
    try:
        yield current.kernels
    finally:
        _active.pop()


@functools.cache
def instrument() -> None:
    """Hooks into Triton, for good. Call it before targets load: a kernel keeps the `compile` that it first saw."""
    import triton.backends
    import triton.compiler
    from triton.runtime import Autotuner, JITFunction

    # Upstream keeps its choices on disk from 3.4 on, and only triton-ascend profiles the winner.
    has_disk_cache = Version(triton.__version__) >= Version("3.4")
    is_ascend = "ascend" in triton.backends.backends
    for name in ("do_bench", "cache", *["cache_results"] * has_disk_cache, *["auto_profile_dir"] * is_ascend):
        if name not in Autotuner.__init__.__code__.co_names:
            require_attribute(Autotuner, name)
    _hook(JITFunction, "run", _launch)
    _hook(triton.compiler, "compile", _compile)
    _hook(triton.compiler.CompiledKernel, "_init_handles", _load)
    _hook(triton.compiler.CompiledKernel, "__getitem__", _relaunch)
    _hook(Autotuner, "_bench", _try_config)
    prune = require_attribute(Autotuner, "prune_configs")
    Autotuner.prune_configs = lambda tuner, kwargs: _order_configs(tuner, prune(tuner, kwargs))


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


def _launch(current: _Recording, run: Any, function: Any, /, *args: Any, grid: Any, **kwargs: Any) -> Any:
    """Launches, and records it even if that fails. Only Triton can call a grid function, so we listen in."""
    sizes = grid

    def listening(arguments: Mapping[str, Any]) -> Any:
        nonlocal sizes
        sizes = grid(arguments)
        return sizes

    try:
        kernel = run(function, *args, grid=listening if callable(grid) else grid, **kwargs)
    finally:
        if not kwargs.get("warmup"):
            current.execution.launches.append(_describe(function, sizes, args, kwargs))
    if kernel is not None and kernel not in current.kernels:
        current.kernels.append(kernel)
    return kernel


def _relaunch(current: _Recording, prepare: Any, kernel: Any, grid: Any, /) -> Any:
    """A compiled kernel launched with no JIT: after a `warmup`, or by a library that keeps a cache of its own."""
    function = getattr(kernel.src, "fn", None)  # One that was compiled from a file of IR has none.
    constants = {str(name): _plain(value) for name, value in getattr(kernel.src, "constants", {}).items()}
    name, source = (function.__name__, function.src) if function else (kernel.name, "")
    current.execution.launches.append(Launch(name, _whole_numbers(grid), constants, source))
    if kernel not in current.kernels:
        current.kernels.append(kernel)
    return prepare(kernel, grid)


def _describe(function: Any, grid: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Launch:
    constants = {
        each.name: _plain(args[each.num] if each.num < len(args) else kwargs.get(each.name, each.default))
        for each in function.params
        if each.is_constexpr
    }
    return Launch(function.__name__, _whole_numbers(grid), constants, function.src, function.fn.__module__)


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


def _compile(current: _Recording, step: Any, /, *args: Any, **kwargs: Any) -> Any:
    current.settings.on_compile(True)
    try:
        return step(*args, **kwargs)
    finally:
        current.settings.on_compile(False)


def _load(current: _Recording, load: Any, kernel: Any, /) -> Any:
    """A kernel's first launch builds its launcher with a C++ compiler, which can take longer than the kernel did."""
    return _compile(current, load, kernel) if kernel.module is None else load(kernel)


def _order_configs(tuner: Any, configs: list[Any]) -> list[Any]:
    """Puts the picked config first. Triton asks for this list just before it tunes."""
    if tuner not in _tuners_with_choices:
        _tuners_with_choices.append(tuner)
    if not (_active and configs):
        return configs
    current, configs = _active[-1], list(configs)
    current.trials_left, current.usable_trials = len(configs), 0
    tuner.do_bench = run_trial
    tuner.cache_results = False  # Upstream's memory of choices on disk.
    tuner.auto_profile_dir = None  # triton-ascend would run the winner many times more.
    first = current.call.tuner_pick % len(configs)
    return configs[first:] + configs[:first]


def run_trial(trial: Callable[[], object], quantiles: tuple[float, ...] | None = None, **options: object) -> Any:
    """Takes the place of Triton's timer. The trial really runs, and its time is not looked at."""
    trial()
    return [_TIE] * len(quantiles) if quantiles else _TIE


def _try_config(current: _Recording, bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs one trial, and passes over the configs that a card's autotuner would: those that do not compile."""
    current.trials_left -= 1
    if current.usable_trials >= MOST_TRIALS:
        return _UNUSABLE
    checks = current.execution.deferred
    known = len(checks)
    timing = bench(*args, **kwargs)
    if any(check.result() for check in checks[known:]):
        if current.usable_trials or current.trials_left:  # With no config that compiles, the refusal stands.
            del checks[known:]
        return _UNUSABLE
    current.usable_trials += timing == _USABLE
    return timing
