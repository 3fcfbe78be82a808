"""What commands print as JSON or save as a file. The keys are public: add to them, and never change one."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fuzzer.corpus.records import GENERATED, Finding, Reproducer, fault_to_json
from fuzzer.errors import NpufuzzError
from fuzzer.reports import suspects

_FINDINGS_PER_WRITE = 500


def emit(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def emit_findings(findings: Sequence[str], total: int) -> None:
    """Of findings that are JSON already, one a line. Like `emit`, it writes only ASCII, which no terminal acts on."""
    sys.stdout.write(f'{{"total": {total}, "findings": [')
    for start in range(0, len(findings), _FINDINGS_PER_WRITE):
        some = findings[start : start + _FINDINGS_PER_WRITE]
        lines = [line if line.isascii() else json.dumps(json.loads(line)) for line in some]
        sys.stdout.write((",\n" if start else "\n") + ",\n".join(lines))
    sys.stdout.write("\n]}\n")


def save(output: Path, text: str, made_from: Sequence[Path]) -> None:
    try:
        if output.exists() and any(each.exists() and output.samefile(each) for each in made_from):
            raise NpufuzzError(f"{output} is what the output is made from: give --output another file")
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise NpufuzzError(f"cannot write {output}: {error.strerror}") from None


def detailed(finding: Finding, reproducer: Reproducer, replay_command: str) -> dict[str, Any]:
    from fuzzer.reports import values  # It needs NumPy, which `list` starts without.

    fault, found = fault_to_json(reproducer.fault), suspects.explanation(finding, reproducer)
    return {
        **finding.to_json(),
        "inputs": values.as_json(reproducer.case),
        "steps": values.steps_as_json(reproducer.case),
        "earlier": list(map(values.as_json, reproducer.case.earlier)),
        "site": fault["site"],
        "suspects": [{"file": each.file, "line": each.line, "why": each.said} for each in found.suspects],
        "trace": [{"file": each.file, "line": each.line, "what": each.said} for each in found.trace],
        "details": fault["details"],
        "path": str(reproducer.path),
        "environment": reproducer.environment,
        "artifacts": reproducer.fault.artifacts,
        "survey": asdict(reproducer.survey),
        "replay": replay_command,
        **({"source": reproducer.source} if finding.file == GENERATED else {}),
    }
