"""Bounds Triton's two caches of compiled kernels, which otherwise grow for as long as a fuzzer finds new variants."""

import contextlib
import os
import shutil
import uuid
from collections import OrderedDict
from pathlib import Path
from typing import Any

# A variant takes about 100 kB in memory and 40 kB on disk. Loading one again takes a few milliseconds.
MOST_LOADED = 256
MOST_STORED = 4096
_LOADS_BETWEEN_PRUNINGS = 128


class Variants:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded: OrderedDict[str, Any] = OrderedDict()  # Each kernel's JIT function, least recently run first.
        self._loads = 0

    def use(self, key: str, function: Any) -> None:
        """Notes a launch of the variant with this hash."""
        if key in self._loaded:
            self._loaded.move_to_end(key)
            return
        self._loaded[key] = function
        if len(self._loaded) > MOST_LOADED:
            _unload(*self._loaded.popitem(last=False))
        self._loads += 1
        if self._loads % _LOADS_BETWEEN_PRUNINGS == 1:
            self._prune()

    def _prune(self) -> None:
        """Removes the oldest entries. Other workers share the folder, and may be doing the same."""
        with contextlib.suppress(FileNotFoundError):
            entries = [entry for entry in os.scandir(self._folder) if _is_variant(entry)]
            if len(entries) > MOST_STORED:
                for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[:-MOST_STORED]:
                    shutil.rmtree(entry, ignore_errors=True)


def put(manager: Any, data: object, filename: str, binary: bool = True) -> str:
    """In place of Triton's, which makes and removes a folder for each file. On some disks that takes 3 ms."""
    draft = Path(manager.cache_dir, f"tmp.{uuid.uuid4()}")
    draft.parent.mkdir(parents=True, exist_ok=True)  # Another worker may have pruned it.
    draft.write_bytes(data) if isinstance(data, bytes) else draft.write_text(str(data))
    return str(draft.replace(draft.with_name(filename)))


def _is_variant(entry: os.DirEntry[str]) -> bool:
    """Triton names each by a SHA-256 in base 64, or in later releases 32."""
    return len(entry.name) in (43, 52) and entry.is_dir()


def _unload(key: str, function: Any) -> None:
    by_device = getattr(function, "device_caches", None)
    for kernels in function.cache.values() if by_device is None else [each[0] for each in by_device.values()]:
        for name in [name for name, kernel in kernels.items() if kernel.hash == key]:
            del kernels[name]
