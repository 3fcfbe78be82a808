"""The fenced blocks and the tables of the README and the docs."""

import re
from typing import NamedTuple

from commands import ROOT
from markdown_it import MarkdownIt

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    page: str
    language: str
    text: str
    lead_in: str  # The paragraph before it.

    @property
    def commands(self):
        """Each with the output that is shown for it. Without prompts, every line is one."""
        if self.text.startswith("$ "):
            return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", self.text)[1:]]
        joined = re.sub(r"\\\n|\n +(?=\[)", " ", self.text)
        return [(line.strip(), "") for line in joined.splitlines()] if self.language in ("", "sh") else []


def blocks(page):
    found, lead_in = [], ""
    for token in MarkdownIt().parse(page.read_text()):
        lead_in = token.content if token.type == "inline" else lead_in
        if token.type == "fence":
            found.append(Block(page.name, token.info, token.content, lead_in))
    return found


def table(page, title):
    """The rows of the first table whose first column has this title."""
    text = (ROOT / "docs" / page).read_text().split(f"\n| {title} |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in text.splitlines()[2:]]


def holds(printed, shown):
    """In `shown`, "..." stands for any text, and alone on a line for any lines."""
    return re.search(".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", shown))), printed, re.DOTALL)
