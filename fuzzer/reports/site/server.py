"""The web application and its socket. It serves the report's pages, read from the corpus at each request."""

import logging
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from flask import Blueprint, Flask, Response, g, jsonify, make_response, redirect, request
from flask.typing import ResponseReturnValue
from waitress.server import create_server
from werkzeug.exceptions import BadRequest, Conflict, HTTPException, ServiceUnavailable

from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError, NpufuzzError
from fuzzer.reports.site import access, triage
from fuzzer.reports.site.api import api
from fuzzer.reports.site.downloads import downloads
from fuzzer.reports.site.guard import Guard, add_headers, is_loopback
from fuzzer.reports.site.pages import ASSETS, Pages, Refusal, error_page
from fuzzer.reports.site.search import PAGE_SIZE, search

_EVERY_ADDRESS = ("0.0.0.0", "::", "")
_LARGEST_REQUEST = 1 << 20

site = Blueprint("site", __name__)


def guard_for(host: str, token: str | None, allowed_hosts: Sequence[str]) -> Guard:
    if token is not None and not (token and all("!" <= character <= "~" for character in token)):
        raise NpufuzzError("the token must be printable ASCII, with no spaces, and not empty")
    for name in (host, *allowed_hosts):
        if token is None and not is_loopback(name):
            remedy = "set NPUFUZZ_TOKEN or give --token"
            raise NpufuzzError(f"'{name}' is not a loopback address, so it needs a token: {remedy}")
    everywhere = host in _EVERY_ADDRESS
    names = {name.lower() for name in (socket.gethostname() if everywhere else host, *allowed_hosts)}
    return Guard(token, frozenset(names), any_address=everywhere)


def serve(corpus: Path, host: str, port: int, guard: Guard, announce: Callable[[str], None]) -> None:
    """Until KeyboardInterrupt. `announce` gets the address once connections are accepted."""
    Corpus.existing(corpus, read_only=True).close()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise NpufuzzError(f"cannot listen on {host} port {port}: {error}; try another --host or --port") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    app = create_app(corpus, guard)
    server = create_server(app, sockets=[listener], ident="npufuzz", max_request_body_size=2 * _LARGEST_REQUEST)
    name = socket.gethostname() if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    announce(f"http://{name}:{listener.getsockname()[1]}/")
    server.run()


def create_app(corpus: Path, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=ASSETS, static_url_path="/assets")
    app.config.update(CORPUS=corpus, MAX_CONTENT_LENGTH=_LARGEST_REQUEST, MAX_FORM_MEMORY_SIZE=_LARGEST_REQUEST)
    # The order of a case's inputs, and of a grid's axes, has a meaning.
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.before_request(guard.check)
    app.after_request(add_headers)
    app.teardown_appcontext(access.close_corpus)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(CorpusError, lambda error: _explain(ServiceUnavailable(str(error))))
    app.register_blueprint(site)
    app.register_blueprint(downloads)
    app.register_blueprint(api)
    return app


@site.get("/")
@site.get("/index.html")
def findings() -> ResponseReturnValue:
    results = search(access.corpus(), request.args)
    return redirect(results.address(results.pages)) if results.page > results.pages else _pages().findings(results)


@site.get("/findings/<identifier>.html")
def finding(identifier: str) -> str:
    return _pages().finding(access.stored_finding(identifier))


@site.post("/findings/<identifier>.html")
def save(identifier: str) -> ResponseReturnValue:
    g.typed_note = request.form.get("note", "")  # For the error page, if the finding or the corpus has gone.
    found = access.stored_finding(identifier)
    try:
        access.save_triage(found.id, request.form)
    except (BadRequest, Conflict) as error:
        found, typed, is_stale = access.stored_finding(found.id), request.form.to_dict(), isinstance(error, Conflict)
        # Saving again must keep the other person's changes to the fields that this one left alone.
        form = triage.fields_of(found) | (triage.edits(typed) if is_stale else typed)
        return _pages().finding(found, Refusal(str(error.description), form, is_stale)), error.code or 400
    return redirect(request.path, 303)


@site.get("/runs.html")
def runs() -> ResponseReturnValue:
    earlier = access.corpus().runs()
    if (before := request.args.get("before", type=int)) is not None:  # After a merge, numbers are not in order of age.
        last_shown = next((place for place, each in enumerate(earlier) if each.id == before), None)
        earlier = [each for each in earlier if each.id < before] if last_shown is None else earlier[last_shown + 1 :]
        if not earlier:
            return redirect("runs.html")
    shown = earlier[:PAGE_SIZE]
    return _pages().runs(shown, older=f"runs.html?before={shown[-1].id}" if len(earlier) > PAGE_SIZE else None)


@site.get("/runs/<int:number>.html")
def run(number: int) -> str:
    return _pages().run(access.run(number))


@site.get("/support.html")
def support() -> str:
    return _pages().support()


def _pages() -> Pages:
    return Pages(access.corpus(), live=True)


def _explain(error: HTTPException) -> Response:
    message = str(error.description)
    if not request.path.startswith("/api/"):
        body: Response | str = error_page(error.name, message, g.get("typed_note", ""))
    elif isinstance(error, triage.Stale):
        body = jsonify(error=message, current=triage.fields_of(error.current))
    else:
        body = jsonify(error=message)
    return make_response(body, error.code, [header for header in error.get_headers() if header[0] != "Content-Type"])
