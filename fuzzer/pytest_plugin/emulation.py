"""`--npu-emulator`: sets the emulator and the stand-in card up for a pytest session."""

import contextlib
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

from fuzzer.backends import launches, releases, selection, socs, toolchain
from fuzzer.backends.interface import FOR_TESTS, NO_CALL, Settings
from fuzzer.errors import NpufuzzError
from fuzzer.pytest_plugin.checks import Emulation
from fuzzer.pytest_plugin.notices import say_at_once

if TYPE_CHECKING:
    from fuzzer.backends.emulator.backend import EmulatorBackend


def start(config: pytest.Config, soc: str | None, cann: str | None, warn_only: bool) -> None:
    try:
        chip = socs.find(soc or socs.DEFAULT)
        selection.choose("emulator", partial(say_at_once, config), cann)
        backend = cast("EmulatorBackend", selection.load(Settings("emulator", chip.name, cann=releases.find(cann))))
        launches.require_attribute(sys.modules["triton.compiler"].CompiledKernel, "launch_enter_hook")
    except NpufuzzError as error:
        raise pytest.UsageError(f"--npu-emulator: {error}") from None
    # These import torch and triton, which had to wait for the toolchain.
    from triton.compiler import CompiledKernel

    from fuzzer.backends.standin import allocator

    backend.driver.redoing = FOR_TESTS if cann else None
    _extend_to_children(chip.name, cann)
    session = contextlib.ExitStack()
    session.enter_context(allocator.poisoned(NO_CALL.poison))
    config.add_cleanup(session.close)
    emulation = Emulation(backend, warn_only)
    config.pluginmanager.register(emulation, "npufuzz-emulation")
    sys.modules["torch.npu"].__dict__["confine_to_view"] = emulation.confine_to_view
    if not warn_only:
        CompiledKernel.launch_enter_hook = emulation.refuse_as_a_card_would
    if not config.pluginmanager.has_plugin("xdist"):
        config.pluginmanager.register(_WithoutXdist(), "npufuzz-worker-id")


def _extend_to_children(soc: str, cann: str | None) -> None:
    """Some tests run a script, as those of `device_print` do to catch its output."""
    compiler = [entry for entry in sys.path if Path(entry) == toolchain.private_folder()]
    folders = [str(Path(__file__).with_name("for_children")), *compiler[:1], os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ["NPUFUZZ_PYTEST_SOC"], os.environ["NPUFUZZ_PYTEST_CANN"] = soc, cann or ""


class _WithoutXdist:
    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        """xdist's fixture, by which Ascend test suites choose a card."""
        return "master"
