"""Writes a report into a folder that may hold other files. Only a file that has the mark is replaced or removed."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fuzzer.corpus.queries import Query
from fuzzer.corpus.store import Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports import junit
from fuzzer.reports.overview import Overview, markdown
from fuzzer.reports.site.pages import ASSETS, Pages, file_stem
from fuzzer.reports.site.search import Results

_MARK = "Written by npufuzz report, which will replace or remove this file."
_OPENINGS = {
    ".html": f"<!-- {_MARK} -->\n",
    ".md": f"<!-- {_MARK} -->\n\n",
    ".xml": f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {_MARK} -->\n',
    ".css": f"/* {_MARK} */\n",
    ".js": f"/* {_MARK} */\n",
}
_MARK_WITHIN = 200  # Bytes of a file's start.
_PAGE_FOLDERS = ("findings", "runs")
_PAGE_NAME = re.compile(r"[0-9a-f]+\.html")  # A copy that a user saved under another name is the user's.


@dataclass(frozen=True)
class Written:
    findings: int
    runs: int
    warnings: list[str]


def write_report(corpus: Corpus, output: Path) -> Written:
    """As of one moment, though a run may be going on."""
    with corpus.reading():
        return _write(corpus, output)


def _write(corpus: Corpus, output: Path) -> Written:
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
        "summary.md": partial(markdown, overview, findings),
    }
    try:
        paths = {output / name: render for name, render in files.items()}
        _prepare(output, paths)
        for path, render in paths.items():
            path.write_text(_OPENINGS[path.suffix] + render(), encoding="utf-8")
        _remove_stale_pages(output, paths)
    except OSError as error:
        raise NpufuzzError(f"cannot write the report to {error.filename or output}: {error.strerror}") from None
    return Written(len(findings), len(runs), pages.damaged)


def _prepare(root: Path, paths: Collection[Path]) -> None:
    """Checks every path before anything is written, and makes the folders."""
    folders = sorted({path.parent for path in paths})
    for folder in folders:
        if folder.exists() and not folder.is_dir():
            raise NpufuzzError(f"{folder} is a file, where the report needs a folder: name another with --output")
        if folder != root and folder.is_symlink():
            raise NpufuzzError(f"{folder} is a link out of the report's folder: name another with --output")
    for path in sorted(paths):
        if path.is_symlink() or (path.exists() and not _is_ours(path)):
            raise NpufuzzError(f"{path} is not from an npufuzz report: move it, or name another --output folder")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)


def _remove_stale_pages(root: Path, paths: Collection[Path]) -> None:
    for folder in (root / name for name in _PAGE_FOLDERS):
        for path in [] if folder.is_symlink() else list(folder.glob("*.html")):
            if path not in paths and _PAGE_NAME.fullmatch(path.name) and _is_marked(path):
                path.unlink()


def _is_ours(path: Path) -> bool:
    """A full disk leaves an empty file."""
    return _is_marked(path) or (path.is_file() and not path.stat().st_size)


def _is_marked(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(_MARK_WITHIN)
