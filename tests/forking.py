"""Processes for tests that need a back end of their own. They are forked from one that has imported torch already."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from fuzzer.backends import toolchain

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "fuzzer.engine.worker.main"])


def fresh_process():
    """It has imported no Triton. Its environment is that of the time of the first call."""
    return ProcessPoolExecutor(1, _CONTEXT, _leave_off_the_path, [str(toolchain.private_folder().parents[1])])


def _leave_off_the_path(folder):
    """The toolchain is inherited if another test has activated it."""
    sys.path[:] = [each for each in sys.path if not each.startswith(folder)]
