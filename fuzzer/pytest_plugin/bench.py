"""The nursery, the crew and the corpus that all of a pytest session's targets share. Each starts when first needed."""

import os
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pytest

from fuzzer.backends import selection, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.seam import CARD_BACKENDS, Settings
from fuzzer.corpus import triaged
from fuzzer.corpus.records import OPEN, Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.campaign import Campaign
from fuzzer.engine.lab import Crew, load, local_crew
from fuzzer.engine.nursery import Nursery
from fuzzer.engine.plan import Plan, RunResult
from fuzzer.engine.replay import Replayed, replay
from fuzzer.limits import Limits
from fuzzer.pytest_plugin.notices import say_at_once
from fuzzer.pytest_plugin.settings import read_settings
from fuzzer.targets.locate import select


class _Transcript:
    """pytest shows it with a failure."""

    def note(self, text: str) -> None:
        print(text)

    def found(self, finding: Finding) -> None:
        """The test's own report has it."""


@dataclass
class _Loan:
    """A workforce of one crew, which outlives the run."""

    settings: Settings
    waiting: list[Crew]
    can_grow: bool = False

    def recruits(self) -> list[Crew]:
        crews, self.waiting = self.waiting, []
        return crews

    def close(self) -> None:
        """The bench does that."""


class Bench(ExitStack):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self.settings, self._config = read_settings(config), config
        self._stop, self._transcript = threading.Event(), _Transcript()

    @cached_property
    def _nursery(self) -> Nursery:
        with pytest.MonkeyPatch.context() as patch:
            for folder in reversed(self._config.getini("pythonpath")):
                patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
            return self.enter_context(closing(Nursery()))

    @cached_property
    def _crew(self) -> Crew:
        note = self._transcript.note if toolchain.is_installed() else partial(say_at_once, self._config)
        name = selection.choose(self.settings.backend, note)
        # xdist's workers take the cards in turn.
        worker = int(getattr(self._config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw"))
        card = worker % len(presence.cards(name).names) if name in CARD_BACKENDS else 0
        crew = local_crew(self._nursery, Settings(name, self.settings.soc, card), Limits(), self._stop)
        self.callback(crew.retire)
        return crew

    @cached_property
    def corpus(self) -> Corpus:
        corpus = self.enter_context(closing(Corpus(self.settings.corpus)))
        if self.settings.findings:
            corpus.load([triaged.load(file) for file in sorted(self.settings.findings.glob("*.json"))])
        return corpus

    def names(self, path: Path) -> list[str]:
        """Of the targets in a file, which only the worker imports."""
        [file] = select([str(path)])[0].files
        return list(load(self._crew.main, file))

    def fuzz(self, path: Path, name: str, fail_fast: bool) -> RunResult:
        settings, crew = self.settings, self._crew
        plan = Plan(select([f"{path}::{name}"]), settings.seed, settings.seconds, settings.cases, fail_fast)
        try:
            return Campaign(plan, _Loan(crew.main.settings, [crew]), self.corpus, self._transcript, self._stop).run()
        except BaseException:  # A time limit of pytest's, say. The worker may still owe an answer.
            crew.retire()
            self._stop.clear()
            raise

    def replay_the_rest(self, result: RunResult) -> list[Replayed]:
        """The open findings that the run did not hit. One that is marked fixed now will fail the test if it returns."""
        [target], hit = result.targets, {finding.id for finding in result.findings}
        own = self.corpus.findings("file = ? AND target = ? AND backend = ?", target.file, target.name, result.backend)
        stored = [self.corpus.look_up(each.id) for each in own if each.status in OPEN and each.id not in hit]
        card, note = self._crew.main.settings.device, self._transcript.note
        return list(replay(stored, self.corpus, None, Limits(), note, self._stop, card, self._nursery))
