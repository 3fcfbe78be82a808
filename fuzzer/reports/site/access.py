"""The corpus, as one request to the server sees it."""

from collections.abc import Mapping
from contextlib import closing

from flask import current_app, g
from werkzeug.exceptions import BadRequest, NotFound

from fuzzer.corpus.records import Finding, Reproducer, Run, Status
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError, suggestion

_TRIAGE_FIELDS = ("status", "note", "duplicate_of")


def corpus() -> Corpus:
    """Opened for each request, since a job may create or replace the file while the server runs."""
    if "corpus" not in g:
        g.corpus = Corpus.existing(current_app.config["CORPUS"])
    opened: Corpus = g.corpus
    return opened


def close_corpus(_: BaseException | None) -> None:
    if opened := g.pop("corpus", None):
        opened.close()


def look_up(prefix: str) -> tuple[Finding, Reproducer]:
    opened = corpus()
    try:
        return opened.look_up(prefix)
    except CorpusError as error:
        if opened.finding(prefix):
            raise
        raise NotFound(str(error)) from None


def stored_finding(identifier: str) -> Finding:
    """By its whole ID even if its reproducer is damaged, and otherwise by the start of it."""
    if finding := corpus().finding(identifier) or corpus().finding(look_up(identifier)[0].id):
        return finding
    raise NotFound(f"no run has hit the finding '{identifier}' in this corpus")


def run(number: int) -> Run:
    if found := next((each for each in corpus().runs() if each.id == number), None):
        return found
    raise NotFound(f"there is no run {number}")


def triage(finding: Finding, fields: Mapping[str, object]) -> Finding:
    texts = {}
    for name, value in fields.items():
        if name not in _TRIAGE_FIELDS:
            raise BadRequest(f"there is no field '{name}'{suggestion(name, _TRIAGE_FIELDS)}")
        if isinstance(value, str):
            texts[name] = value.replace("\r\n", "\n").encode(errors="backslashreplace").decode()
        elif value is not None:
            raise BadRequest(f"{name} must be a string")
    status, original = texts.get("status", ""), texts.get("duplicate_of", "").strip() or None
    if status not in list(Status):
        raise BadRequest(f"there is no status '{status}'{suggestion(status, Status)}")
    if original and status != Status.DUPLICATE:
        raise BadRequest(f"duplicate_of goes with the status duplicate, and not with {status}")
    # The default corpus is read from memory until it exists, and a triage there would be lost.
    with closing(Corpus(current_app.config["CORPUS"])) as writable:
        try:
            return writable.triage(finding.id, Status(status), texts.get("note"), duplicate_of=original)
        except CorpusError as error:
            raise BadRequest(str(error)) from None
