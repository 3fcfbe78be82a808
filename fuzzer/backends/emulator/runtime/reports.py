"""Keeps the first report of each check at each site, so that one fault hides no other. Native code."""

from typing import cast

from fuzzer.backends.emulator.native.subset import inlined
from fuzzer.backends.emulator.runtime.records import BOUNDS, CHECKS, NOBODY, REPORT_BYTES, SCRATCH, Report, State


@inlined
def report_of(state: State, site: int, check: int) -> Report:
    return cast(Report, state.reports + (site * CHECKS + check) * REPORT_BYTES)


def report(state: State, site: int, check: int, region: int, where: int, size: int, other: int) -> None:
    entry = report_of(state, site, check)
    if not entry.fired:
        if check == BOUNDS:
            state.overran = 1
        state.reported += 1
        entry.fired = state.reported
        entry.program = state.program
        entry.region = region
        entry.where = where
        entry.size = size
        entry.other = other


def report_scratch(state: State, site: int, index: int) -> None:
    report(state, site, SCRATCH, NOBODY, index, 1, NOBODY)
