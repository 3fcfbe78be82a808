"""`--npu-emulator`: sets the emulator and the stand-in card up for a pytest session."""

import contextlib
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

from fuzzer.backends import releases, selection, socs, toolchain
from fuzzer.backends.interface import FOR_TESTS, NO_CALL, Settings
from fuzzer.backends.registry import INTERPRETER
from fuzzer.errors import BackendUnavailable, NpufuzzError
from fuzzer.pytest_plugin.checks import Emulation
from fuzzer.pytest_plugin.notices import say_at_once

if TYPE_CHECKING:
    from fuzzer.backends.emulator.backend import EmulatorBackend


def start(config: pytest.Config, soc: str | None, cann: str | None, upstream: bool, warn_only: bool) -> None:
    name, say = INTERPRETER.name if upstream else selection.without_a_card(), partial(say_at_once, config)
    try:
        settings = Settings(name, socs.find(soc or socs.DEFAULT).name, cann=releases.find(cann), upstream=upstream)
        if name == INTERPRETER.name:
            why = toolchain.front_end_problem() or "--npu-upstream was given"
            if cann:
                raise BackendUnavailable(f"--npu-cann needs the Ascend compiler, and {why}")
            say(f"The compiler is not checked, since {why}")
            toolchain.ensure_upstream(say)
        else:
            selection.choose(name, say, cann)
        backend = cast("EmulatorBackend", selection.load(settings))
    except NpufuzzError as error:
        raise pytest.UsageError(f"--npu-emulator: {error}") from None
    from fuzzer.backends.standin import allocator  # It imports torch and triton, which had to wait for the toolchain.

    backend.driver.redoing = FOR_TESTS if cann else None
    _extend_to_children(settings, cann)
    session = contextlib.ExitStack()
    session.enter_context(allocator.poisoned(NO_CALL.poison))
    config.add_cleanup(session.close)
    emulation = Emulation(backend, warn_only)
    config.pluginmanager.register(emulation, "npufuzz-emulation")
    sys.modules["torch.npu"].__dict__["confine_to_view"] = emulation.confine_to_view
    if not warn_only:
        backend.driver.before_launch = emulation.refuse_as_a_card_would
    if not config.pluginmanager.has_plugin("xdist"):
        config.pluginmanager.register(_WithoutXdist(), "npufuzz-worker-id")


def _extend_to_children(settings: Settings, cann: str | None) -> None:
    """Some tests run a script, as those of `device_print` do to catch its output."""
    pins = (toolchain.PINNED, toolchain.PINNED_UPSTREAM)
    compiler = [entry for entry in sys.path if Path(entry) in map(toolchain.private_folder, pins)]
    folders = [str(Path(__file__).with_name("for_children")), *compiler[:1], os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.environ.update(
        NPUFUZZ_PYTEST_BACKEND=settings.name, NPUFUZZ_PYTEST_SOC=settings.soc, NPUFUZZ_PYTEST_CANN=cann or ""
    )


class _WithoutXdist:
    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        """xdist's fixture, by which Ascend test suites choose a card."""
        return "master"
