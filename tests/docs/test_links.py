"""Each link within the project leads to a file, and to a heading that the file has."""

import re

import pytest
from commands import ROOT
from manual import PAGES
from markdown_it import MarkdownIt

READER = MarkdownIt().enable("table")
REPORTS = [ROOT / "reports" / name for name in ("liger-kernel.md", "vllm-ascend.md")]
FOLDERS = [ROOT / name / "README.md" for name in ("corpus", "examples", "reports")]


def links(page):
    parts = (part for token in READER.parse(page.read_text()) for part in token.children or ())
    addresses = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [address for address in addresses if address and not address.startswith("http")]


def anchors(page):
    tokens = READER.parse(page.read_text())
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *REPORTS, *FOLDERS], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        destination = page.parent / path if path else page
        assert destination.exists(), link
        assert not anchor or anchor in anchors(destination), link


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {ROOT / link for link in links(readme)} >= set(others)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_in_prose_exist(page):
    paths = re.findall(r"`((?:fuzzer|tests|benchmarks|examples|kernels)/[-\w/.]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []
