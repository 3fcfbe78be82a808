"""Merges unite corpora, in any order and any number of times."""

import random
from dataclasses import replace

import numpy as np
import pytest
from stocking import REPLAY, dump, hit, sql, stock

from fuzzer.cases.case import TensorData
from fuzzer.cases.recipe import Recipe
from fuzzer.corpus import runs, triaged
from fuzzer.corpus.merging import Merged
from fuzzer.corpus.records import Sample, Status, TargetResult
from fuzzer.errors import CorpusError


def contents(corpus):
    """All but the numbers of runs, which are each corpus's own."""
    findings = [
        (each, corpus.reproducer(each.id).case.elements, [(c.at, c.status, c.note) for c in corpus.history(each.id)])
        for each in sorted(corpus.findings(), key=lambda finding: finding.id)
    ]
    ran = [(run.seed, run.finished, corpus.samples(run.id), corpus.run_results(run.id)[1]) for run in corpus.runs()]
    return findings, ran, sorted(recipe.seed for recipe in corpus.kept_recipes("ops.py", "add"))


def progress(corpus, run, cases):
    result = TargetResult("add", "ops.py", cases, 0, 1.0, cases, {}, {}, 0, [], {}, "time", None)
    corpus.save_progress(run, result, [Recipe({}, {}, 8, cases)])
    corpus.add_sample(run, Sample(cases, cases, 0, 0))


def test_one_bug_becomes_one_finding_with_the_smaller_reproducer(corpora):
    ours, theirs = corpora("ours"), corpora("theirs")
    progress(theirs, hit(theirs, "aa", 5, size=2), 20)
    theirs.triage("aa", Status.WONTFIX, "by design")
    hit(theirs, "bb", 1)
    progress(ours, hit(ours, "aa", 3, size=9), 10)
    assert ours.merge([theirs.path]) == [Merged(added=1, updated=1, runs=2)]
    finding, reproducer = ours.look_up("aa")
    assert (finding.status, finding.note, finding.hits) == ("wontfix", "by design", 8)
    assert finding.elements == reproducer.case.elements == 2
    assert [change.occasion.by for change in ours.history("aa")] == ["run 2", "triage", "run 1"]
    assert [(run.id, run.seed) for run in ours.runs()] == [(1, 3), (3, 1), (2, 5)]
    assert ours.samples(2) == [Sample(20, 20, 0, 0)]
    assert {recipe.seed for recipe in ours.kept_recipes("ops.py", "add")} == {10, 20}
    before = dump(ours.path)
    assert ours.merge([theirs.path, ours.path]) == [Merged(0, 0, 0)] * 2
    assert dump(ours.path) == before


def test_a_run_that_is_merged_while_it_goes_on_counts_once(corpora):
    ours, theirs = corpora("ours"), corpora("theirs")
    progress(theirs, run := hit(theirs, "aa", 5), 10)
    ours.merge([theirs.path])
    early = corpora("early", copy_of=theirs)
    progress(theirs, hit(theirs, "aa", 2, run=run), 30)
    theirs.finish_run(run)
    ours.merge([theirs.path, early.path])
    assert ours.finding("aa").hits == 7
    assert contents(ours)[:2] == contents(theirs)[:2]


def test_hits_count_once_after_their_runs_are_forgotten(corpora, monkeypatch):
    monkeypatch.setattr(runs, "MOST_RUNS", 2)
    ours = corpora("ours")
    hit(ours, "aa", 100)
    copy = corpora("copy", copy_of=ours)
    for corpus in (ours, copy) * 3:
        hit(corpus, "aa")
    ours.merge([copy.path, copy.path])
    assert (ours.finding("aa").hits, len(ours.runs())) == (106, 2)


def test_the_latest_decision_wins_and_a_machine_does_not_overrule_one_that_it_never_saw(corpora):
    ours, theirs = corpora("ours"), corpora("theirs")
    for identifier in ("aa", "bb", "cc"):
        hit(ours, identifier), hit(theirs, identifier)
    ours.triage("aa", Status.CONFIRMED, "the cause")
    theirs.triage("aa", Status.WONTFIX, None)
    ours.triage("bb", Status.WONTFIX, None)
    theirs.change_status(theirs.finding("bb"), Status.FIXED, REPLAY)
    theirs.triage("cc", Status.FIXED, None)
    hit(theirs, "cc")
    ours.merge([theirs.path])
    assert [(each.status, each.note) for each in ours.findings()] == [
        ("wontfix", "the cause"),
        ("wontfix", ""),
        ("regressed", ""),
    ]


def test_a_decision_outranks_an_earlier_one_from_a_clock_that_is_ahead(corpora):
    ours, theirs = corpora("ours"), corpora("theirs")
    hit(theirs, "aa")
    theirs.triage("aa", Status.WONTFIX, None)
    sql(theirs.path, "UPDATE history SET at = '2999' || substr(at, 5)")
    ours.merge([theirs.path])
    ours.triage("aa", Status.CONFIRMED, None)
    theirs.merge([ours.path])
    assert theirs.finding("aa").status == "confirmed"


def test_findings_that_duplicate_each_other_do_not_hide_their_bug(corpora):
    ours, theirs = corpora("ours"), corpora("theirs")
    for corpus, one, other in ((ours, "aa", "bb"), (theirs, "bb", "aa")):
        hit(corpus, one), hit(corpus, other)
        corpus.triage(one, Status.DUPLICATE, None, other)
    ours.merge([theirs.path])
    assert [(each.status, each.duplicate_of) for each in ours.findings()] == [("new", None), ("duplicate", "aa")]


def test_a_provisional_finding_does_not_come_back_but_its_triage_does(corpora):
    ours = corpora("ours")
    stock(ours, "0f", investigated=False)
    copy = corpora("copy", copy_of=ours)
    copy.triage("0f", Status.CONFIRMED, "seen early")
    stock(ours, "aa", superseding="0f")
    for one, other in ((ours, copy), (copy, ours)):
        one.merge([other.path])
        assert [(each.id, each.status, each.note) for each in one.findings()] == [("aa", "confirmed", "seen early")]


@pytest.mark.parametrize("seed", range(4))
def test_any_order_and_any_circle_end_alike(corpora, seed):
    rng, three = random.Random(seed), [corpora(name) for name in "abc"]
    for step in range(40):
        corpus, identifier, dice = rng.choice(three), rng.choice(["aa", "bb", "cc"]), rng.random()
        if dice < 0.3 or not corpus.finding(identifier):
            progress(corpus, hit(corpus, identifier, step + 1, size=rng.randint(1, 5)), step)
        elif dice < 0.6:
            corpus.triage(
                identifier,
                rng.choice([each for each in Status if each != "duplicate"]),
                rng.choice([None, f"note {step}"]),
            )
        elif dice < 0.8:
            corpus.change_status(corpus.finding(identifier), Status.FIXED, REPLAY)
        else:
            corpus.merge([rng.choice(three).path])
    forward, backward = corpora("forward"), corpora("backward")
    forward.merge([each.path for each in three])
    backward.merge([each.path for each in reversed(three)])
    for place in range(5):
        three[(place + 1) % 3].merge([three[place % 3].path])
    for corpus in (backward, *three):
        assert contents(corpus) == contents(forward)
    assert sum(each.hits for each in forward.findings()) == sum(run.seed for run in forward.runs())


def test_sources_are_untouched_and_a_damaged_one_undoes_the_whole_merge(corpora, tmp_path):
    ours, sound, damaged = corpora("ours"), corpora("in/sound"), corpora("in/damaged")
    hit(sound, "aa"), hit(damaged, "bb")
    sound.close(), damaged.close()
    sql(damaged.path, "UPDATE tensors SET bytes = x'00'")
    before = {path: path.read_bytes() for path in (tmp_path / "in").iterdir()}
    with pytest.raises(CorpusError, match=r"bb in .*damaged is damaged"):
        ours.merge([sound.path, damaged.path])
    assert (ours.findings(), ours.runs()) == ([], [])
    assert {path: path.read_bytes() for path in (tmp_path / "in").iterdir()} == before


def test_recording_and_merging_both_keep_the_shorter_generated_kernel(corpora):
    finding, longer = triaged.bundled_findings()["29fb13d8e776"]
    more_inputs = replace(longer.case, inputs={**longer.case.inputs, "more": TensorData.dense(np.ones(9, np.int32))})
    shorter = replace(longer, source=longer.source[:-1], case=more_inputs)
    recorded, merged, theirs = map(corpora, ("recorded", "merged", "theirs"))
    for corpus, reproducer in ((recorded, longer), (recorded, shorter), (merged, longer), (theirs, shorter)):
        corpus.record(None, replace(finding, status=Status.NEW), reproducer)
    merged.merge([theirs.path])
    assert recorded.reproducer(finding.id).source == merged.reproducer(finding.id).source == shorter.source


def test_a_decision_keeps_its_reproducer_when_another_bug_has_its_id(corpora, tmp_path):
    decided, merged, loaded = map(corpora, ("decided", "merged", "loaded"))
    hit(decided, "aa", size=9)
    decided.triage("aa", Status.WONTFIX, None)
    saved = triaged.write(tmp_path, *decided.look_up("aa"), decided.triaged_at("aa"))
    for corpus in (decided, merged, loaded):
        hit(corpus, "aa", size=2)
    decided.merge([merged.path])
    merged.merge([decided.path])
    loaded.load([triaged.load(saved)])
    assert {corpus.reproducer("aa").case.elements for corpus in (decided, merged, loaded)} == {9}


def test_a_duplicate_of_a_fixed_finding_regresses_when_it_is_hit(corpora):
    corpus = corpora("corpus")
    for identifier in ("aa", "bb", "cc"):
        hit(corpus, identifier)
    corpus.triage("bb", Status.DUPLICATE, None, "aa")
    corpus.triage("cc", Status.DUPLICATE, None, "bb")
    hit(corpus, "cc")
    assert corpus.finding("cc").status == "duplicate"
    corpus.triage("aa", Status.FIXED, None)
    hit(corpus, "cc")
    assert corpus.finding("cc").status == "regressed"
