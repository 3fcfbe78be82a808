"""Looks for a bug near a reproducer that now passes, since an edit may only have moved it."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from fuzzer.cases.case import Case
from fuzzer.cases.edits import Edit
from fuzzer.engine.common import traits
from fuzzer.engine.common.messages import Batch, Bucket, Description, Failure, Knowledge, Tally
from fuzzer.engine.investigation.runner import Runner
from fuzzer.engine.run.batches import run_batch

_SEARCHED_CASES = 400
_LARGEST_TILES = 4
_MOST_PICKS = 256  # Several tuners multiply.


def failures_near(runner: Runner, described: Description, case: Case, wait: bool) -> Iterator[Failure]:
    """First under each autotune config and around today's tile sizes, then in a short search of the whole target."""
    seconds, outline = runner.group.main.limits.shrink_seconds, described.outline
    deadline, tiles, picks = time.monotonic() + seconds, set[int](), 1

    def tried(near: Case) -> Iterator[Failure]:
        nonlocal picks
        for pick in itertools.count():
            if pick == picks or (near is not case and time.monotonic() > deadline):
                return
            # Half of a case's seed picks the config, and its lowest bit the poison.
            if picked := runner.fit(replace(near, seed=near.seed + 2 * pick), Edit()):
                outcome = runner.run(picked, wait=wait)
                picks = min(max(picks, outcome.tuner_configs), _MOST_PICKS)
                tiles.update(outcome.tiles)
                for fault in (*outcome.faults, *outcome.shadowed):
                    yield Failure(traits.bucket_of(fault, picked, outline, outcome.tiles), fault, picked)

    yield from tried(case)
    for near in _neighbours(runner.fit, described, case, tiles):
        if time.monotonic() > deadline:
            break
        yield from tried(near)
    tally, hits, deadline = Tally(), Counter[Bucket](), time.monotonic() + seconds
    knowledge = Knowledge(described.landmarks.with_tiles(sorted(tiles)))
    for seed in range(_SEARCHED_CASES):
        if (left := _SEARCHED_CASES - tally.attempts - tally.untested.total()) <= 0 or time.monotonic() > deadline:
            return
        batch = Batch(runner.target, seed, left, deadline - time.monotonic(), tally, knowledge, hits)
        report = run_batch(runner.group.main, batch, outline, None)
        yield from report.failures
        tally.add(report.tally)
        hits += report.hits


def _neighbours(
    fit: Callable[[Case, Edit], Case | None], described: Description, case: Case, tiles: set[int]
) -> Iterator[Case]:
    """With the reproducer's values, which the bug may need, and with others, since most of those are zeros."""
    edges = {tile * times + step for tile in sorted(tiles)[-_LARGEST_TILES:] for times in (1, 2) for step in (-1, 0, 1)}
    edits = [Edit({name: option}) for name, options in described.outline.choices.items() for option in options]
    for name, size in traits.integers(case, described.outline).items():
        edits += [Edit({name: each}) for each in sorted({size + 1, 2 * size, 2 * size + 1, 4 * size + 1, *edges})]
    for near in filter(None, (fit(case, edit) for edit in [Edit(), *edits])):
        yield near
        yield from filter(None, (fit(near, Edit(traits.perturbed(near, scale))) for scale in (1, 16)))
