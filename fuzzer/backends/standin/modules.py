"""The modules `torch_npu` and `torch.npu`: one card, whose work is always finished.

What a library needs to import or ask goes into the table in `install`, under the module's full name.
"""

import collections
import contextlib
import functools
import importlib.machinery
import sys
import time
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch

from fuzzer.backends.standin import allocator, generators, operators, wrappers
from fuzzer.backends.standin.registry import register
from fuzzer.errors import Unsupported

card = SimpleNamespace(soc=None)

# A plausible size for launchers that plan by it. Nothing enforces it.
_MEMORY_BYTES = 64 * 2**30
_MEMORY_COUNTERS = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
# torch_npu's numbers. The chips after these share one.
_SOC_VERSIONS = {
    "910B1": 220,
    "910B2": 221,
    "910B2C": 222,
    "910B3": 223,
    "910B4": 224,
    "910_9391": 250,
    "910_9392": 251,
}
_SOC_VERSIONS |= {"910_9381": 252, "910_9382": 253, "910_9372": 254, "910_9362": 255}
_LATER_SOC_VERSION = 260
_TRANSFER = "torch_npu.contrib.transfer_to_npu"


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


class Stream(torch.Stream):
    npu_stream = 0

    def __new__(cls, *args: object, **options: object) -> "Stream":
        return super().__new__(cls, allocator.NPU)

    __init__ = _nothing

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record()
        return event

    query = Event.query
    synchronize = wait_event = wait_stream = _nothing


class NPUGraph:
    """Libraries name it in annotations."""

    def __init__(self, *args: object, **options: object) -> None:
        raise Unsupported("capturing a graph needs a card")


def _core_counts(device: object = None) -> dict[str, int]:
    return {"cube_core_num": card.soc.cube_cores, "vector_core_num": card.soc.vector_cores}


def _properties(device: object = None) -> SimpleNamespace:
    """torch_npu has CUDA's fields too, and leaves them empty."""
    of_cuda = "major minor is_multi_gpu_board is_integrated multi_processor_count max_threads_per_multi_processor"
    empty = dict.fromkeys([*of_cuda.split(), "warp_size", "regs_per_multiprocessor", "gcnArchName"])
    return SimpleNamespace(name=card.soc.name, total_memory=_MEMORY_BYTES, **_core_counts(), **empty)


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


class _TransferToNpu:
    """Importing that module turns `torch.cuda` and the name "cuda" into the card's."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        return importlib.machinery.ModuleSpec(name, self) if name == _TRANSFER else None  # type: ignore[arg-type]

    create_module = _nothing

    def exec_module(self, module: ModuleType) -> None:
        wrappers.pose_as_cuda()
        for ours, theirs in (("torch.npu", torch.cuda), ("torch_npu.npu.amp", torch.cuda.amp)):
            members = vars(sys.modules[ours]).items()
            vars(theirs).update({name: each for name, each in members if name[0] != "_" and name != "amp"})


def install() -> None:
    stream, generator = functools.cache(Stream), generators.default  # There can be none before the device.
    # `torch.accelerator` has these too, and would ask the device for a C++ allocator.
    memory = {
        **dict.fromkeys(_MEMORY_COUNTERS, lambda device=None: 0),
        **dict.fromkeys(("empty_cache", "reset_peak_memory_stats", "reset_accumulated_memory_stats"), _nothing),
        "memory_stats": lambda device=None: collections.defaultdict(int),
    }
    memory_info = {"get_memory_info": lambda device=None: (_MEMORY_BYTES, _MEMORY_BYTES)}
    vars(torch.accelerator.memory).update(memory | memory_info)
    vars(torch.accelerator).update(memory | memory_info, synchronize=_nothing)
    utils = {
        "set_device": _nothing,
        "synchronize": _nothing,
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "get_device_name": lambda device=None: card.soc.name,
        "get_device_properties": _properties,
        "get_device_capability": _nothing,
        "is_support_inf_nan": lambda: True,
        "is_bf16_supported": lambda *args, **options: True,
        "get_soc_version": lambda: _SOC_VERSIONS.get(card.soc.name.removeprefix("Ascend"), _LATER_SOC_VERSION),
        "current_stream": lambda device=None: stream(),
        "default_stream": lambda device=None: stream(),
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
        "ExternalEvent": Event,
        "Stream": Stream,
        "NPUGraph": NPUGraph,
        "_is_in_bad_fork": lambda: False,
        "get_amp_supported_dtype": lambda: [torch.float16, torch.bfloat16, torch.float32],
        "get_device_limit": _core_counts,
        "default_generators": (generator,),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), lambda seed: _nothing(generator.manual_seed(int(seed)))),
        **dict.fromkeys(("seed", "seed_all"), lambda: _nothing(generator.seed())),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: _nothing(generator.set_state(state)),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state_all": lambda states: _nothing(generator.set_state(*states)),
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": memory_info["get_memory_info"],
        "config": SimpleNamespace(allow_internal_format=False),
        "matmul": SimpleNamespace(allow_hf32=False),
        "conv": SimpleNamespace(allow_hf32=True),
        **memory,
        **dict.fromkeys(("init", "reset_max_memory_allocated"), _nothing),
        **dict.fromkeys(("set_compile_mode", "set_option", "set_op_timeout_ms"), _nothing),
        # Not torch_npu's. Exported tests use them where they are.
        "poisoned": allocator.poisoned,
        "own_operators": operators.OwnOperators,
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
        "torch_npu.contrib": {},
        "torch_npu.profiler": {"__getattr__": _missing_from_profiler},
        "torch_npu.profiler.dynamic_profile": {name: _needs_card(f"profiler.{name}") for name in ("init", "step")},
        "torch_npu._C": {"_NPUTaskGroupHandle": NPUGraph},
        "torch_npu.op_plugin": {},
        "torch_npu.op_plugin.atb": {},
        "torch_npu.op_plugin.atb._atb_ops": {"_register_atb_extensions": _nothing},
    }
    for name, members in table.items():
        register(name, members)
    sys.meta_path.append(_TransferToNpu())
