"""The pages as a person uses them. It is one file, so that each browser starts once."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import npufuzz
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select
from site_corpus import MARKUP, REPRODUCER, SURVEY, WRONG, add_many, result, stored
from stocking import sql

from fuzzer.cases.case import Case, TensorData
from fuzzer.corpus.records import Cell, Explanation, Occasion, Remark, Sample, Status, Survey
from fuzzer.faults import Kind
from fuzzer.portable import python_command
from fuzzer.reports.site.static import write_report

EVERY_FINDING = ["aa01", "ee05", "cc03", "bb02", "dd04"]
LIBRARY = "<aten gems:enable>"
_START_A_RUN = """
import pathlib, sys
from fuzzer.corpus.store import Corpus
print(Corpus(pathlib.Path(sys.argv[-1])).start_run("emulator", 1, {}), flush=True)
sys.stdin.read()
"""


def save(tab, answer):
    tab.one("#triage button").click()
    tab.until(lambda: answer in tab.text("#triage"))


def triage_of(finding):
    return finding.status, finding.note


def hit(store, run, hits):
    store.add_hits(run, hits, Occasion(f"run {run}", "", "emulator", {}))


def add_library(store):
    run = store.start_run("emulator", 1, {"device": "a card"})
    for number in range(200):
        cells = {"float32": Cell(passed=3), "float16": Cell(passed=2, wrong=number == 150)}
        store.save_progress(run, result(f"op{number:03}", LIBRARY, **cells), [])
    store.finish_run(run)
    for identifier, target, more in (
        ("1a", "op150", {"cause": "one"}),
        ("2a", "op001", {"cause": "two", "also": ["op002", "op003"]}),
        ("2b", "op004", {"cause": "two"}),
        ("2c", "op005", {"status": Status.DUPLICATE, "duplicate_of": "2b"}),
        ("3a", "op006", {"status": Status.CONFIRMED, "also": [f"op1{number:02}" for number in range(30)]}),
        ("4a", "op007", {"status": Status.FIXED}),
    ):
        store.record(run, replace(WRONG, id=identifier, target=target, file=LIBRARY, **more), REPRODUCER)


def test_a_report_works_from_its_folder(tab, corpus, store, tmp_path):
    add_many(corpus, 50)
    write_report(store, tmp_path / "out")
    tab.open((tmp_path / "out" / "index.html").as_uri())
    assert len(tab.listed()) == 50
    tab.follow("Next")
    tab.until(lambda: tab.listed() == ["f048", "f049", "cc03", "bb02", "dd04"])
    tab.follow("closed")
    tab.until(lambda: tab.listed() == ["dd04"])
    tab.follow("Clear")
    tab.until(lambda: len(tab.listed()) == 50)
    tab.choose("blame", "compiler")
    assert tab.listed() == ["ee05", "bb02"]
    tab.one("[name=q]").send_keys("UPSTREAM")
    assert tab.listed() == ["bb02"]

    tab.follow("bb02")
    tab.until(lambda: tab.visible(".edges text") == ["32", "64"])
    Select(tab.one("select[data-axis=across]")).select_by_visible_text("24")
    assert tab.visible(".edges text") == ["24", "48", "72"]
    assert "tl.store" in tab.text("mark")
    assert len(tab.visible("#size-map path")) == 3
    assert tab.complaints() == []


def test_the_live_pages_search_update_and_triage(tab, corpus, serve, tmp_path):
    address = serve()
    tab.open(address)
    tab.choose("kind", "limit")
    tab.until(lambda: tab.text("#count").startswith("0 findings"))
    tab.one("[name=q]").send_keys("half typed")
    add_many(corpus, 1)
    tab.until(lambda: tab.listed() == ["f000"])
    assert tab.value("q") == "half typed"

    tab.open(f"{address}findings/ee05.html")
    assert (tab.run("return document.querySelector('.planted')"), tab.complaints()) == (None, [])
    tab.choose("status", "confirmed")
    save(tab, "Saved.")
    assert triage_of(stored(corpus, "ee05")) == ("confirmed", MARKUP)
    note = "\n" + MARKUP.partition("\x01")[0]
    tab.run("document.querySelector('textarea').value = arguments[0]", note)
    tab.choose("status", "duplicate")
    tab.one("[name=duplicate_of]").send_keys("aa", Keys.ENTER)
    tab.until(lambda: "duplicate of aa01" in tab.text(".byline"))
    assert stored(corpus, "ee05").note == note

    form = f'<form method=post action="{address}findings/aa01.html"><button name=status value=fixed>'
    (tmp_path / "other.html").write_text(form)
    tab.open((tmp_path / "other.html").as_uri())
    tab.one("button").click()
    tab.until(lambda: tab.text("h1") == "Forbidden")
    assert stored(corpus, "aa01").status == "new"


def test_a_stale_save_is_refused_and_the_next_keeps_both_changes(tab, live, store):
    tab.open(f"{live}findings/aa01.html")
    tab.choose("status", "confirmed")
    other = tab.another()
    other.open(f"{live}findings/aa01.html")
    other.one("textarea").send_keys("the mask")
    save(other, "Saved.")
    tab.come_to_front()
    save(tab, "has changed since")
    assert triage_of(store.finding("aa01")) == ("new", "the mask")
    assert "the mask" in tab.text("#refusal")
    assert (tab.value("status"), tab.is_on_screen("#refusal")) == ("confirmed", True)
    save(tab, "Saved.")
    assert triage_of(store.finding("aa01")) == ("confirmed", "the mask")


def test_a_draft_outlasts_a_reload_and_is_still_known_to_be_stale(tab, live, store):
    tab.open(f"{live}findings/aa01.html")
    tab.one("textarea").send_keys("mine")
    store.triage("aa01", Status.NEW, "theirs")
    tab.driver.refresh()
    save(tab, "has changed since")
    assert (tab.value("note"), tab.text("#refusal .note"), store.finding("aa01").note) == ("mine", "theirs", "theirs")
    tab.one("[type=reset]").click()
    tab.until(lambda: tab.value("note") == "theirs")
    store.triage("aa01", Status.WONTFIX, "later")
    tab.update()
    tab.until(lambda: (tab.value("status"), tab.value("note")) == ("wontfix", "later"))


def test_every_refusal_is_on_screen_and_keeps_what_was_typed(tab, live, server, store):
    source = "def double():\n" + "    pass\n" * 200
    store.record(None, replace(WRONG, id="ff06"), replace(REPRODUCER, source=source))
    tab.open(f"{live}findings/ff06.html")
    tab.one("textarea").send_keys("mine")
    tab.choose("status", "duplicate")
    tab.one("[name=duplicate_of]").send_keys("zz")
    for cause, answer in (
        (lambda: None, "no finding 'zz'"),
        (lambda: sql(store.path, "DELETE FROM findings WHERE id = 'ff06'"), "no finding 'ff06'"),
        (server.shutdown, "did not answer"),
    ):
        cause()
        tab.run("scrollTo(0, 0); document.getElementById('triage').requestSubmit()")
        tab.until(lambda answer=answer: answer in tab.text("[role=alert]"))
        assert (tab.is_on_screen("[role=alert]"), tab.has_focus("#refusal")) == (True, True)
        assert (tab.value("note"), tab.value("duplicate_of")) == ("mine", "zz")


def test_a_finding_that_is_shrunk_while_it_is_open_changes_as_a_whole(tab, live, store):
    case = Case({"unshrunk": TensorData.dense(np.ones(9, np.float32))})
    fault = replace(REPRODUCER.fault, site=None, artifacts={"first": "ir"})
    as_seen = replace(REPRODUCER, case=case, fault=fault, survey=Survey())
    store.record(None, replace(WRONG, id="ff06", summary="as first seen", investigated=False), as_seen)
    tab.open(f"{live}findings/ff06.html")
    assert "unshrunk" in tab.text()
    tab.one("textarea").send_keys("mine")
    store.record(None, replace(WRONG, id="ab07", summary="now small"), REPRODUCER, superseding="ff06")
    tab.update()
    tab.until(lambda: "now small" in tab.text())
    updated = tab.text("#headline"), tab.text("#case"), tab.text("#code"), tab.text("#artifacts")
    save(tab, "Saved.")
    assert store.finding("ab07").note == "mine"
    store.triage("ab07", Status.NEW, "")
    tab.open(f"{live}findings/ab07.html")
    assert updated == (tab.text("#headline"), tab.text("#case"), tab.text("#code"), tab.text("#artifacts"))


def test_a_run_whose_process_died_is_shown_as_stopped(tab, live, corpus):
    command = [*python_command(_START_A_RUN), corpus]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"2\n"
        tab.open(f"{live}runs/2.html")
        assert tab.text("h1") == "Run 2 running"
        process.kill()
        tab.until(lambda: tab.update() or tab.text("h1") == "Run 2 stopped before it finished")
    for page in ("index.html", "runs.html"):
        tab.open(live + page)
        assert tab.visible(".badge:is(.stopped, .running)") == ["stopped before it finished"]


def test_no_findings_is_said_only_of_targets_that_ran(tab, live, store):
    sql(store.path, "DELETE FROM findings")
    tab.open(live)
    assert "Not all was tested: 1 of 3 targets could not run." in tab.text()
    for target, said in (
        (replace(result("double", error="the reference raised"), cases=0), "Nothing was tested"),
        (replace(result("double"), cases=0, skipped={"it needs a card": 4}), "no case was judged: it needs a card"),
        (result("double"), "No findings."),
    ):
        store.save_progress(run := store.start_run("emulator", 1, {}), target, [])
        store.finish_run(run)
        tab.update()
        tab.until(lambda said=said: said in tab.text())
        assert ("No findings" in tab.text()) == bool(target.cases) == (not tab.visible("#broken"))


def test_a_runs_page_counts_its_own_hits_and_one_case_as_one(tab, live, store):
    run = store.start_run("emulator", 1, {})
    hit(store, run, {"aa01": 3})
    store.save_progress(run, replace(result("double"), cases=1, oversized=1), [])
    store.add_sample(run, Sample(1, 1, 1, 1))
    tab.open(f"{live}runs/{run}.html")
    assert tab.visible(".findings td.number") == ["3"]
    assert tab.visible(".tiles .card") == ["1target", "1case", "1.0 sin all", "1case a second"]
    assert "1 drawn case was not run" in tab.text()
    tab.open(live)
    assert tab.visible(".findings td.number")[0] == "20"
    assert "1\ncase in run 2" in tab.text(".tiles")


def test_after_back_the_menus_agree_with_the_list(tab, publish):
    def shows(blame, kind, findings):
        tab.until(lambda: (tab.value("blame"), tab.value("kind"), tab.listed()) == (blame, kind, findings))

    tab.open(f"{publish()}index.html")
    tab.choose("blame", "kernel")
    tab.choose("kind", "race")
    shows("kernel", "race", ["dd04"])
    tab.follow("dd04")
    tab.until(lambda: tab.text("h1").startswith("race"))
    for state in (("kernel", "race", ["dd04"]), ("kernel", "", ["aa01", "cc03", "dd04"]), ("", "", EVERY_FINDING)):
        tab.driver.back()
        shows(*state)
    tab.driver.forward()
    shows("kernel", "", ["aa01", "cc03", "dd04"])


def test_after_back_the_triage_form_is_as_it_was_left(tab, live):
    tab.open(f"{live}findings/aa01.html")
    tab.choose("status", "duplicate")
    tab.one("[name=duplicate_of]").send_keys("bb")
    tab.follow("Runs")
    tab.until(lambda: tab.text("h1") == "Runs")
    tab.driver.back()
    tab.until(lambda: (tab.value("status"), tab.value("duplicate_of")) == ("duplicate", "bb"))
    assert tab.one("[name=duplicate_of]").is_enabled()


def test_a_search_takes_kinds_and_several_words(tab, publish, store):
    store.record(None, replace(WRONG, id="ff06", kind=Kind.OUT_OF_BOUNDS, also=["triple"]), REPRODUCER)
    tab.open(f"{publish()}index.html")
    for words, findings in (
        ("race", ["dd04"]),
        ("upstream ARGMAX", ["bb02"]),
        ('"upstream sent"', []),
        ("out of bounds triple", ["ff06"]),
        ('compiler "sent upstream"', ["bb02"]),
    ):
        tab.one("[name=q]").clear()
        tab.one("[name=q]").send_keys(words, Keys.ENTER)
        tab.until(lambda findings=findings: tab.listed() == findings)


def test_the_focus_stays_when_a_filter_changes(tab, publish):
    tab.open(f"{publish()}index.html")
    tab.one("[name=kind]").send_keys(Keys.ARROW_DOWN)
    tab.until(lambda: tab.listed() == ["aa01", "bb02"])
    assert tab.has_focus("[name=kind]")
    tab.one("[data-key=closed]").send_keys(Keys.ENTER)
    tab.until(lambda: tab.listed() == ["dd04"])
    assert tab.has_focus("[data-key=closed]")


def test_the_focus_and_what_was_chosen_outlast_an_update(tab, live, store):
    tab.open(live)
    tab.run("document.querySelector('[data-key=bb02] a').focus()")
    store.triage("aa01", Status.FIXED, None)
    store.triage("bb02", Status.WONTFIX, None)
    tab.update()
    tab.until(lambda: tab.listed()[0] == "ee05")
    assert tab.has_focus("[data-key=bb02] a")
    store.record(None, replace(WRONG, id="ab07"), REPRODUCER, superseding="bb02")
    tab.update()
    tab.until(lambda: "bb02" not in tab.listed())
    assert tab.has_focus("#results")

    tab.open(f"{live}findings/cc03.html")
    tab.one("summary").click()
    tab.one("select[data-axis=across]").send_keys(Keys.ARROW_UP)
    edges = tab.visible(".edges text")
    survey = replace(SURVEY, grid=None)
    store.record(None, replace(WRONG, id="cc03", summary="anew"), replace(REPRODUCER, source="", survey=survey))
    tab.update()
    tab.until(lambda: "anew" in tab.text())
    assert edges == tab.visible(".edges text") == ["24", "48", "72"]
    assert (tab.has_focus("select[data-axis=across]"), "module {}" in tab.text("details")) == (True, True)


@pytest.fixture
def to_share(tab, live, server, store, tmp_path, monkeypatch):
    """The ID of a real finding, open in the tab, from a server that was given a relative path."""
    identifier = store.triage("ef7f", Status.WONTFIX, None).id
    monkeypatch.chdir(tmp_path)
    server.app.config["CORPUS"] = Path("corpus.db")
    tab.open(f"{live}findings/{identifier}.html")
    return identifier


def downloaded(tab, link, file):
    file.unlink(missing_ok=True)  # The other browser's.
    tab.follow(link)
    tab.until(lambda: file.exists() and file.stat().st_size)
    return file.read_text()


def test_a_page_names_its_corpus_in_full_and_offers_the_report(tab, to_share, corpus, downloads):
    assert [shlex.split(each)[2:5] for each in tab.visible(".command")] == [[to_share, "--corpus", str(corpus)]] * 2
    report = downloaded(tab, "Markdown report", downloads / f"finding_{to_share}.md")
    assert re.match(r"# Mismatch in .*## To reproduce.*tl\.argmax\(", report, re.DOTALL)


@pytest.mark.long
def test_a_pages_command_exports_from_another_folder_the_test_that_it_offers(tab, to_share, downloads, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    export, name = shlex.split(tab.visible(".command")[1])[1:-1], f"test_{to_share}.py"
    assert npufuzz(*export, name, cwd=elsewhere).code == 0
    assert downloaded(tab, "Standalone test", downloads / name) == (elsewhere / name).read_text()


def test_an_unknown_parameter_is_ignored_and_a_page_past_the_end_is_the_last(tab, publish, corpus):
    add_many(corpus, 50)
    tab.open(f"{publish()}index.html?utm_source=chat&page=99")
    assert tab.text("#count") == "55 findings, worst first. Page 2 of 2."
    assert (len(tab.listed()), tab.driver.current_url.endswith("page=2")) == (5, True)


def test_a_library_leads_with_its_operators_and_its_causes(tab, publish, store):
    add_library(store)
    store.save_progress(
        store.start_run("emulator", 2, {"device": "a card"}), result("op000", LIBRARY, int8=Cell(1)), []
    )
    tab.open(f"{publish()}index.html")
    assert tab.is_on_screen(".library .flush")
    assert tab.visible(".support th") == ["Operator", "int8", "float16", "float32", "Run"]
    operators = tab.visible(".support b")
    assert (operators[:2], len(operators)) == (["op150", "op000"], 200)
    assert [each.split() for each in tab.visible(".causes td:first-child")] == [["2a", "2b", "2c"], ["1a"], ["3a"]]
    assert tab.visible(".causes td.number") == ["5", "1", "31"]
    tab.follow("op002")
    tab.until(lambda: tab.listed() == ["2a"])
    assert (tab.visible(".library"), tab.is_on_screen(".findings")) == ([], True)


def test_the_suspects_are_on_the_first_screen_and_marked_in_the_source(tab, live, store):
    helper = Remark("/library/helpers.py", 40, "def twice(x):\n    return x * 3\n", "twice")
    suspects = [
        Remark("/project/ops.py", 14, "tl.store(out, tl.load(x) * FACTOR)", "It stored the result."),
        Remark(helper.file, 41, "return x * 3", "With 2 in place of 3, both failing cases pass."),
    ]
    trace = [replace(suspects[1], said="1.5 * 3.0 = 4.5"), replace(suspects[0], said="stored 4.5; expected 3.0")]
    store.set_explanation("aa01", Explanation(suspects, trace, [helper]))
    tab.open(f"{live}findings/aa01.html")
    assert tab.is_on_screen("#suspects") and "both failing cases pass" in tab.text("#suspects")
    assert re.search(r"helpers.py:41\s+1.5 \* 3.0 = 4.5\s+ops.py:14\s+stored 4.5", tab.text("#trace"))
    assert "tl.load(x) * FACTOR" in tab.text("#suspect-1") and "return x * 3" in tab.text("#suspect-2")
    tab.follow("helpers.py:41")
    tab.until(lambda: tab.is_on_screen("#suspect-2"))
