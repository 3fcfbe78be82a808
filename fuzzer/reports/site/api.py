"""The JSON API. Its keys are public: add to them, and never change one."""

from dataclasses import asdict
from typing import Any

from flask import Blueprint, request
from werkzeug.exceptions import BadRequest, NotFound

from fuzzer.reports import documents, support
from fuzzer.reports.overview import Overview
from fuzzer.reports.site import access
from fuzzer.reports.site.pages import command
from fuzzer.reports.site.search import check_names, search
from fuzzer.reports.site.triage import revision

api = Blueprint("api", __name__, url_prefix="/api")


@api.get("/summary")
def summary() -> dict[str, Any]:
    overview = Overview.of(access.corpus())
    broken = [{"target": target, "why": why} for target, why in overview.broken]
    return {"findings": overview.counts, "run": overview.run, "cases": overview.cases, "could_not_run": broken}


@api.get("/findings")
def findings() -> dict[str, Any]:
    check_names(request.args)
    results = search(access.corpus(), request.args)
    paging = {"total": results.total, "page": results.page, "pages": results.pages, "per_page": results.per_page}
    return {"findings": [each.to_json() for each in results.findings], **paging}


@api.get("/findings/<prefix>")
def finding(prefix: str) -> dict[str, Any]:
    corpus = access.corpus()
    found, reproducer = corpus.look_up(access.resolve(prefix))
    detailed = documents.detailed(found, reproducer, command("replay", found, corpus)) | {"revision": revision(found)}
    duplicates = [each.id for each in corpus.duplicates(found.id)]
    return {**detailed, "history": corpus.history(found.id), "duplicates": duplicates, "source": reproducer.source}


@api.post("/findings/<prefix>/triage")
def triage(prefix: str) -> dict[str, Any]:
    fields = request.get_json(silent=True)
    if not isinstance(fields, dict):
        raise BadRequest('send a JSON object, such as {"status": "confirmed", "note": "..."}')
    saved = access.save_triage(access.resolve(prefix), fields)
    return {**saved.to_json(), "revision": revision(saved)}


@api.get("/runs")
def runs() -> dict[str, Any]:
    return {"runs": access.corpus().runs()}


@api.get("/runs/<int:number>")
def run(number: int) -> dict[str, Any]:
    found, corpus = access.run(number), access.corpus()
    return {**asdict(found), "targets": corpus.run_results(number)[1], "samples": corpus.samples(number)}


@api.get("/support")
@api.get("/runs/<int:number>/support")
def support_map(number: int | None = None) -> dict[str, Any]:
    if not access.corpus().runs():
        raise NotFound("there is no run yet")
    return support.document(*access.corpus().run_results(None if number is None else access.run(number).id))
