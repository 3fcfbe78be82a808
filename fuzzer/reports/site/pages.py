"""Renders each page from a corpus. Links are relative, so the same pages work in a folder and from a server."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fuzzer import wording
from fuzzer.corpus import triaged
from fuzzer.corpus.database import MEMORY
from fuzzer.corpus.queries import GRAVEST_FIRST, searched_text
from fuzzer.corpus.records import Finding, Run, Sample, TargetResult
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import CorpusError
from fuzzer.reports import run_summary, support, suspects, terminal
from fuzzer.reports.inert import printable
from fuzzer.reports.overview import GROUPS, Overview
from fuzzer.reports.site import drawings, listings, maps, search, triage

ASSETS = Path(__file__).with_name("assets")
_FINDINGS_OF_A_RUN = 200


@dataclass(frozen=True)
class RunRecord:
    run: Run
    targets: list[TargetResult]
    samples: list[Sample]

    @classmethod
    def of(cls, corpus: Corpus, run: Run) -> "RunRecord":
        return cls(run, corpus.run_results(run.id)[1], corpus.samples(run.id))

    @property
    def cases(self) -> int:
        return sum(target.cases for target in self.targets)

    @property
    def seconds(self) -> float:
        return self.samples[-1].seconds if self.samples else sum(target.seconds for target in self.targets)

    @property
    def rate(self) -> float:
        return self.cases / self.seconds if self.seconds else 0


@dataclass(frozen=True)
class Refusal:
    """A triage that was not saved."""

    why: str
    form: dict[str, str]  # So that nothing typed is lost.
    is_stale: bool


class Pages:
    def __init__(self, corpus: Corpus, live: bool) -> None:
        self._corpus = corpus
        self._live = live
        self.damaged: list[str] = []  # Why each page that lacks its reproducer does.

    def findings(self, results: search.Results) -> str:
        overview = Overview.of(self._corpus)
        targets = {f"{each.file}::{each.name}" for each in overview.targets}
        backends = {run.backend for run in self._corpus.runs()}
        choices = {
            "target": sorted(targets.union(self._corpus.targets_with_findings())),
            **search.CHOICES,
            "backend": sorted(backends.union(self._corpus.backends_with_findings())),
        }
        libraries = maps.libraries(self._corpus) if results.is_front_page else []
        return self._render("findings", results=results, overview=overview, choices=choices, libraries=libraries)

    def finding(self, finding: Finding, refused: Refusal | None = None) -> str:
        common = {
            "finding": finding,
            "refused": refused,
            "form": refused.form if refused else triage.fields_of(finding),
            "commands": {name: command(name, finding, self._corpus) for name in ("replay", "export")},
        }
        try:
            return self._render("finding", "../", **common, **self._evidence(finding), damage=None)
        except (CorpusError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            # One bad row must not cost the other pages.
            self.damaged.append(f"the details of {finding.id} cannot be shown: {error}")
            return self._render("finding", "../", **common, damage=self.damaged[-1])

    def runs(self, runs: Sequence[Run], older: str | None = None) -> str:
        return self._render("runs", records=[RunRecord.of(self._corpus, run) for run in runs], older=older)

    def run(self, run: Run) -> str:
        hits = self._corpus.run_hits(run.id)
        stored = self._corpus.findings("id IN (SELECT finding_id FROM run_findings WHERE run_id = ?)", run.id)
        findings = [replace(each, hits=hits[each.id]) for each in stored]
        findings.sort(key=lambda each: (not each.is_alarming, each.masked, GRAVEST_FIRST.index(each.kind), -each.hits))
        record = RunRecord.of(self._corpus, run)
        warnings = list(run_summary.warnings(record.targets, findings, []))
        shown, is_cut = findings[:_FINDINGS_OF_A_RUN], len(findings) > _FINDINGS_OF_A_RUN
        return self._render("run", "../", record=record, findings=shown, warnings=warnings, is_cut=is_cut)

    def support(self) -> str:
        return self._render("support", maps=maps.support_maps(self._corpus))

    def _evidence(self, finding: Finding) -> dict[str, Any]:
        reproducer = self._corpus.reproducer(finding.id)
        picture, grid = reproducer.survey.picture, reproducer.survey.grid
        source, found = reproducer.source or _bundled_source(finding), suspects.explanation(finding, reproducer)
        return {
            "reproducer": reproducer,
            "inputs": "\n".join(terminal.inputs(reproducer.case)),
            "listings": (shown := listings.listings(source, finding.target, found)),
            "marked": {rank for each in shown for rank in each.marked.values()},
            "suspects": found.suspects,
            "trace": list(zip(suspects.trace_places(found), found.trace, strict=True)),
            "error_map": picture and drawings.error_map(picture),
            "size_map": grid and drawings.size_map(grid),
            "history": self._corpus.history(finding.id),
            "duplicates": self._corpus.duplicates(finding.id),
        }

    def _render(self, template: str, root: str = "", **values: object) -> str:
        def link(identifier: str) -> str:
            return f"{root}findings/{quote(identifier, safe='') if self._live else file_stem(identifier)}.html"

        return _TEMPLATES.get_template(f"{template}.html").render(values, root=root, live=self._live, link=link)


def error_page(title: str, message: str, note: str) -> str:
    return _TEMPLATES.get_template("error.html").render(title=title, message=message, note=note, root="/", live=False)


def command(name: str, finding: Finding, corpus: Corpus) -> str:
    """One that works from any folder."""
    return terminal.command(name, finding, DEFAULT_PATH if corpus.path == MEMORY else corpus.path.resolve())


def file_stem(identifier: str) -> str:
    """A corpus may come from anyone, so an ID names a file only if it looks like one of ours."""
    is_ours = re.fullmatch("[0-9a-f]{1,32}", identifier)
    return identifier if is_ours else hashlib.sha256(ascii(identifier).encode()).hexdigest()


def _bundled_source(finding: Finding) -> str:
    """A saved finding keeps no source. Only our own files stand in, since a corpus may name any path."""
    known = triaged.bundled_findings().get(finding.id)
    return known[1].path.read_text("utf-8") if known else ""


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 180:
        return f"{seconds:.1f} s"
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} h {minutes % 60} min"


_TEMPLATES = Environment(
    loader=PackageLoader("fuzzer.reports.site"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(support=support, svg=drawings, search=search, groups=GROUPS, hit_rate=terminal.hit_rate)
_TEMPLATES.globals.update(releases=terminal.releases, last_stage_lines=run_summary.last_stage_lines)
_TEMPLATES.globals.update(searched_text=searched_text, mapped_runs=maps.MAPPED_RUNS)
_TEMPLATES.filters.update(
    number=lambda value: f"{value:.2g}" if value < 10 else f"{value:,.0f}",
    counted=wording.counted,
    listed=wording.listed,
    duration=_duration,
    moment=wording.moment,
    versions=wording.versions,
    file_name=lambda path: Path(path).name,
)
