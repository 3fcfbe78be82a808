"""Memory that repeats a few values. A huge tensor maps the same pages again and again, and so takes almost none."""

import ctypes
import math
import mmap
import os

import numpy as np

from fuzzer.dtypes import Array

PERIOD = 1021  # A prime, so that an offset that is wrong by a power of two finds another value.
LEAST_PERIODIC = 1 << 16  # Elements.
MOST_MAPPED_BYTES = 1 << 35  # For one case. A process may have about 65,000 mappings.
_MOST_FILLED_BYTES = 1 << 25
_LEAST_CHUNK_BYTES = 1 << 22
# Linux's values, which Python does not name, or only from 3.13 on.
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000

_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.restype, _mmap.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def untouched_pages(size: int) -> mmap.mmap:
    """Zeroed address space, which takes memory only where it is touched."""
    pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    return pages


def repeated(period: Array, count: int) -> Array:
    """Fresh, writable and aligned bytes for so many elements."""
    size, data = count * period.itemsize, period.view(np.uint8)
    chunk = math.lcm(period.nbytes, mmap.PAGESIZE)
    chunk *= -(-_LEAST_CHUNK_BYTES // chunk)
    memory = np.frombuffer(untouched_pages(-(-size // chunk) * chunk), np.uint8)
    if size <= _MOST_FILLED_BYTES:
        memory[: -(-size // data.size) * data.size].reshape(-1, data.size)[:] = data
    elif data.any():
        with os.fdopen(os.memfd_create("period"), "wb") as file:
            file.write(data.tobytes() * (chunk // data.size))
            file.flush()
            flags, access = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE, mmap.PROT_READ | mmap.PROT_WRITE
            for address in range(memory.ctypes.data, memory.ctypes.data + memory.size, chunk):
                if _mmap(address, chunk, access, flags, file.fileno(), 0) != address:
                    raise MemoryError(os.strerror(ctypes.get_errno()))
    return memory[:size]
