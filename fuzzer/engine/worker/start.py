"""The fork server's first step. With an empty cache, a fork builds the run-time library during torch's import."""

import os
from contextlib import suppress

from fuzzer.backends import toolchain
from fuzzer.errors import BackendUnavailable


def start() -> None:
    builder = _build_library()
    from fuzzer.engine.worker.main import main

    if builder:
        os.waitpid(builder, 0)
    main()


def _build_library() -> int | None:
    """If this fails, a worker that needs the library tries again, and says what is wrong."""
    with suppress(BackendUnavailable, OSError):
        if any(toolchain.runtime_cache().glob("*.o")):
            return None
        if pid := os.fork():
            return pid
        try:
            from fuzzer.backends.emulator.runtime import library

            library.object_code(library.cache_file())
        finally:
            os._exit(0)
    return None
