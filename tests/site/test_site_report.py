import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from commands import npufuzz
from markdown_it import MarkdownIt
from site_corpus import MARKUP, REPRODUCER, WRONG, add_many, result

from fuzzer.cli.app import app
from fuzzer.corpus.records import Cell, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports.inert import printable
from fuzzer.reports.overview import Overview, markdown
from fuzzer.reports.site.static import write_report


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, *names):
        return [attributes[name] for _, attributes in self.tags for name in names if name in attributes]


def report(corpus, output):
    with closing(Corpus(corpus)) as store:
        return write_report(store, output)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def site(filled_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    done = npufuzz("report", "--corpus", filled_corpus, cwd=folder)
    assert (done.code, done.err) == (0, "")
    assert "5 findings and 1 run" in done.out
    return folder / "reports"


def test_every_link_stays_in_the_folder_and_every_page_is_linked(site):
    linked = {
        (page.parent / link.partition("?")[0]).resolve()
        for page in site.rglob("*.html")
        for link in Page(page.read_text()).values("href", "src")
        if link != "data:," and f'id="{link.removeprefix("#")}"' not in page.read_text()
    }
    assert linked == {*site.rglob("*.html"), *site.glob("assets/*")}


def test_markup_stays_text_in_html(site):
    for name in ("index.html", "findings/ee05.html", "runs/1.html", "support.html"):
        page = Page((site / name).read_text())
        assert "planted" not in page.values("class")
        assert printable(MARKUP) in page.text
        assert not re.search("[\x01\x1b\u202e]", page.text)


def test_junit_fails_what_fails_a_run(site):
    root = ElementTree.parse(site / "junit.xml").getroot()
    outcomes = {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}
    assert outcomes == {
        "double: mismatch [aa01]": ["failure"],
        "argmax: mismatch [bb02]": ["skipped"],
        "softplus: imprecise [cc03]": ["skipped"],
        "argmax: race [dd04]": [],
        f"{printable(MARKUP)}: compile-error [ee05]": ["failure"],
        "clean": [],
        printable(MARKUP): ["error"],
    }
    assert [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "2", "1", "2"]


def test_markup_stays_text_in_the_summary(site):
    page = Page(MarkdownIt().enable("table").render((site / "summary.md").read_text()))
    assert "2 new or regressed, 1 confirmed, 1 closed, 1 advice" in page.text
    tags = [tag for tag, _ in page.tags]
    assert set(tags) == {"h2", "h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert (tags.count("strong"), tags.count("td")) == (1, 2 + 5 * 7)
    assert " ".join(printable(MARKUP).split()) in page.text


def test_the_summary_says_why_a_new_finding_is_among_the_known(corpus):
    with closing(Corpus(corpus)) as store:
        assert "| new, masked |" in markdown(Overview.of(store), [replace(WRONG, masked=True)])


def test_the_summary_of_a_run_that_tested_nothing_is_no_good_news(tmp_path):
    with closing(Corpus(tmp_path / "new.db")) as store:
        run = store.start_run("emulator", 1, {})
        store.save_progress(run, replace(result("idle"), cases=0, rejected={"assume is false": 9}), [])
        store.finish_run(run)
        text = markdown(Overview.of(store), [])
    assert "**Nothing was tested: no case ran.**" in text
    assert "| ops.py::idle | no case was judged: assume is false |" in text


def test_a_long_summary_says_what_it_leaves_out(corpus, tmp_path):
    add_many(corpus, 55)
    report(corpus, tmp_path / "out")
    assert "The report has 7 more." in (tmp_path / "out" / "summary.md").read_text()


def test_the_support_map_keeps_each_targets_latest_result(corpus, tmp_path):
    with closing(Corpus(corpus)) as store:
        run = store.start_run("emulator", 8, store.runs()[0].environment)
        store.save_progress(run, result("double", float32=Cell(passed=9, worst_ulp=1.5)), [])
    report(corpus, tmp_path / "out")
    html = (tmp_path / "out" / "support.html").read_text()
    assert re.findall(r'<td class="verdict.*?>(.*?)<', html) == ["0 ulp", "refused", "1.5 ulp"]


def test_stale_pages_go_and_the_users_files_stay(corpus, tmp_path):
    output = tmp_path / "out"
    report(corpus, output)
    mine = {"README.md": b"a", "findings/abcd.html": b"b", "findings/saved.html": files(output)["findings/aa01.html"]}
    for name, content in mine.items():
        (output / name).write_bytes(content)
    assert report(tmp_path / "empty.db", output).findings == 0
    after = files(output)
    assert mine.items() <= after.items()
    assert {name for name in after if name.startswith(("findings/", "runs/"))} < set(mine)


@pytest.mark.parametrize("name", ["index.html", "junit.xml", "summary.md", "findings"])
def test_a_users_file_in_the_way_stops_the_report_before_it_writes(corpus, tmp_path, name):
    (output := tmp_path / "out").mkdir()
    (output / name).write_text("mine")
    with pytest.raises(NpufuzzError, match=name):
        report(corpus, output)
    assert files(output) == {name: b"mine"}


def test_a_link_is_not_written_through(corpus, tmp_path):
    (output := tmp_path / "out").mkdir()
    (output / "index.html").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(NpufuzzError, match=r"index\.html"):
        report(corpus, output)
    assert not (tmp_path / "elsewhere").exists()


def test_an_id_cannot_name_a_file_outside_and_source_is_not_run(corpus, tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with closing(Corpus(corpus)) as store:
        store.record(None, replace(WRONG, id="../../outside"), replace(REPRODUCER, source=source))
    report(corpus, tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"corpus.db", "out"}
    assert len(list(tmp_path.glob("out/findings/*"))) == 6


def test_a_finding_that_is_bundled_has_its_source_and_no_other_file_is_read(corpus, tmp_path):
    (secret := tmp_path / "secret.py").write_text("def double(): return 'private'")
    with closing(Corpus(corpus)) as store:
        known = store.triage("ef7f", Status.CONFIRMED, None)
        store.record(None, replace(WRONG, id="ff06"), replace(REPRODUCER, source="", path=secret))
    report(corpus, tmp_path / "out")
    assert "tl.argmax(" in Page((tmp_path / f"out/findings/{known.id}.html").read_text()).text
    assert "private" not in (tmp_path / "out/findings/ff06.html").read_text()


def test_a_damaged_reproducer_costs_only_its_own_details(corpus, tmp_path):
    with closing(sqlite3.connect(corpus)) as db, db:
        db.execute("UPDATE reproducers SET inputs = '{' WHERE finding_id = 'aa01'")
    (warning,) = report(corpus, tmp_path / "out").warnings
    assert "aa01" in warning
    assert WRONG.summary in (tmp_path / "out/findings/aa01.html").read_text()
    assert "error-map" in (tmp_path / "out/findings/bb02.html").read_text()


def test_a_mistyped_corpus_leaves_the_earlier_report(site):
    before = files(site)
    with pytest.raises(NpufuzzError, match=r"typo\.db"):
        app(["report", "--corpus", str(site / "typo.db"), "--output", str(site)])
    assert files(site) == before
