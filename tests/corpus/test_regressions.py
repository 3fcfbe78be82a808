"""A bug that returns is `regressed`, by whatever way its hits and its decisions meet."""

import json

import pytest
from stocking import REPLAY, hit

from fuzzer.cli.sharing import write_all
from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status


def statuses(corpus):
    return {each.id: each.status for each in corpus.findings()}


def fix(corpus):
    corpus.change_status(corpus.finding("aa"), Status.FIXED, REPLAY)


def load(corpus, folder):
    corpus.load([triaged.load(path) for path in sorted(folder.glob("*.json"))])


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def main(corpora):
    corpus = corpora("main")
    hit(corpus, "aa"), hit(corpus, "bb")
    corpus.triage("bb", Status.DUPLICATE, None, "aa")
    return corpus


@pytest.mark.parametrize("is_triaged", [False, True])
def test_only_a_hit_after_the_fix_is_a_regression_in_a_merge_or_a_load(main, corpora, tmp_path, is_triaged):
    early, late, only_loaded = map(corpora, ("early", "late", "only_loaded"))
    if is_triaged:
        main.triage("aa", Status.CONFIRMED, None)
    hit(early, "aa"), hit(early, "bb")
    fix(main)
    hit(late, "aa"), hit(late, "bb")
    write_all(main, ["bb"], tmp_path / "git")
    for corpus in (early, late, only_loaded):
        load(corpus, tmp_path / "git")
    main.merge([early.path, only_loaded.path])
    assert statuses(main) == statuses(early) == {"aa": "fixed", "bb": "duplicate"}
    main.merge([late.path])
    assert statuses(main) == statuses(late) == {"aa": "regressed", "bb": "regressed"}
    main.merge([late.path, early.path])
    load(main, tmp_path / "git")
    assert statuses(main) == statuses(late) and main.finding("aa").hits == 3
    fix(main)
    late.merge([main.path])
    assert late.finding("aa").status == "fixed"


def test_saving_keeps_a_later_decision_and_an_edit_until_they_are_loaded(main, corpora, tmp_path):
    main.triage("aa", Status.CONFIRMED, None)
    stale = corpora("stale", copy_of=main)
    fix(main)
    path, _ = main.save("aa", tmp_path)
    assert stale.save("aa", tmp_path) == (path, False) and triaged.load(path).finding.status == "fixed"
    edit(path, status="wontfix")
    assert main.save("aa", tmp_path) == (path, False)
    load(main, tmp_path)
    assert main.save("aa", tmp_path) == (path, True)
    stale.triage("aa", Status.NEW, None)
    assert stale.save("aa", tmp_path) == (path, True) and triaged.load(path).finding.status == "new"


def test_a_duplicate_of_a_regression_covers_nothing(main):
    fix(main)
    hit(main, "aa"), hit(main, "bb")
    assert statuses(main) == {"aa": "regressed", "bb": "regressed"}


def test_a_file_that_is_edited_to_fixed_counts_from_its_load(main, tmp_path):
    path, _ = main.save("bb", tmp_path)
    hit(main, "bb")
    edit(path, status="fixed")
    load(main, tmp_path)
    assert (main.finding("bb").status, main.finding("bb").duplicate_of) == ("fixed", None)
    hit(main, "bb")
    assert main.finding("bb").status == "regressed"


def test_a_duplicate_of_a_deleted_finding_covers_nothing(main, corpora, tmp_path):
    main.save("bb", tmp_path)
    load(fresh := corpora("fresh"), tmp_path)
    hit(fresh, "bb")
    assert statuses(fresh) == {"bb": "regressed"}
