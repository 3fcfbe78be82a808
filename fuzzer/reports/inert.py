"""Keeps names, notes and compiler messages as text in the documents that carry them."""

import re

# What XML forbids, what UTF-8 cannot encode, and what reorders the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# The last three would start a bare link or a mention.
_MARKDOWN = re.compile(r"[\\`*_\[\]|#~$]|:(?=//)|(?<=www)\.|@", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    """Spells out each character that would break a document, or hide in one, as Python does."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def markdown_line(text: str) -> str:
    """Safe inside a line, a table's cell included."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split())).translate(_ENTITIES)
