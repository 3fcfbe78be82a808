"""A Triton that lacks something that we replace is refused, since the replacement would silently do nothing."""

import importlib

import pytest
from forking import fresh_process

from fuzzer.backends import selection, toolchain
from fuzzer.backends.interface import Settings
from fuzzer.errors import BackendUnavailable
from fuzzer.pytest_plugin import emulation


def start_without(module, owner, name, under_pytest):
    toolchain.activate()
    toolchain.activate = lambda *upstream: None
    holder = importlib.import_module(module)
    holder = getattr(holder, owner) if owner else holder
    delattr(holder, name)
    try:
        emulation.start(None, None, None, False, False) if under_pytest else selection.load(Settings("emulator"))
    except (BackendUnavailable, pytest.UsageError) as error:
        return str(error)


@pytest.mark.parametrize(
    ("module", "owner", "name", "under_pytest"),
    [
        ("triton.runtime", "Autotuner", "_bench", False),
        ("triton.compiler", "CompiledKernel", "_init_handles", True),
    ],
)
def test_a_renamed_attribute_is_an_error(module, owner, name, under_pytest):
    with fresh_process() as process:
        said = process.submit(start_without, module, owner, name, under_pytest).result()
    assert "this Triton is not supported" in said and said.endswith(name)
