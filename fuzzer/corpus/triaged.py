"""A triaged finding as one JSON file that git can diff. Those in corpus/triaged are bundled."""

import json
import re
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from functools import cache
from pathlib import Path, PurePosixPath
from types import NoneType
from typing import Any

from fuzzer import bundled
from fuzzer.cases import encoding
from fuzzer.corpus.records import (
    DECIDED,
    GENERATED,
    Explanation,
    Finding,
    Reproducer,
    Status,
    fault_from_json,
    fault_to_json,
)
from fuzzer.errors import CorpusError
from fuzzer.faults import Artifact
from fuzzer.targets.locate import project_root

_BYTES_PER_LINE = 32
_KEPT_TEXTS = (Artifact.BEFORE_PASS, Artifact.CHANGE)  # Only a new investigation would make these again.
_ID = re.compile("[0-9a-f]{1,64}")
_TYPES: dict[type | tuple[type, ...], tuple[str, ...]] = {
    str: ("id", "target", "file", "summary", "backend", "signature", "evidence", "note", "soc", "triaged", "fixed"),
    int: ("elements", "reruns", "returns"),
    list: ("needs", "conditions", "source", "cann"),
    dict: ("fault", "case", "bytes", "environment", "profile", "texts", "explanation"),
    (str, NoneType): ("duplicate_of", "stage", "pass"),
    bool: ("masked",),
}


@dataclass(frozen=True)
class Saved:
    finding: Finding
    reproducer: Reproducer
    triaged: str | None  # When it got its status, if the file says.
    fixed: str | None = None  # When a replay found it fixed, if no person has ever triaged it.


@cache
def bundled_findings() -> dict[str, tuple[Finding, Reproducer]]:
    """By ID."""
    return {path.stem: read(path) for path in sorted(bundled.TRIAGED.glob("*.json"))}


def file_of(folder: Path, finding: Finding) -> Path:
    if not _ID.fullmatch(finding.id):
        raise CorpusError(f"cannot name a file after {finding.id!r}: it is no finding's ID")
    return folder / f"{finding.id}.json"


def write(
    folder: Path, finding: Finding, reproducer: Reproducer, triaged: str | None = None, fixed: str | None = None
) -> Path:
    """Leaves out what differs from machine to machine, and what a replay makes again: paths, hits and most texts."""
    path = file_of(folder, finding)
    inputs, elements = encoding.encode(reproducer.case)
    fault = reproducer.fault
    fault = replace(fault, site=fault.site and replace(fault.site, file=Path(fault.site.file).name))
    texts = {name: text.splitlines() for name, text in fault.artifacts.items() if name in _KEPT_TEXTS}
    explanation = reproducer.explanation and reproducer.explanation.with_files(lambda file: Path(file).name)
    document = {
        **{name: value for name, value in finding.to_json().items() if name != "hits"},
        **({"triaged": triaged} if triaged else {}),
        **({"fixed": fixed} if fixed else {}),
        **({"source": reproducer.source.splitlines()} if finding.file == GENERATED else {}),
        "fault": fault_to_json(fault),
        "case": inputs,
        "bytes": {name: data.hex(" ", -_BYTES_PER_LINE).split() for name, data in elements.items()},
        "soc": reproducer.soc,
        "environment": reproducer.environment,
        **({"profile": reproducer.profile} if reproducer.profile else {}),
        **({"texts": texts} if texts else {}),
        **({"explanation": asdict(replace(explanation, functions=[]))} if explanation else {}),
    }
    draft = path.with_suffix(".part")  # So that a full disk leaves the last version whole.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps(document, indent=2) + "\n")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CorpusError(f"cannot write {path}: {error.strerror}") from None
    return path


def read(path: Path) -> tuple[Finding, Reproducer]:
    saved = load(path)
    return saved.finding, saved.reproducer


def load(path: Path) -> Saved:
    """Whatever its line ends, and with or without a byte-order mark."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _parsed(json.loads(content), path)
    except KeyError as error:
        cause = f"{error} is missing or unknown"
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = "it has git's conflict marks" if re.search(b"(?m)^<<<<<<< ", content) else str(error)
    raise CorpusError(f"{path} is damaged, or is no saved finding: {cause}")


def _parsed(document: Any, path: Path) -> Saved:
    _check(document)
    elements = {name: bytes.fromhex("".join(lines)) for name, lines in document["bytes"].items()}
    texts = {name: "\n".join([*lines, ""]) for name, lines in document.get("texts", {}).items()}
    case, fault = encoding.decode(document["case"], elements), fault_from_json(document["fault"], texts)
    for name, tensor in (each for call in (case, *case.earlier) for each in call.tensors.items()):
        steps = (*tensor.strides, tensor.offset)
        if len(tensor.strides) != len(tensor.shape) or not all(type(step) is int and step >= 0 for step in steps):
            raise ValueError(f"the layout of '{name}' does not fit its shape")
    if not isinstance(fault.details, dict) or type(case.seed) is not int:
        raise TypeError("the fault's details or the case's seed are of the wrong type")
    finding, file = replace(Finding.from_json(document), hits=0), _target_file(document["file"], path)
    if finding.status is not Status.DUPLICATE:  # Whoever edits the status may leave the rest.
        finding = replace(finding, duplicate_of=None)
    moment = _moment(document.get("triaged"))
    fixed = _moment(document.get("fixed")) if finding.status is Status.FIXED else None
    source = "".join(f"{line}\n" for line in document["source"]) if finding.file == GENERATED else ""
    decided = datetime.fromisoformat(moment).timestamp() if moment and finding.status in DECIDED else 0
    where = (file, source, document["soc"], document["environment"])
    reproducer = Reproducer(case, fault, *where, profile=document.get("profile", {}), decided=decided)
    if "explanation" in document:
        explanation = Explanation.from_json(document["explanation"])
        reproducer = replace(
            reproducer, explanation=explanation.with_files(lambda name: str(file) if name == file.name else name)
        )
    return Saved(finding, reproducer, moment, fixed)


def _moment(text: str | None) -> str | None:
    return (
        datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc).isoformat(timespec="microseconds")
        if text
        else None
    )


def _check(document: Any) -> None:
    if not isinstance(document, dict):
        raise TypeError("it is not a JSON object")
    for expected, names in _TYPES.items():
        if wrong := [name for name in names if name in document and not isinstance(document[name], expected)]:
            raise TypeError(f"'{wrong[0]}' is of the wrong type")
    texts = [*document.get("needs", ()), *document.get("conditions", ()), *document["environment"].values()]
    texts += [*document.get("profile", {}).values(), *document.get("cann", ())]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("'needs', 'conditions', 'cann', 'environment' and 'profile' hold only text")
    if not _ID.fullmatch(document["id"]):
        raise ValueError(f"{document['id']!r} is no finding's ID")
    # A replay imports this file.
    if (label := PurePosixPath(document["file"])).is_absolute() or ".." in label.parts:
        raise ValueError(f"its target's file, {label}, is not within a project")


def _target_file(label: str, saved_at: Path) -> Path:
    """In the checkout that holds the saved finding, or else in the one that we are in."""
    if label == GENERATED:
        return Path(label)
    if saved_at.parent == bundled.TRIAGED:
        return bundled.ROOT / label
    folders = (saved_at.resolve().parent, Path.cwd())
    places = [root / label for root in (*map(project_root, folders), Path.cwd(), *folders[0].parents[:1]) if root]
    return next((place for place in [*places, bundled.ROOT / label] if place.is_file()), places[0])
