"""Every kernel gets its check against the chip's limits, whatever becomes of the worker that launched it."""

import math
import threading
from contextlib import closing

from commands import KNOWN_BUGS

from fuzzer.backends.interface import Settings
from fuzzer.engine.common.messages import Address, AwaitChecks, Batch
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import local_group
from fuzzer.limits import Limits


def test_two_workers_that_launched_one_kernel_leave_no_case_unanswered():
    target, awaited = Address(KNOWN_BUGS / "compiler" / "block_order_wrong_axis.py", "valid"), {}
    with closing(ForkServer()) as fork_server:
        worker = local_group(fork_server, Settings("emulator", cold=True), Limits(), threading.Event()).main
        for seed in (1, 2):
            worker.retire()
            awaited |= worker.ask(Batch(target, seed, 1, 600)).awaited
        assert worker.ask(AwaitChecks(target, awaited, math.inf, credit=0)).answered == awaited.keys() != set()
        worker.retire()
