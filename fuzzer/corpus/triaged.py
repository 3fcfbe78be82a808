"""A triaged finding as one JSON file that git can diff. Those in corpus/triaged ship with npufuzz."""

import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from fuzzer import bundled
from fuzzer.cases import encoding
from fuzzer.corpus.records import Finding, Reproducer, fault_from_json, fault_to_json
from fuzzer.errors import CorpusError

_BYTES_PER_LINE = 32


@cache
def shipped() -> dict[str, tuple[Finding, Reproducer]]:
    """By ID."""
    return {path.stem: read(path) for path in sorted(bundled.TRIAGED.glob("*.json"))}


def write(folder: Path, finding: Finding, reproducer: Reproducer) -> Path:
    """Leaves out what differs from machine to machine, and what a replay makes again: paths, hits, compiler texts."""
    inputs, elements = encoding.encode(reproducer.case)
    fault = reproducer.fault
    fault = replace(fault, site=fault.site and replace(fault.site, file=Path(fault.site.file).name))
    document = {
        **{name: value for name, value in asdict(finding).items() if name != "hits"},
        "fault": fault_to_json(fault),
        "case": inputs,
        "bytes": {name: data.hex(" ", -_BYTES_PER_LINE).split() for name, data in elements.items()},
        "soc": reproducer.soc,
        "environment": reproducer.environment,
    }
    path = folder / f"{finding.id}.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, indent=2) + "\n")
    except OSError as error:
        raise CorpusError(f"cannot write {path}: {error.strerror}") from None
    return path


def read(path: Path) -> tuple[Finding, Reproducer]:
    document = json.loads(path.read_bytes())
    elements = {name: bytes.fromhex("".join(lines)) for name, lines in document["bytes"].items()}
    case, fault = encoding.decode(document["case"], elements), fault_from_json(document["fault"], {})
    reproducer = Reproducer(case, fault, bundled.ROOT / document["file"], "", document["soc"], document["environment"])
    return Finding.from_json(document), reproducer
