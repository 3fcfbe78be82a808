"""As a script, runs pytest once for each argument, in forks that share one import of torch as a run's workers do."""

import gc
import importlib
import os
import shlex
import sys

import pytest

# Each of these costs a session up to a second, most of it in collecting garbage.
LEAN = ("-p", "no:hypothesispytest", "-p", "no:unraisableexception", "-p", "no:cacheprovider")

if __name__ == "__main__":
    gc.disable()
    importlib.import_module("torch")
    for arguments in sys.argv[1:]:
        if not os.fork():
            code = pytest.main([*LEAN, "-p", "no:xdist", *shlex.split(arguments)])
            print(f"exit code {code:d}")
            sys.stdout.flush()
            os._exit(0)
        os.wait()
    os._exit(0)  # Tearing torch down takes a second.
