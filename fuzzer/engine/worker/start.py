"""The fork server's first steps. LLVM works without Python's lock, so it builds our library during torch's import."""

import threading
from contextlib import suppress
from importlib import import_module

# What the workers of every Triton need.
_MODULES = ("emulator.later.launching", "emulator.lowering.kernel", "interpreter.lowering.kernel")


def start() -> None:
    builder = threading.Thread()
    with suppress(Exception):  # A worker that needs the library tries again, and says what is wrong.
        from fuzzer.backends.emulator.runtime import library

        builder = threading.Thread(target=library.object_code, args=[library.cache_file()])
    builder.start()
    from fuzzer.engine.worker.main import main

    with suppress(Exception):
        for name in _MODULES:
            import_module(f"fuzzer.backends.{name}")
    builder.join()  # A fork must not inherit its locks.
    main()
