"""A finding as a file to pass on: what `npufuzz export` writes."""

from io import BytesIO

from flask import Blueprint, Response, send_file
from werkzeug.exceptions import UnprocessableEntity

from fuzzer.errors import NpufuzzError
from fuzzer.reports.export import markdown, script
from fuzzer.reports.site import access
from fuzzer.reports.site.pages import file_stem

downloads = Blueprint("downloads", __name__, url_prefix="/findings")


@downloads.get("/<identifier>.<any(py, md):suffix>")
def exported(identifier: str, suffix: str) -> Response:
    corpus, finding, is_test = access.corpus(), access.stored_finding(identifier), suffix == "py"
    name = f"{'test' if is_test else 'finding'}_{file_stem(finding.id)}.{suffix}"
    try:
        reproducer = corpus.reproducer(finding.id)
        built = script.build(finding, reproducer, corpus.path, name if is_test else markdown.FILE_NAME, current=False)
    except NpufuzzError as error:
        raise UnprocessableEntity(f"{finding.id} cannot be exported: {error}") from None
    text = built.text if is_test else markdown.report(finding, reproducer, built)
    media_type = "text/x-python" if is_test else "text/markdown"
    return send_file(BytesIO(text.encode()), media_type, as_attachment=True, download_name=name)
