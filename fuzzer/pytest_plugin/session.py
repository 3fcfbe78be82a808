"""The workers and the corpus that all of a pytest session's targets share. Each starts when first needed."""

import os
import threading
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path

import pytest

from fuzzer.backends import registry, releases, selection, toolchain
from fuzzer.backends.device import presence
from fuzzer.backends.interface import Settings
from fuzzer.corpus import triaged
from fuzzer.corpus.records import OPEN, Finding
from fuzzer.corpus.store import Corpus
from fuzzer.engine.pool.forkserver import ForkServer
from fuzzer.engine.pool.group import WorkerGroup, local_group
from fuzzer.engine.pool.pools import Pool
from fuzzer.engine.run.loading import TargetJobSet
from fuzzer.engine.run.loop import Loop
from fuzzer.engine.run.newer_language import load_with_either
from fuzzer.engine.run.plan import Plan, RunResult
from fuzzer.engine.run.replay import Replayed, replay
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


class FuzzSession(ExitStack):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self.settings, self._config = read_settings(config), config
        self._stop, self._transcript = threading.Event(), _Transcript()

    @cached_property
    def _fork_server(self) -> ForkServer:
        with pytest.MonkeyPatch.context() as patch:
            for folder in reversed(self._config.getini("pythonpath")):
                patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
            return self.enter_context(closing(ForkServer()))

    @cached_property
    def _group(self) -> WorkerGroup:
        cann = releases.find(self.settings.cann)
        is_installed = (toolchain.environment_suffices() or toolchain.is_installed()) and toolchain.has_later_passes(
            cann
        )
        note = self._transcript.note if is_installed else partial(say_at_once, self._config)
        name = selection.choose(self.settings.backend, note, cann)
        # xdist's workers take the cards in turn.
        worker = int(getattr(self._config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw"))
        card = worker % len(presence.cards(name).names) if registry.find(name).card else 0
        group = local_group(self._fork_server, Settings(name, self.settings.soc, card, cann), Limits(), self._stop)
        self.callback(group.retire)
        return group

    @cached_property
    def corpus(self) -> Corpus:
        corpus = self.enter_context(closing(Corpus(self.settings.corpus)))
        if self.settings.findings:
            corpus.load([triaged.load(file) for file in sorted(self.settings.findings.glob("*.json"))])
        return corpus

    def names(self, path: Path) -> list[str]:
        """Of the targets in a file, which only the worker imports."""
        [file] = select([str(path)])[0].files
        return list(load_with_either(self._group, file)[0])

    def fuzz(self, path: Path, name: str, fail_fast: bool) -> RunResult:
        settings, group = self.settings, self._group
        plan = Plan(settings.seed, settings.seconds, settings.cases, fail_fast)
        jobs = TargetJobSet(select([f"{path}::{name}"]))
        try:
            return Loop(jobs, plan, Pool(group.main.settings, [group]), self.corpus, self._transcript, self._stop).run()
        except BaseException:  # A time limit of pytest's, say. The worker may still owe an answer.
            group.retire()
            self._stop.clear()
            raise

    def replay_the_rest(self, result: RunResult) -> list[Replayed]:
        """The open findings that the run did not hit. One that is marked fixed now will fail the test if it returns."""
        [target], hit = result.targets, {finding.id for finding in result.findings}
        own = self.corpus.findings("file = ? AND target = ? AND backend = ?", target.file, target.name, result.backend)
        stored = [self.corpus.look_up(each.id) for each in own if each.status in OPEN and each.id not in hit]
        card, cann, note = self._group.main.settings.device, self.settings.cann, self._transcript.note
        return list(replay(stored, self.corpus, None, Limits(), note, self._stop, card, self._fork_server, cann))
