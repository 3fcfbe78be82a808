"""The corpus, as one request to the server sees it."""

from collections.abc import Mapping
from contextlib import closing

from flask import current_app, g
from werkzeug.exceptions import BadRequest, NotFound

from fuzzer.corpus.records import Finding, Run, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError, suggestion

_TRIAGE_FIELDS = ("status", "note", "duplicate_of")


def corpus() -> Corpus:
    """Opened for each request, since a job may create or replace the file while the server runs."""
    if "corpus" not in g:
        g.corpus = Corpus.existing(current_app.config["CORPUS"], read_only=True)
    opened: Corpus = g.corpus
    return opened


def close_corpus(_: BaseException | None) -> None:
    if opened := g.pop("corpus", None):
        opened.close()


def resolve(prefix: str) -> str:
    opened = corpus()
    try:
        return prefix if opened.finding(prefix) else opened.resolve(prefix)
    except CorpusError as error:
        raise NotFound(str(error)) from None


def stored_finding(prefix: str) -> Finding:
    if finding := corpus().finding(resolve(prefix)):
        return finding
    raise NotFound(f"no run has hit the finding '{prefix}' in this corpus")


def run(number: int) -> Run:
    if found := next((each for each in corpus().runs() if each.id == number), None):
        return found
    raise NotFound(f"there is no run {number}")


def triage(identifier: str, fields: Mapping[str, object]) -> Finding:
    texts = {}
    for name, value in fields.items():
        if name not in _TRIAGE_FIELDS:
            raise BadRequest(f"there is no field '{name}'{suggestion(name, _TRIAGE_FIELDS)}")
        if isinstance(value, str):
            texts[name] = value.replace("\r\n", "\n")  # As a browser sends each new line.
        elif value is not None:
            raise BadRequest(f"{name} must be a string")
    status, original = texts.get("status", ""), texts.get("duplicate_of", "").strip() or None
    if status not in list(Status):
        raise BadRequest(f"there is no status '{status}'{suggestion(status, Status)}")
    with closing(Corpus(current_app.config["CORPUS"])) as writable:
        try:
            return writable.triage(identifier, Status(status), texts.get("note"), duplicate_of=original)
        except CorpusError as error:
            raise BadRequest(str(error)) from None
