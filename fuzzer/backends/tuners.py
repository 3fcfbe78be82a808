"""Chooses for autotuners, so that none of them sees a made-up timing or gets to store a winner.

Libraries subclass Triton's tuner or copy it, and keep timings and winners on disk in many ways, from where they would
later pick a card's configs. So a tuner's own code runs only until it is about to time or to launch. We then run the
trials and the winner, and unwind that code with an exception. No winner outlasts the call
in its cache, and none that is stored there is obeyed.
"""

import functools
import inspect
import math
import threading
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn
from unittest import mock

from fuzzer.backends.interface import Execution, Settings
from fuzzer.errors import Unsupported

# Each trial is a compile, and a tuner may list hundreds. A few show what trials do to a kernel's arguments, and every
# config has its turn in other cases, since the pick moves.
MOST_TRIALS = 4
# One pick in so many takes a winner that the pruner would now refuse, if there is one.
_STALE_ONE_IN = 3
# For these a card's autotuner passes over a config. Each Triton has some of them.
_REFUSALS = {"OutOfResources", "CompileTimeAssertionFailure", "MLIRCompilationError", "PTXASError"}


@dataclass
class Choices:
    """Those of one call."""

    pick: int
    execution: Execution
    on_compile: Callable[[bool], None]
    picks: dict[int, int] = field(default_factory=dict)  # By the tuner's ID.
    undo: ExitStack = field(default_factory=ExitStack)

    def pick_for(self, tuner: Any, configs: int) -> int:
        """Each tuner takes the next digit, since on a card they choose independently."""
        if configs > 1 and id(tuner) not in self.picks:
            self.picks[id(tuner)] = self.pick // self.execution.tuner_configs
            self.execution.tuner_configs *= configs
        return self.picks.get(id(tuner), 0) % configs


_choices = [Choices(0, Execution(), Settings.on_compile)]  # The first is for launches outside any call.
_lock = threading.RLock()
_running: set[int] = set()  # The IDs of the tuners whose own code is on the stack.
# The last winner for each key of a tuner that prunes. A card would use it again without asking the pruner.
_last_winners: dict[tuple[object, ...], Any] = {}
_wrappers: dict[int, Any] = {}  # By ID: the `libentry` wrappers of tuners, which remember compiled winners.


@contextmanager
def choosing(choices: Choices) -> Iterator[None]:
    """No earlier choice holds within the block."""
    while _wrappers:
        kept = _wrappers.popitem()[1].kernel_cache
        for cache in kept if isinstance(kept, tuple | list) else [kept]:
            if isinstance(cache, dict):
                cache.clear()
    _choices.append(choices)
    try:
        with choices.undo:
            yield
    finally:
        _choices.pop()


def install(runtime: Any) -> None:
    """`runtime` is `triton.runtime`. Hooks the lookup of `run`, since a subclass or a patch would displace a method."""

    def is_tuner(kernel: Any) -> bool:
        """Triton's, or a copy of it."""
        if isinstance(kernel, runtime.Autotuner):
            return True
        parts = vars(kernel) if hasattr(type(kernel), "_bench") else {}
        configs = parts.get("configs") if {"fn", "arg_names"} <= parts.keys() else None
        return isinstance(configs, list | tuple) and all(isinstance(each, runtime.Config) for each in configs)

    def look_up(kernel: Any, name: str) -> Any:
        value = object.__getattribute__(kernel, name)
        if name != "run" or isinstance(getattr(value, "__self__", None), _Launch):
            return value
        if is_tuner(kernel):
            return functools.partial(_run, kernel, value, isinstance(kernel, runtime.Autotuner))
        if hasattr(kernel, "kernel_cache") and any(map(is_tuner, _wrapped(kernel))):
            _wrappers[id(kernel)] = kernel
        return value

    runtime.KernelInterface.__getattribute__ = look_up
    runtime.JITFunction.__getattribute__ = object.__getattribute__


def run_trial(trial: Callable[[], object], *args: object, **options: object) -> NoReturn:
    """The driver's timer where there is no card. The trial of a tuner that we choose for never returns to it."""
    trial()
    raise Unsupported("timing a kernel needs a card")


def _wrapped(kernel: Any) -> Iterator[Any]:
    while kernel := getattr(kernel, "fn", None):
        yield kernel


class _Unwind(BaseException):
    """Leaves a tuner's own code."""


@contextmanager
def _replaced(owner: object, **attributes: object) -> Iterator[None]:
    own = vars(owner)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            own.pop(name, None)
        own.update(before)


def _run(tuner: Any, run: Callable[..., Any], is_tritons: bool, /, *args: Any, **kwargs: Any) -> Any:
    with _lock:
        if id(tuner) in _running:
            return run(*args, **kwargs)
        launch = _Launch(tuner, is_tritons, kwargs)
        _running.add(id(tuner))
        try:
            with (
                suppress(_Unwind),
                _replaced(tuner, **launch.steps),
                _replaced(tuner.fn, run=launch.on_launch),
            ):
                return run(*args, **kwargs)
        finally:
            _running.remove(id(tuner))
        tuner.nargs = None
        for key in launch.cache.asked if len(_choices) > 1 else ():  # The launcher may look the winner up.
            if tuner.cache.get(key) is not tuner.best_config:
                _choices[-1].undo.enter_context(mock.patch.dict(tuner.cache, {key: tuner.best_config}))
        return launch.result


class _NoWinners(dict[object, object]):
    """Takes the place of the cache of Triton's own class, to learn the key."""

    asked: tuple[object, ...] = ()

    def __contains__(self, key: object) -> bool:
        self.asked = (key,)
        return False


class _Launch:
    """One launch through a tuner. The `on_` methods take the place of the steps that its own code may come to."""

    def __init__(self, tuner: Any, is_tritons: bool, given: Mapping[str, Any]) -> None:
        self._tuner, self._given, self._choices = tuner, given, _choices[-1]
        self._is_tritons = is_tritons  # A copy of Triton's class has hooks whose conventions we do not know.
        self._prune = getattr(tuner, "prune_configs", lambda kwargs: tuner.configs)
        self._bench, self._launch = tuner._bench if _takes_config(tuner._bench) else None, tuner.fn.run
        self.steps: dict[str, object] = {
            "prune_configs": self.on_prune,
            **({"_bench": self.on_bench} if self._bench else {}),
        }
        self.cache = _NoWinners()
        if type(tuner).__module__ == "triton.runtime.autotuner" and type(tuner.cache) is dict:
            self.steps["cache"] = self.cache
        self._pruned: list[Any] | None = None
        self._has_taken_over = self._has_launched = False
        self._is_usable = False  # Of the config on trial.
        self.result: Any = None

    def on_prune(self, kwargs: dict[str, Any]) -> list[Any]:
        self._pruned = list(self._prune(kwargs))
        nargs = getattr(self._tuner, "nargs", None)
        if len(self._pruned) > 1 and nargs is not None and "grid" in kwargs and not self._has_taken_over:
            self._take_over(tuple(nargs.values()), kwargs)
        return self._pruned

    def on_bench(self, /, *args: Any, config: Any, **kwargs: Any) -> NoReturn:
        self._take_over(args, kwargs)

    def on_launch(self, /, *args: Any, **kwargs: Any) -> Any:
        """The tuner has only one config, or a stored winner, or a timer of its own."""
        if self._has_launched:  # Its code has swallowed our exception.
            raise _Unwind
        configs = self._tuner.configs if self._pruned is None else self._pruned
        if self._has_taken_over or len(configs) <= 1:
            return self._launch(*args, **kwargs)
        tuned = {name for config in configs for name in _options(config)} - self._given.keys()
        return self._take_over(args, {name: value for name, value in kwargs.items() if name not in tuned})

    def _take_over(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        tuner, winners = self._tuner, self._choices.execution.winners
        self._has_taken_over = True
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        arguments = tuner.nargs | kwargs
        if (key := _key(tuner, arguments)) not in winners:
            configs = list(self._prune(kwargs)) if self._pruned is None else self._pruned
            # The tuner is kept, since its ID is in the key and must not pass to another.
            winners[key] = tuner, self._stale_winner(key, configs) or self._choose(configs, args, kwargs)
            if len(configs) < len(tuner.configs) or getattr(tuner, "early_config_prune", None):
                _last_winners[key] = winners[key]
            if self._is_tritons:
                tuner.pre_hook(arguments | _options(winners[key][1]), reset_only=True)
        config = tuner.best_config = winners[key][1]
        if config.pre_hook:
            config.pre_hook(arguments | _options(config))
        self.result = self._launch(*args, **_options(config) | kwargs)
        self._has_launched = True
        raise _Unwind

    def _stale_winner(self, key: tuple[object, ...], configs: list[Any]) -> Any:
        """Shows a key that lacks a size on which the pruner depends."""
        is_due = key in _last_winners and zlib.crc32(str(self._choices.pick).encode()) % _STALE_ONE_IN == 0
        stale = _last_winners[key][1] if is_due else None
        return stale if stale and _options(stale) not in map(_options, configs) else None

    def _choose(self, configs: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The first usable config from the picked one on. With none, the picked one, whose refusal then stands."""
        if not configs:
            raise ValueError("the autotuner has no config left after pruning")
        execution = self._choices.execution
        weight, usable = execution.tuner_configs, list[Any]()
        first = self._choices.pick_for(self._tuner, len(configs))
        is_new_digit = execution.tuner_configs > weight
        for config in configs[first:] + configs[:first]:
            if len(usable) < MOST_TRIALS and self._passes_trial(config, args, kwargs):
                usable.append(config)
        if usable and is_new_digit:
            execution.pick_shift += weight * (next(at for at, each in enumerate(configs) if each is usable[0]) - first)
        return usable[0] if usable else configs[first]

    def _passes_trial(self, config: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Through the tuner's `_bench`, which runs its hooks, and may rule the config out or forgive its error."""
        tuner, checks = self._tuner, self._choices.execution.deferred
        known, self._is_usable = len(checks), False
        with suppress(_Unwind), _replaced(tuner, do_bench=self._time), _replaced(tuner.fn, run=self._try_and_undo):
            # If it returns, it has ruled the config out, or has its timing from a card.
            if not self._bench or (_is_finite(self._bench(*args, config=config, **kwargs)) and not self._is_usable):
                self._try_and_undo(*args, **_options(config) | kwargs)
        if waiting := [check for check in checks[known:] if not check.done()]:
            self._choices.on_compile(True)
            for check in waiting:
                check.result()
            self._choices.on_compile(False)
        if any(check.result() for check in checks[known:]):
            del checks[known:]
            return False
        return self._is_usable

    def _time(self, trial: Callable[[], object], *args: object, **options: object) -> NoReturn:
        with _replaced(self._tuner.fn, run=self._as_it_is if self._is_tritons else self._try_and_undo):
            self._try(trial)

    def _as_it_is(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._launch(*args, **kwargs)

    def _try_and_undo(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        """For a trial whose hooks we cannot run to their end, and so must not hold against the kernel."""
        tensors = [each.data for each in (*args, *kwargs.values()) if hasattr(each, "copy_") and all(each.stride())]
        before = [tensor.clone() for tensor in tensors]
        try:
            self._try(lambda: self._launch(*args, **kwargs))
        finally:
            for tensor, values in zip(tensors, before, strict=True):
                tensor.copy_(values)

    def _try(self, trial: Callable[[], object]) -> NoReturn:
        try:
            trial()
            self._is_usable = True
        except Exception as error:
            if _REFUSALS.isdisjoint(each.__name__ for each in type(error).__mro__):
                raise
        raise _Unwind


def _options(config: Any) -> dict[str, Any]:
    return dict(config.all_kwargs())


def _key(tuner: Any, arguments: Mapping[str, Any]) -> tuple[object, ...]:
    """Tuners tune again when one of their keys changes, or a dtype. The vendor's has its keys by axis."""
    keys = getattr(tuner, "keys", None) or [tuner.arg_names[index] for index in getattr(tuner, "key_idx", ())]
    names = keys.values() if isinstance(keys, dict) else keys
    dtypes = [str(each.dtype) for each in arguments.values() if hasattr(each, "dtype")]
    values = [each if isinstance(each, Hashable) else repr(each) for each in map(arguments.get, names)]
    return (id(tuner), *values, *dtypes)


def _takes_config(bench: Callable[..., Any]) -> bool:
    """Whether it is called as Triton's `_bench` is."""
    try:
        inspect.signature(bench).bind(None, None, config=None, grid=None)
    except TypeError:
        return False
    return True


def _is_finite(timing: Any) -> bool:
    return timing is not None and math.isfinite(timing[0] if isinstance(timing, tuple | list) else timing)
