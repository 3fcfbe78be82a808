"""Runs generated programs and stored ones on a crew, within the time that a hunt has."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fuzzer.engine.compiler.patience import FRONT_END_SECONDS, compile_limit
from fuzzer.engine.compiler.requests import Try
from fuzzer.engine.lab import Crew, Lab
from fuzzer.engine.messages import Address, Outcome
from fuzzer.engine.supervisor import Died
from fuzzer.programs.reducing.reducer import Candidate
from fuzzer.programs.target_file import target_source
from fuzzer.programs.vetting import TARGET, vet, written


class Overdue(Exception):
    """The run's time is up."""


class Desk(NamedTuple):
    crew: Crew
    folder: Path  # For the files of reduced programs.
    deadline: float

    def run(self, candidate: Candidate, later_passes: bool, seconds: float = FRONT_END_SECONDS) -> Outcome:
        if time.monotonic() > self.deadline:
            raise Overdue
        program, evaluation = candidate.specimen.program, candidate.evaluation
        vet(target_source(program, evaluation, with_values=False))  # It may have come from a corpus.
        return attempt(self.crew, Try(program, [evaluation], later_passes), seconds)[0]

    def lab(self, source: str) -> Lab:
        """For a program as it is stored."""
        return Lab(self.crew, Address(written(source, self.folder), TARGET), compile_limit(self.crew))


def attempt(crew: Crew, request: Try, seconds: float = FRONT_END_SECONDS) -> list[Outcome]:
    """Whatever it does to the worker."""
    try:
        outcomes = crew.main.ask(replace(request, compile_seconds=compile_limit(crew, seconds)))
    except Died as death:
        outcomes = [death.outcome()]
    if any(fault.fatal for outcome in outcomes for fault in outcome.faults):
        crew.main.retire()
    return outcomes
