"""What keeps a replay from taking a passing case for a fix."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from scripted import DESCRIPTION, LONG, WRONG, scripted
from stocking import FINDING

from fuzzer.corpus.database import MEMORY
from fuzzer.corpus.records import Reproducer, Status
from fuzzer.corpus.store import Corpus
from fuzzer.engine.common.messages import Outcome
from fuzzer.engine.run.replay import Replayed, _search_nearby, replay_case
from fuzzer.errors import TargetError

STORED = Reproducer(LONG, WRONG, Path("ops.py"), "", "Ascend910B3", {})


def test_a_gradient_that_is_no_longer_checked_is_no_fix():
    runner = scripted("emulator", lambda backend, case: Outcome(caveats=frozenset({"upstream is not checked"})))
    with pytest.raises(TargetError, match="upstream is not checked"):
        replay_case(runner, FINDING, STORED)


def test_a_bug_is_not_fixed_while_its_duplicate_fails():
    original, runner = replace(FINDING, id="aa"), scripted("emulator", lambda backend, case: WRONG)
    with closing(Corpus(MEMORY)) as corpus:
        corpus.record(None, original, STORED)
        corpus.record(None, replace(FINDING, id="bb", status=Status.DUPLICATE, duplicate_of="aa"), STORED)
        found = _search_nearby(runner, DESCRIPTION, corpus, Replayed(original, "emulator", is_gone=True), STORED)
    assert found.reproduced and not found.is_gone and "its duplicate bb fails" in found.remark
