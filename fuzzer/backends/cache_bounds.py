"""Keeps all the compile caches together within a size, those of older toolchains too."""

import contextlib
import re
import shutil
import time
from pathlib import Path

from fuzzer.backends.registry import BACKENDS

MOST_BYTES = 4 << 30
HOUR = 3600
# The cache may have been moved to a folder that holds other things.
_OURS = re.compile(f"({'|'.join(BACKENDS)})-[0-9a-f]{{12}}")


def prune_hourly(root: Path, most_bytes: int = MOST_BYTES) -> None:
    """The oldest entries go. The last hour's stay, since other workers may be loading them."""
    mark, recently = root / ".pruned", time.time() - HOUR
    with contextlib.suppress(OSError):  # Another worker is at it too, or there is no cache yet.
        if mark.exists() and mark.stat().st_mtime > recently:
            return
        mark.touch()
        caches = (folder for folder in root.iterdir() if _OURS.fullmatch(folder.name))
        entries = [(entry.stat().st_mtime, entry) for cache in caches for entry in cache.iterdir() if entry.is_dir()]
        total = 0
        for changed, entry in sorted(entries, reverse=True):
            total += sum(file.stat().st_size for file in entry.rglob("*"))
            if total > most_bytes and changed < recently:
                shutil.rmtree(entry, ignore_errors=True)
