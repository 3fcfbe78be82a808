from contextlib import closing

import pytest
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait
from site_browser import CHROMEDRIVER, CHROMIUM, start_browser
from site_corpus import MARKUP, add_many, stored

from fuzzer.corpus.store import Corpus
from fuzzer.reports.site.static import write_report

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and CHROMEDRIVER), reason="needs a browser: apt install chromium chromium-driver"
)


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        hurry = "const wait = setTimeout; setTimeout = (act, delay, ...rest) => wait(act, delay / 4, ...rest)"
        driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hurry})
        yield driver


def one(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def visible(browser, selector):
    drawn = "[...document.querySelectorAll(arguments[0])].filter(each => each.getBoundingClientRect().width)"
    return browser.execute_script(f"return {drawn}.map(each => each.textContent)", selector)


def listed(browser):
    return visible(browser, ".findings a")


def until(browser, condition):
    WebDriverWait(browser, 45, 0.1, [WebDriverException]).until(lambda _: condition())


def test_a_report_works_from_its_folder(browser, corpus, tmp_path):
    add_many(corpus, 50)
    with closing(Corpus(corpus)) as store:
        write_report(store, tmp_path / "out")
    browser.get((tmp_path / "out" / "index.html").as_uri())
    assert len(listed(browser)) == 50
    one(browser, "[rel=next]").click()
    until(browser, lambda: listed(browser) == ["f047", "f048", "f049", "cc03", "dd04"])
    browser.find_element(By.PARTIAL_LINK_TEXT, "closed").click()
    until(browser, lambda: listed(browser) == ["dd04"])
    browser.find_element(By.LINK_TEXT, "Clear").click()
    until(browser, lambda: len(listed(browser)) == 50)
    Select(one(browser, "[name=blame]")).select_by_value("compiler")
    assert listed(browser) == ["bb02", "ee05"]
    one(browser, "[name=q]").send_keys("UPSTREAM")
    assert listed(browser) == ["bb02"]

    one(browser, "[href='findings/bb02.html']").click()
    until(browser, lambda: visible(browser, ".edges text") == ["32", "64"])
    Select(one(browser, "select[data-axis=across]")).select_by_visible_text("24")
    assert visible(browser, ".edges text") == ["24", "48", "72"]
    assert "tl.store" in one(browser, "mark").text
    assert len(visible(browser, "#size-map path")) == 3
    assert browser.get_log("browser") == []


def test_the_live_pages_search_update_and_triage(browser, corpus, serve, tmp_path):
    address = serve()
    browser.get(address)
    Select(one(browser, "[name=kind]")).select_by_value("limit")
    until(browser, lambda: one(browser, "#count").text.startswith("0 findings"))
    one(browser, "[name=q]").send_keys("half typed")
    add_many(corpus, 1)
    until(browser, lambda: listed(browser) == ["f000"])
    assert one(browser, "[name=q]").get_property("value") == "half typed"

    browser.get(f"{address}findings/ee05.html")
    assert (browser.find_elements(By.CSS_SELECTOR, ".planted"), browser.get_log("browser")) == ([], [])
    note = "\n" + MARKUP.partition("\x01")[0]
    browser.execute_script("document.querySelector('textarea').value = arguments[0]", note)
    Select(one(browser, "[name=status]")).select_by_visible_text("duplicate")
    one(browser, "[name=duplicate_of]").send_keys("zz\n")
    until(browser, lambda: "no finding 'zz'" in one(browser, "[role=alert]").text)
    one(browser, "[name=duplicate_of]").clear()
    one(browser, "[name=duplicate_of]").send_keys("aa\n")
    until(browser, lambda: "duplicate of aa01" in one(browser, ".byline").text)
    assert stored(corpus, "ee05").note == note

    form = f'<form method=post action="{address}findings/aa01.html"><button name=status value=fixed>'
    (tmp_path / "other.html").write_text(form)
    browser.get((tmp_path / "other.html").as_uri())
    one(browser, "button").click()
    until(browser, lambda: one(browser, "h1").text == "Forbidden")
    assert stored(corpus, "aa01").status == "new"
    browser.get_log("browser")
