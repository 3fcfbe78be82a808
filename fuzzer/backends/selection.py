"""Settles which back end a command uses, and builds it in a worker. Importing this module imports no torch."""

import functools
import os
from collections.abc import Callable
from importlib import import_module

from fuzzer.backends import cache_bounds, launches, registry, releases, shortcuts, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.interface import Backend, Settings
from fuzzer.backends.registry import CUDA, EMULATOR, INTERPRETER, NPU
from fuzzer.errors import BackendUnavailable


def choose(name: str, announce: Callable[[str], None], cann: str | None = None) -> str:
    """The back end to use for `name`, with whatever it needs installed."""
    if name == registry.AUTO:
        cards = presence.cards(NPU.name)
        name = NPU.name if cards.names else without_a_card()
        found = f"Found {cards}" if cards.names else f"No Ascend card ({cards.why_none})"
        unchecked = f". The compiler is not checked, since {toolchain.front_end_problem()}" * (name == INTERPRETER.name)
        announce(f"{found}: using the {name} back end{unchecked}")
    if registry.find(name).card:
        presence.require(name)
    _SET_UP[registry.find(name)][0](Settings(name, cann=releases.find(cann)), announce)
    return name


def without_a_card() -> str:
    return (INTERPRETER if toolchain.front_end_problem() and not toolchain.platform_problem() else EMULATOR).name


def prepare(settings: Settings) -> None:
    """Installs what a worker needs before it starts, since a download would count against its time."""
    if problem := _preparation_problem(
        Settings(settings.name, cann=settings.cann, upstream=settings.upstream, as_gpu=settings.as_gpu)
    ):
        raise BackendUnavailable(problem)


@functools.cache
def _preparation_problem(settings: Settings) -> str:
    try:
        _SET_UP[settings.spec][0](settings, toolchain.to_stderr)
    except BackendUnavailable as error:
        toolchain.to_stderr(f"warning: {error}")
        return str(error)
    return ""


def load(settings: Settings) -> Backend:
    """Builds the back end. Call it once in a fresh process, before torch is imported."""
    _before_imports(settings)
    cache_bounds.prune_hourly(toolchain.cache_root())
    if settings.spec.card:
        presence.require_software(settings.name)
    backend = _SET_UP[settings.spec][1](settings)
    launches.instrument()
    shortcuts.install()
    return backend


def shared_part(settings: Settings) -> Settings | None:
    """Workers with the same one can be forks of a process that has called `preload`. A card's runtime cannot."""
    if settings.spec.card:
        return None
    is_upstream = settings.spec is INTERPRETER and (settings.as_gpu or _takes_upstream(settings))
    return Settings((INTERPRETER if is_upstream else EMULATOR).name, upstream=is_upstream, as_gpu=settings.as_gpu)


def preload(shared: Settings) -> None:
    """Does the part of `load` that is the same for those workers. It installs nothing: they may never be needed."""
    _before_imports(shared)
    if not shared.as_gpu:
        if shared.upstream and not toolchain.has_pinned_upstream():
            raise BackendUnavailable("upstream Triton is not installed")
        toolchain.activate(shared.upstream)
    for name in {INTERPRETER.name, shared.name}:
        import_module(f"fuzzer.backends.{name}.backend")
    from fuzzer.backends import standin
    from fuzzer.backends.emulator import plugin

    standin.install(shared.soc, shared.as_gpu)
    launches.instrument()
    plugin.toolchain_key()


def _before_imports(settings: Settings) -> None:
    # Otherwise torch imports torch_npu, which fails without CANN and displaces our stand-in with it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    if not settings.spec.card:
        # Kernels must stay JITFunctions, which autotuners and libraries' own decorators expect to find.
        os.environ.pop("TRITON_INTERPRET", None)


def _prepare_emulator(settings: Settings, announce: Callable[[str], None]) -> None:
    toolchain.ensure(announce)
    toolchain.ensure_later_passes(settings.cann, announce)


def _prepare_npu(settings: Settings, announce: Callable[[str], None]) -> None:
    if toolchain.triton_ascend_problem():
        toolchain.ensure(announce)


def _prepare_interpreter(settings: Settings, announce: Callable[[str], None]) -> None:
    if not settings.as_gpu:
        (toolchain.ensure_upstream if _takes_upstream(settings) else toolchain.ensure)(announce)


def _takes_upstream(settings: Settings) -> bool:
    return settings.upstream or bool(toolchain.front_end_problem())


def _emulator(settings: Settings) -> Backend:
    toolchain.activate()
    from fuzzer.backends.emulator.backend import EmulatorBackend

    return EmulatorBackend(settings)


def _interpreter(settings: Settings) -> Backend:
    if not settings.as_gpu:
        toolchain.activate(_takes_upstream(settings))
    elif not toolchain.has_own_upstream():
        raise BackendUnavailable("upstream Triton is not installed: run `pip install triton`")
    from fuzzer.backends.interpreter.backend import InterpreterBackend

    return InterpreterBackend(settings)


def _npu(settings: Settings) -> Backend:
    # A card needs the triton-ascend that goes with its CANN, so a sound one of any version comes before the pinned one.
    if toolchain.triton_ascend_problem():
        toolchain.activate()
    from fuzzer.backends.device.npu import NpuBackend
    from fuzzer.backends.standin import language

    backend = NpuBackend(settings)
    language.add_names()  # So that what was found on the emulator replays on a card that has 3.2.0.
    return backend


def _cuda(settings: Settings) -> Backend:
    from fuzzer.backends.device.cuda import CudaBackend

    return CudaBackend(settings)


# What the supervisor installs for each, and how a worker builds it.
_SET_UP = {
    NPU: (_prepare_npu, _npu),
    EMULATOR: (_prepare_emulator, _emulator),
    CUDA: (lambda settings, announce: None, _cuda),
    INTERPRETER: (_prepare_interpreter, _interpreter),
}
