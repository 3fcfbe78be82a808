"""All that an Ascend library expects of its host, with every tensor on the CPU. See docs/pytest.md.

`placement` teaches torch the device name "npu", and `modules` is torch_npu. Both wrap single functions: a torch
function mode would tax every operation of every launcher and reference. `cann` and `driver` describe the chip,
`language` has Triton's newer names, and `detection` answers those who ask a third party whether there is a card.
"""

import functools

from fuzzer.backends import socs
from fuzzer.backends.standin import cann, detection, language, modules, placement


def install(soc: str) -> None:
    """Makes this process look like a host with one card of that SoC, for good. A later call changes the SoC."""
    modules.card.soc = socs.find(soc)
    cann.export_ub_size()
    _install_once()


@functools.cache
def _install_once() -> None:
    placement.install()
    modules.install()
    cann.install()
    language.install()
    detection.install()
