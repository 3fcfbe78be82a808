"""The corpus, as one request to the server sees it."""

from collections.abc import Mapping
from contextlib import ExitStack, closing

from flask import current_app, g
from werkzeug.exceptions import NotFound

from fuzzer.corpus.records import Finding, Run
from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError
from fuzzer.reports.site import triage


def corpus() -> Corpus:
    """Opened for each request, since a job may create or replace the file. It is read as of one moment."""
    if "corpus" not in g:
        g.held = ExitStack()
        g.corpus = g.held.enter_context(closing(Corpus.existing(current_app.config["CORPUS"], read_only=True)))
        g.held.enter_context(g.corpus.reading())
    opened: Corpus = g.corpus
    return opened


def close_corpus(_: BaseException | None = None) -> None:
    if g.pop("corpus", None):
        g.held.close()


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


def save_triage(identifier: str, fields: Mapping[str, object]) -> Finding:
    close_corpus()  # So that what is read next has the change.
    return triage.save(current_app.config["CORPUS"], identifier, fields)
