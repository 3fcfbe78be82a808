"""Settles which back end a command uses, and builds it in a worker. Importing this module imports no torch."""

import os
from collections.abc import Callable
from dataclasses import replace

from fuzzer.backends import cache_bounds, launches, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.interface import CARD_BACKENDS, Backend, Settings
from fuzzer.errors import BackendUnavailable

NAMES = ("auto", "npu", "emulator", "cuda", "interpreter")


def require_known(name: str) -> None:
    if name not in NAMES:
        raise BackendUnavailable(f"there is no back end {name!r}: choose from {', '.join(NAMES)}")


def choose(name: str, announce: Callable[[str], None]) -> str:
    """The back end to use for `name`, with whatever it needs installed."""
    require_known(name)
    if name == "auto":
        cards = presence.cards("npu")
        name = "npu" if cards.names else "emulator"
        found = f"Found {cards}" if cards.names else f"No Ascend card ({cards.why_none})"
        announce(f"{found}: using the {name} back end")
    if name == "emulator":
        _require_llvmlite()
        toolchain.ensure(announce)
    elif name == "interpreter":
        _prepare_interpreter(announce)
    else:
        presence.require(name)
        if name == "npu" and toolchain.triton_ascend_problem():
            toolchain.ensure(announce)
    return name


def load(settings: Settings) -> Backend:
    """Builds the back end. Call it once in a fresh process, before torch is imported."""
    # Otherwise torch imports torch_npu, which fails without CANN and displaces our stand-in with it.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    cache_bounds.prune_hourly(toolchain.cache_root())
    if settings.name not in CARD_BACKENDS:
        # Kernels must stay JITFunctions, which autotuners and libraries' own decorators expect to find.
        os.environ.pop("TRITON_INTERPRET", None)
    builders = {"npu": _npu, "cuda": _cuda, "emulator": _emulator, "interpreter": _interpreter}
    if settings.name not in builders:
        raise BackendUnavailable(f"there is no back end {settings.name!r}: choose from {', '.join(builders)}")
    backend = builders[settings.name](settings)
    launches.instrument()
    return backend


def _require_llvmlite() -> None:
    if toolchain.package_folder("llvmlite") is None:
        raise BackendUnavailable("the emulator needs llvmlite: run `pip install llvmlite`")


def _prepare_interpreter(announce: Callable[[str], None]) -> None:
    try:
        toolchain.ensure(announce)
    except BackendUnavailable as error:
        if toolchain.package_folder("triton") is None:
            raise
        announce(f"Using this environment's own Triton, since {error}")


def _emulator(settings: Settings) -> Backend:
    _require_llvmlite()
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
    presence.require_software("npu")
    # A card needs the triton-ascend that goes with its CANN, so a sound one of any version comes before the pinned one.
    if toolchain.triton_ascend_problem():
        toolchain.activate()
    from fuzzer.backends.device.npu import NpuBackend
    from fuzzer.backends.standin import language

    backend = NpuBackend(settings)
    language.install()  # So that what was found on the emulator replays on a card that has 3.2.0.
    return backend


def _cuda(settings: Settings) -> Backend:
    presence.require_software("cuda")
    from fuzzer.backends.device.cuda import CudaBackend

    return CudaBackend(settings)
