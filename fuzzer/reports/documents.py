"""The JSON that commands print. Its keys are public: add to them, and never change one."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fuzzer.corpus.records import Finding, Reproducer, fault_to_json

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


def detailed(finding: Finding, reproducer: Reproducer, replay_command: str) -> dict[str, Any]:
    from fuzzer.reports import values  # It needs NumPy, which `list` starts without.

    fault = fault_to_json(reproducer.fault)
    return {
        **asdict(finding),
        "inputs": values.as_json(reproducer.case),
        "site": fault["site"],
        "details": fault["details"],
        "path": str(reproducer.path),
        "environment": reproducer.environment,
        "artifacts": reproducer.fault.artifacts,
        "survey": asdict(reproducer.survey),
        "replay": replay_command,
    }
