"""The valid calls of each operator, which another process takes from PyTorch's OpInfo and leaves in the cache."""

import json
import math
import os
import re
import subprocess
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from fuzzer.backends import toolchain
from fuzzer.errors import TargetError
from fuzzer.portable import python_command

_START = "from fuzzer.libraries.opinfo.main import main; main()"
_MOST_PROCESSES, _OPERATORS_PER_PROCESS = 8, 60
_OF_MEMORY = re.compile(r"(^|_)(empty|resize|as_strided|set_$|is_set_to|sym_|reshape_alias|pin_memory|record_stream)")


def is_backward(operator: str) -> bool:
    return "_backward" in operator


def why_none(operator: str) -> str:
    if _OF_MEMORY.search(operator):
        return "its result depends on how memory is laid out, or is left undefined"
    if is_backward(operator):
        return "no sample in PyTorch's OpInfo reaches it in a backward pass on the CPU"
    return "PyTorch's OpInfo has no sample that reaches it on the CPU"


def of(operator: str) -> list[dict[str, Any]]:
    gather([operator])
    seeds: list[dict[str, Any]] = [] if _OF_MEMORY.search(operator) else json.loads(_file(operator).read_bytes())
    return seeds


def gather(operators: Iterable[str]) -> None:
    """Starting takes seconds, so it pays to ask for all at once."""
    wanted = [name for name in operators if not (_OF_MEMORY.search(name) or _file(name).exists())]
    if not wanted:
        return
    _folder().mkdir(parents=True, exist_ok=True)
    with FileLock(_folder() / ".lock"):
        missing = [name for name in wanted if not _file(name).exists()]
        count = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, math.ceil(len(missing) / _OPERATORS_PER_PROCESS))
        parts = [missing[len(missing) * place // count : len(missing) * (place + 1) // count] for place in range(count)]
        with ThreadPoolExecutor(_MOST_PROCESSES) as threads:
            list(threads.map(_read_opinfo, parts))


def _read_opinfo(operators: list[str]) -> None:
    command = [*python_command(_START), str(_folder()), *operators]
    # OpInfo looks for a card as it is imported.
    done = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    if done.returncode:
        raise TargetError(f"cannot read PyTorch's OpInfo: {done.stderr.strip().rpartition(chr(10))[2]}")


def _file(operator: str) -> Path:
    return _folder() / f"{operator}.json"


@cache
def _folder() -> Path:
    here = Path(__file__).parent
    code = b"".join(path.read_bytes() for path in [here / "forms.py", *sorted(here.glob("opinfo/*.py"))])
    return toolchain.cache_root() / "opinfo" / f"{torch.__version__}-{zlib.crc32(code):08x}"
