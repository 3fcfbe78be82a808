"""One compiled kernel under one release of the later passes: its check, its IR after each pass, and its launch."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.program import Conditions, Program
from fuzzer.backends.emulator.later.changes import changed_lines
from fuzzer.backends.emulator.later.limits import LimitChecker, OnDemand
from fuzzer.backends.emulator.later.locations import site_of
from fuzzer.backends.emulator.later.programs import LOOP_PASS, Dump, Programs, Source
from fuzzer.backends.emulator.mlir import Op
from fuzzer.backends.interface import Check, Execution, GuiltyPass, LastStage
from fuzzer.backends.socs import Soc
from fuzzer.dtypes import Array, widened
from fuzzer.errors import Unsupported
from fuzzer.faults import Artifact, Site, Stage

_MOST_PROGRAMS = 48
_MOST_KEPT = 4096  # Values of one line.


class LaterVariant:
    def __init__(self, checker: LimitChecker, source: Source) -> None:
        self._checker, self._source = checker, source
        self._check: Check | None = None

    def check(self) -> Check:
        if self._check is None or isinstance(self._check, OnDemand):
            self._check = self._checker.check(self._source)
        return self._check

    def is_uneven(self, grid: tuple[int, int, int]) -> bool:
        """Whether the cores loop over this grid, and some have no program left for their last trip."""
        soc, source, programs = self._checker.soc, self._source, math.prod(grid)
        cores = soc.vector_cores if source.is_vector else soc.cube_cores
        return source.loops_over_grid and programs > cores and programs % cores > 0

    def last_stage(self) -> str:
        answer = self._checker.ask(self._source)
        return "" if answer.result() else answer.last_stage

    def passes(self) -> list[str]:
        return [each.name for each in _dumps(self._checker.programs, self._source)]

    def describe_pass(self, index: int) -> GuiltyPass:
        programs = self._checker.programs
        dumps = _dumps(programs, self._source)
        before, after = (programs.readable(each.module) for each in dumps[index - 1 : index + 1])
        texts = {
            Artifact.BEFORE_PASS: before,
            Artifact.AFTER_PASS: after,
            Artifact.CHANGE: changed_lines(before, after),
        }
        return GuiltyPass(dumps[index].name, {str(name): text for name, text in texts.items()})

    def refusing_pass(self) -> GuiltyPass | None:
        programs = self._checker.programs
        dump = self.check().result() and programs.refusing_pass(self._source)
        return GuiltyPass(dump.name, {str(Artifact.BEFORE_PASS): programs.readable(dump.module)}) if dump else None

    def launch(
        self,
        grid: tuple[int, int, int],
        arguments: Sequence[float | Pointer],
        others: Sequence[Pointer],
        asked: LastStage,
        execution: Execution,
    ) -> None:
        programs, source = self._checker.programs, self._source
        so_far = _dumps(programs, source)[: asked.only[1] + 1] if asked.only else []
        so_far = _dumps(programs, source)[:1] if asked.watched is Stage.FRONT_END else so_far
        module = so_far[-1].module if so_far else self.last_stage()
        if not module:
            raise Unsupported(f"the later passes print no last stage for {self._checker.soc.name}")
        conditions = Conditions(
            asked.fill,
            asked.guesses,
            asked.most_steps - execution.steps,
            loops_over_grid=any(each.name == LOOP_PASS for each in so_far) if so_far else source.loops_over_grid,
            # Earlier, a pass may yet align the rows, and the one that gives out addresses would get the blame.
            needs_aligned_masks=self._checker.has_unchecked_masks and not so_far,
            watch=functools.partial(_keep, execution.values, source) if asked.watched else None,
        )
        try:
            report = _program(module, source, self._checker.soc, bool(asked.watched)).launch(
                grid, arguments, others, conditions
            )
        except Exception as error:  # It must not pass for the launcher's.
            raise Unsupported(f"the emulator failed at the last stage: {error!r:.300}") from error
        execution.steps += report.steps
        execution.guesses |= report.guesses
        execution.advice.update(report.advice)
        for fault in report.faults:
            execution.report(fault)


@functools.lru_cache(4)
def _dumps(programs: Programs, source: Source) -> list[Dump]:
    return programs.after_each_pass(source)


@functools.lru_cache(_MOST_PROGRAMS)
def _program(module: str, source: Source, soc: Soc, is_watched: bool) -> Program:
    return Program(module, soc, functools.partial(_site, source), is_watched)


@functools.lru_cache(1024)
def _site(source: Source, line: int) -> Site | None:
    return site_of(source.linalg, source.lines[line - 1] if 0 < line <= len(source.lines) else "", source.kernel)


def _keep(values: dict[tuple[str, int], list[Array]], source: Source, op: Op, value: Any) -> None:
    """A pass that fuses ops gives the result all their places."""
    if isinstance(value, np.ndarray | np.generic | int) and op.name != "tensor.empty":
        for site in filter(None, {_site(source, place.line) for place in op.stack}):
            kept = values.setdefault((site.file, site.line), [])
            kept += [widened(np.asarray(value))] * (len(kept) < _MOST_KEPT)
