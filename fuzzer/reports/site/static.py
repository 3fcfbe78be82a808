"""Writes a report: the pages, JUnit XML and a Markdown summary."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fuzzer.corpus.queries import Query
from fuzzer.corpus.store import Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports import junit, summary
from fuzzer.reports.overview import Overview
from fuzzer.reports.site.folder import Folder
from fuzzer.reports.site.pages import ASSETS, Pages, file_stem
from fuzzer.reports.site.search import Results


@dataclass(frozen=True)
class Written:
    findings: int
    runs: int
    warnings: list[str]


def write_report(corpus: Corpus, output: Path) -> Written:
    findings, runs, overview = corpus.select(Query()), corpus.runs(), Overview.of(corpus)
    pages = Pages(corpus, live=False)
    by_file = sorted(findings, key=lambda each: (each.file, each.target))  # So that a source is highlighted once.
    # The lists come last, so that a reader never follows a link to a page that is not there yet.
    files: dict[str, Callable[[], str]] = {
        **{f"assets/{asset.name}": partial(asset.read_text, "utf-8") for asset in ASSETS.glob("npufuzz.*")},
        **{f"findings/{file_stem(finding.id)}.html": partial(pages.finding, finding) for finding in by_file},
        **{f"runs/{run.id}.html": partial(pages.run, run) for run in runs},
        "runs.html": partial(pages.runs, runs),
        "support.html": pages.support,
        "index.html": partial(pages.findings, Results(Query(), findings, len(findings))),
        "junit.xml": partial(junit.document, findings, overview.targets),
        "summary.md": partial(summary.markdown, overview, findings),
    }
    try:
        folder = Folder(output, files)
        for name, render in files.items():
            folder.write(name, render())
        folder.remove_stale_pages()
    except OSError as error:
        raise NpufuzzError(f"cannot write the report to {error.filename or output}: {error.strerror}") from None
    return Written(len(findings), len(runs), pages.damaged)
