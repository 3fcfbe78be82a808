"""A stand-in for torch_npu that keeps every tensor on the CPU, so that Ascend launchers and tests run with no card.

`placement` teaches torch the device name "npu"; `modules` holds what can be imported and asked. Both wrap single
functions: a torch function mode would tax every operation of every launcher and reference.
"""

import functools

from fuzzer.backends import socs
from fuzzer.backends.standin import modules, placement


def install(soc: str) -> None:
    """Makes this process look like a host with one card of that SoC, for good. A later call changes the SoC."""
    modules.card.soc = socs.find(soc)
    _install_once()


@functools.cache
def _install_once() -> None:
    placement.install()
    modules.install()
