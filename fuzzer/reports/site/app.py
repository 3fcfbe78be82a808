"""The web application: the report's pages, read from the corpus at each request."""

from pathlib import Path

from flask import Blueprint, Flask, Response, jsonify, make_response, redirect, request
from flask.json.provider import DefaultJSONProvider
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, ServiceUnavailable

from fuzzer.errors import CorpusError
from fuzzer.reports.site import access
from fuzzer.reports.site.api import api
from fuzzer.reports.site.guard import Guard, add_headers
from fuzzer.reports.site.pages import ASSETS, Pages, error_page
from fuzzer.reports.site.search import PAGE_SIZE, search

LARGEST_REQUEST = 1 << 20

site = Blueprint("site", __name__)


class _OrderedJson(DefaultJSONProvider):
    sort_keys = False  # The order of a case's inputs, and of a grid's axes, has a meaning.


def create_app(corpus: Path, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=ASSETS, static_url_path="/assets")
    app.config.update(CORPUS=corpus, MAX_CONTENT_LENGTH=LARGEST_REQUEST, MAX_FORM_MEMORY_SIZE=LARGEST_REQUEST)
    app.json = _OrderedJson(app)
    app.before_request(guard.check)
    app.after_request(add_headers)
    app.teardown_appcontext(access.close_corpus)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(CorpusError, lambda error: _explain(ServiceUnavailable(str(error))))
    app.register_blueprint(site)
    app.register_blueprint(api)
    return app


@site.get("/")
@site.get("/index.html")
def findings() -> str:
    return _pages().findings(search(access.corpus(), request.args))


@site.get("/findings/<identifier>.html")
def finding(identifier: str) -> str:
    return _pages().finding(access.stored_finding(identifier))


@site.post("/findings/<identifier>.html")
def triage(identifier: str) -> ResponseReturnValue:
    found = access.stored_finding(identifier)
    try:
        access.triage(found.id, request.form)
    except BadRequest as error:
        return _pages().finding(found, refused={**request.form.to_dict(), "error": str(error.description)}), 400
    return redirect(request.path, 303)


@site.get("/runs.html")
def runs() -> str:
    earlier = access.corpus().runs()
    if (before := request.args.get("before", type=int)) is not None:  # After a merge, numbers are not in order of age.
        last_shown = next((place for place, each in enumerate(earlier) if each.id == before), None)
        earlier = [each for each in earlier if each.id < before] if last_shown is None else earlier[last_shown + 1 :]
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
    body = jsonify(error=message) if request.path.startswith("/api/") else error_page(error.name, message)
    return make_response(body, error.code, [header for header in error.get_headers() if header[0] != "Content-Type"])
