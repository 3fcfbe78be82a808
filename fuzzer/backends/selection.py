"""Settles which back end a command uses, and builds it in a worker. Importing this module imports no torch."""

import os
from collections.abc import Callable
from dataclasses import replace

from fuzzer.backends import cache_bounds, launches, registry, releases, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.interface import Backend, Settings
from fuzzer.backends.registry import CUDA, EMULATOR, INTERPRETER, NPU
from fuzzer.errors import BackendUnavailable


def choose(name: str, announce: Callable[[str], None], cann: str | None = None) -> str:
    """The back end to use for `name`, with whatever it needs installed."""
    if name == registry.AUTO:
        cards = presence.cards(NPU.name)
        name = (NPU if cards.names else EMULATOR).name
        found = f"Found {cards}" if cards.names else f"No Ascend card ({cards.why_none})"
        announce(f"{found}: using the {name} back end")
    if (spec := registry.find(name)).card:
        presence.require(name)
    if prepare := _SET_UP[spec][0]:
        prepare(announce)
    if spec is EMULATOR:
        toolchain.ensure_later_passes(releases.find(cann), announce)
    return name


def load(settings: Settings) -> Backend:
    """Builds the back end. Call it once in a fresh process, before torch is imported."""
    # Otherwise torch imports torch_npu, which fails without CANN and displaces our stand-in with it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    cache_bounds.prune_hourly(toolchain.cache_root())
    if settings.spec.card:
        presence.require_software(settings.name)
    else:
        # Kernels must stay JITFunctions, which autotuners and libraries' own decorators expect to find.
        os.environ.pop("TRITON_INTERPRET", None)
    backend = _SET_UP[settings.spec][1](settings)
    launches.instrument()
    return backend


def _prepare_emulator(announce: Callable[[str], None]) -> None:
    if toolchain.package_folder("llvmlite") is None:
        raise BackendUnavailable("the emulator needs llvmlite: run `pip install llvmlite`")
    toolchain.ensure(announce)


def _prepare_npu(announce: Callable[[str], None]) -> None:
    if toolchain.triton_ascend_problem():
        toolchain.ensure(announce)


def _prepare_interpreter(announce: Callable[[str], None]) -> None:
    try:
        toolchain.ensure(announce)
    except BackendUnavailable as error:
        if toolchain.package_folder("triton") is None:
            raise
        announce(f"Using this environment's own Triton, since {error}")


def _emulator(settings: Settings) -> Backend:
    toolchain.activate()
    from fuzzer.backends.emulator.backend import EmulatorBackend

    return EmulatorBackend(settings)


def _interpreter(settings: Settings) -> Backend:
    has_own = toolchain.package_folder("triton") is not None
    if settings.upstream and not has_own:
        raise BackendUnavailable("upstream Triton is not installed: run `pip install triton`")
    if has_own and not (toolchain.environment_suffices() or toolchain.is_installed()):
        settings = replace(settings, upstream=True)
    if not settings.upstream:
        toolchain.activate()
    from fuzzer.backends.interpreter.backend import InterpreterBackend

    return InterpreterBackend(settings)


def _npu(settings: Settings) -> Backend:
    # A card needs the triton-ascend that goes with its CANN, so a sound one of any version comes before the pinned one.
    if toolchain.triton_ascend_problem():
        toolchain.activate()
    from fuzzer.backends.device.npu import NpuBackend
    from fuzzer.backends.standin import language

    backend = NpuBackend(settings)
    language.install()  # So that what was found on the emulator replays on a card that has 3.2.0.
    return backend


def _cuda(settings: Settings) -> Backend:
    from fuzzer.backends.device.cuda import CudaBackend

    return CudaBackend(settings)


# What the supervisor installs for each, and how a worker builds it.
_SET_UP = {
    NPU: (_prepare_npu, _npu),
    EMULATOR: (_prepare_emulator, _emulator),
    CUDA: (None, _cuda),
    INTERPRETER: (_prepare_interpreter, _interpreter),
}
