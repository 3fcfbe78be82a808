"""Keeps names, notes and compiler messages as text in the terminal and in the documents that carry them."""

import re
from collections.abc import Iterable, Sequence

# What a terminal acts on, what XML forbids, what UTF-8 cannot encode, and what breaks or reorders the text around it.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# The last three would start a bare link or a mention.
_MARKDOWN = re.compile(r"[\\`*_\[\]|#~$]|:(?=//)|(?<=www)\.|@", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    """Spells out each character that would break a document, or hide in one, as Python does. Newlines and tabs stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def markdown_line(text: str) -> str:
    """Safe inside a line, a table's cell included."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split())).translate(_ENTITIES)


def markdown_table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Of cells that are escaped already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
