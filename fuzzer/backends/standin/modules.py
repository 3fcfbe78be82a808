"""The modules `torch_npu` and `torch.npu`: one card, whose work is always finished.

What a library needs to import or ask goes into the table in `install`, under the module's full name.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from fuzzer.backends.standin.registry import register
from fuzzer.errors import Unsupported

card = SimpleNamespace(soc=None)

# A plausible size for launchers that plan by it. Nothing enforces it.
_MEMORY_BYTES = 64 * 2**30
_MEMORY_COUNTERS = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")


def _nothing(*args: object, **kwargs: object) -> None:
    """Stands for a setting that changes nothing here, or a wait for work that is already done."""


def _no_context(*args: object, **kwargs: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


class Event:
    def __init__(self, *args: object, **options: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    synchronize = wait = _nothing


class Stream:
    npu_stream = 0

    def __init__(self, *args: object, **options: object) -> None:
        self.device = torch.device("npu")

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    query = Event.query
    synchronize = wait_event = wait_stream = _nothing


def _properties(device: object = None) -> SimpleNamespace:
    return SimpleNamespace(
        name=card.soc.name,
        total_memory=_MEMORY_BYTES,
        cube_core_num=card.soc.cube_cores,
        vector_core_num=card.soc.vector_cores,
    )


def _needs_card(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise Unsupported(f"torch_npu.{name} needs a card")

    return refuse


def _missing_from_torch_npu(name: str) -> Callable[..., NoReturn]:
    """CANN's own operators can be imported, since a file may use them in only some of its functions."""
    if name.startswith(("npu_", "_npu_")):
        return _needs_card(name)
    raise AttributeError(f"the CPU stand-in for torch_npu has no '{name}'")


def _missing_from_profiler(name: str) -> NoReturn:
    if name.startswith("_") and name != "_ExperimentalConfig":
        raise AttributeError(name)
    raise Unsupported("torch_npu.profiler needs a card")


def install() -> None:
    stream = Stream()
    utils = {
        "set_device": _nothing,
        "synchronize": _nothing,
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "get_device_name": lambda device=None: card.soc.name,
        "get_device_properties": _properties,
        "get_device_capability": _nothing,
        "is_support_inf_nan": lambda: True,
        "is_bf16_supported": lambda: True,
        "current_stream": lambda device=None: stream,
        "default_stream": lambda device=None: stream,
        "set_stream": _nothing,
        "device": _no_context,
        "device_of": _no_context,
        "stream": _no_context,
    }
    npu = {
        **utils,
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "Event": Event,
        "Stream": Stream,
        # Tensors "on the card" draw from the CPU's generator.
        "manual_seed": torch.default_generator.manual_seed,
        "manual_seed_all": torch.default_generator.manual_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": lambda device=None: (_MEMORY_BYTES, _MEMORY_BYTES),
        "config": SimpleNamespace(allow_internal_format=False),
        "matmul": SimpleNamespace(allow_hf32=False),
        "conv": SimpleNamespace(allow_hf32=True),
        **dict.fromkeys(_MEMORY_COUNTERS, lambda device=None: 0),
        **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), _nothing),
        **dict.fromkeys(("init", "empty_cache", "set_compile_mode", "set_option", "set_op_timeout_ms"), _nothing),
    }
    table: dict[str, dict[str, Any]] = {
        "torch_npu": {
            "__version__": f"{torch.__version__.partition('+')[0]}+cpu",
            "__getattr__": _missing_from_torch_npu,
        },
        "torch_npu.npu": npu,
        "torch_npu.npu.utils": utils,
        "torch_npu.npu.amp": {
            "autocast": lambda enabled=True, dtype=None, **options: torch.autocast("npu", dtype, enabled, **options),
            "custom_fwd": functools.partial(torch.amp.custom_fwd, device_type="npu"),
            "custom_bwd": functools.partial(torch.amp.custom_bwd, device_type="npu"),
        },
        "torch_npu.profiler": {"__getattr__": _missing_from_profiler},
    }
    for name, members in table.items():
        register(name, members)
    torch.__dict__["npu"] = sys.modules["torch.npu"] = sys.modules["torch_npu.npu"]
