"""Opens the pool that a command asks for."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from fuzzer.backends import selection
from fuzzer.backends.interface import Settings
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.pools import LocalPool, Pool
from fuzzer.errors import BackendUnavailable
from fuzzer.limits import Limits


def open_pool(
    settings: Settings,
    limits: Limits,
    stop: threading.Event,
    note: Callable[[str], None],
    workers: int | None = None,
    devices: Sequence[int] = (),
    ray: str | None = None,
    fork_server: ForkServer | None = None,
) -> Pool:
    """`settings` may name the back end "auto". A local pool takes over `fork_server`, if one has been started."""
    if ray is None:
        name = selection.choose(settings.name, note, settings.cann)
        return LocalPool(replace(settings, name=name), limits, stop, workers, devices, fork_server)
    if devices:
        raise BackendUnavailable("--devices chooses among this machine's cards, and with --ray the cluster chooses")
    if not find_spec("ray"):
        raise BackendUnavailable("--ray needs Ray: install npufuzz with its extra, as in `pip install '.[ray]'`")
    from fuzzer.engine.pool.ray_pool import RayPool

    return RayPool(ray, settings, limits, stop, note, workers)
