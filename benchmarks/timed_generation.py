"""For side_by_side.py: runs `npufuzz compiler`, and then prints its kernels for each CPU second of search."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from checkouts import cpu_seconds

from fuzzer.cli import app

_JOBS = {"fuzzer.engine.compiler.job": "GeneratedJob", "fuzzer.engine.compiler.hunt": "Hunt"}  # Now, and in 71ae9c9.


def main() -> None:
    is_front_end, kernels = sys.argv.pop(1) == "front-end", int(sys.argv[sys.argv.index("--cases") + 1])
    module = import_module(next(filter(find_spec, _JOBS)))
    job, attempt = getattr(module, _JOBS[module.__name__]), module.attempt
    reducing, tried, seconds = job._reducing, 0, 0.0

    def timed_attempt(group: object, request: object) -> object:
        """From the start of the first to the start of the last, which holds as many draws as tries."""
        nonlocal tried, seconds
        tried += 1
        seconds += -cpu_seconds() if tried == 1 else cpu_seconds() if tried == kernels else 0
        return attempt(group, replace(request, later_passes=False) if is_front_end else request)

    @contextmanager
    def not_timed(*arguments: object) -> Iterator[object]:
        nonlocal seconds
        before = cpu_seconds()
        with reducing(*arguments) as runner:
            yield runner
        seconds -= (cpu_seconds() - before) * (tried < kernels)

    module.attempt, job._reducing = timed_attempt, not_timed
    try:
        app.main()
    finally:
        if tried >= kernels:
            print((kernels - 1) / seconds)


if __name__ == "__main__":
    main()
