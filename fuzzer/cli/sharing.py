"""The commands that move findings between corpora, and to and from git."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fuzzer.cli.options import AsJson, CorpusFile
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import CorpusError
from fuzzer.reports import documents
from fuzzer.reports.console import console, say
from fuzzer.wording import counted


def merge(
    others: Annotated[list[Path], typer.Argument(metavar="OTHER...", help="Corpus files, which are only read.")],
    corpus: CorpusFile = DEFAULT_PATH,
    as_json: AsJson = False,
) -> None:
    """Unite other corpora with this one. The same bug becomes one finding, and merging again changes nothing."""
    for other in others:  # A mistyped one must not leave a new corpus behind.
        Corpus.existing(other, read_only=True).close()
    with closing(Corpus(corpus)) as store:
        results = list(zip(others, store.merge(others), strict=True))
    if as_json:
        documents.emit({"merged": [{"corpus": str(other), **asdict(merged)} for other, merged in results]})
        return
    for other, merged in results:
        added = f"{counted(merged.added, 'finding')} and {counted(merged.runs, 'run')} added"
        say(console(), f"{other}: {added}, {counted(merged.updated, 'finding')} updated.")


def save(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the files go.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Without any, all but the new.")] = None,
    corpus: CorpusFile = DEFAULT_PATH,
) -> None:
    """Write triaged findings with their reproducers, one JSON file each, to keep in git."""
    with closing(Corpus.existing(corpus, ids or (), read_only=True)) as store:
        if ids:
            chosen = list(dict.fromkeys(map(store.resolve, ids)))
        else:  # One that was reopened is among them, or its old file would stay as it was.
            triaged = "status != 'new' OR id IN (SELECT finding_id FROM history WHERE decided)"
            chosen = [finding.id for finding in store.findings(triaged)]
        write_all(store, chosen, folder)
    if not chosen:
        say(console(), f"No triaged findings in {corpus}.")


def load(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files that `save` wrote, or their folders.")],
    corpus: CorpusFile = DEFAULT_PATH,
) -> None:
    """Take saved findings into the corpus. The later triage wins. If any file is damaged, none is taken."""
    from fuzzer.corpus import triaged  # It needs NumPy, which `list` and `triage` start without.

    saved, problems = [], []
    for file in _json_files(paths):
        try:
            saved.append(triaged.load(file))
        except CorpusError as error:
            problems.append(str(error))
    if problems:
        raise CorpusError("\n".join([*problems, "nothing was loaded"]))
    with closing(Corpus(corpus)) as store:
        added, updated = store.load(saved)
    say(console(), f"Read {counted(len(saved), 'finding')}: {added:,} added, {updated:,} updated.")


def write_all(store: Corpus, identifiers: Sequence[str], folder: Path) -> None:
    """A duplicate covers nothing without its original, so that is written too, unless it is bundled."""
    from fuzzer.corpus import triaged

    chosen = filter(None, map(store.finding, identifiers))
    originals = [each.id for finding in chosen for each in store.originals(finding)]
    for identifier in dict.fromkeys(
        [*identifiers, *(each for each in originals if each not in triaged.bundled_findings())]
    ):
        path, is_written = store.save(identifier, folder)
        say(console(), f"Wrote {path}" if is_written else f"Kept {path}, whose decision is later: `npufuzz load` it")


def _json_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not (files := sorted(path.glob("*.json")) if path.is_dir() else [path]):
            raise CorpusError(f"{path} holds no .json file")
        yield from files
