"""A triage that comes over HTTP: its fields, and its refusal if the finding has changed since the sender read it."""

import hashlib
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from werkzeug.exceptions import BadRequest, Conflict

from fuzzer.corpus.records import Finding, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError, suggestion
from fuzzer.reports.inert import printable

_EDITED = ("status", "note", "duplicate_of")
_FIELDS = (*_EDITED, "revision")


class Stale(Conflict):
    def __init__(self, current: Finding) -> None:
        super().__init__("this finding's triage has changed since you read it")
        self.current = current


def fields_of(finding: Finding) -> dict[str, str]:
    """As a form holds them."""
    return {**{name: getattr(finding, name) or "" for name in _EDITED}, "revision": revision(finding)}


def revision(finding: Finding) -> str:
    """It has a part for each field, so that it also tells which fields a form has edited."""
    return "-".join(_digest(getattr(finding, name) or "") for name in _EDITED)


def edits(form: Mapping[str, str]) -> dict[str, str]:
    seen = dict(zip(_EDITED, form.get("revision", "").split("-"), strict=False))
    return {name: form[name] for name in _EDITED if name in form and _digest(form[name]) != seen.get(name)}


def save(corpus: Path, identifier: str, fields: Mapping[str, object]) -> Finding:
    texts = _texts(fields)
    status, original = texts.get("status", ""), texts.get("duplicate_of", "").strip() or None
    if status not in list(Status):
        raise BadRequest(f"there is no status '{status}'{suggestion(status, Status)}")
    try:
        with closing(Corpus(corpus)) as store, store.writing():
            if "revision" in texts and revision(current := _current(store, identifier)) != texts["revision"]:
                raise Stale(current)
            # A form spells out a note's control characters, so one that was not edited is left as it is.
            return store.triage(identifier, Status(status), edits(texts).get("note"), duplicate_of=original)
    except CorpusError as error:
        raise BadRequest(str(error)) from None


def _current(store: Corpus, identifier: str) -> Finding:
    """A run may just have put another finding in its place."""
    return store.finding(store.successor(identifier) or identifier) or store.look_up(identifier)[0]


def _texts(fields: Mapping[str, object]) -> dict[str, str]:
    texts = {}
    for name, value in fields.items():
        if name not in _FIELDS:
            raise BadRequest(f"there is no field '{name}'{suggestion(name, _FIELDS)}")
        if isinstance(value, str):
            texts[name] = value.replace("\r\n", "\n")  # As a browser sends each new line.
        elif value is not None:
            raise BadRequest(f"{name} must be a string")
    return texts


def _digest(text: str) -> str:
    return hashlib.sha256(printable(text).encode()).hexdigest()[:12]
