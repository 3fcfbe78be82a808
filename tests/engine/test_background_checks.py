"""Every program gets its check against the chip's limits, whatever becomes of the worker that launched it."""

import math
import threading
from collections import Counter
from contextlib import closing

from commands import KNOWN_BUGS

from fuzzer.backends.seam import Settings
from fuzzer.engine.lab import local_crew
from fuzzer.engine.messages import Address, Knowledge, Settle, Tally, Turn
from fuzzer.engine.nursery import Nursery
from fuzzer.limits import Limits


def test_two_workers_that_launched_one_program_leave_no_case_unanswered():
    target, awaited = Address(KNOWN_BUGS / "compiler" / "block_order_wrong_axis.py", "valid"), {}
    with closing(Nursery()) as nursery:
        worker = local_crew(nursery, Settings("emulator", cold=True), Limits(), threading.Event()).main
        for seed in (1, 2):
            worker.retire()
            awaited |= worker.ask(Turn(target, seed, 1, 600, Tally(), Knowledge(), Counter(), [], frozenset())).awaited
        assert worker.ask(Settle(target, awaited, math.inf)).answered == awaited.keys() != set()
        worker.retire()
