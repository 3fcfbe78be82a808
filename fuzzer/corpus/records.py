"""What a corpus holds."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from fuzzer.cases.case import Case
from fuzzer.faults import Blame, Fault, Kind, Site


class Status(StrEnum):
    NEW = "new"
    CONFIRMED = "confirmed"
    WONTFIX = "wontfix"
    DUPLICATE = "duplicate"
    FIXED = "fixed"
    REGRESSED = "regressed"


@dataclass(frozen=True)
class Finding:
    id: str
    target: str
    file: str
    kind: Kind
    blame: Blame
    summary: str
    elements: int
    backend: str
    evidence: str = ""
    conditions: list[str] = field(default_factory=list)
    # False from the moment that a failure is stored until its investigation gives it its true ID.
    investigated: bool = True
    status: Status = Status.NEW
    note: str = ""
    hits: int = 0

    @property
    def is_alarming(self) -> bool:
        return self.status in (Status.NEW, Status.REGRESSED) and self.kind is not Kind.IMPRECISE

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Finding":
        typed = {"kind": Kind(fields["kind"]), "blame": Blame(fields["blame"]), "status": Status(fields["status"])}
        known = {name: fields[name] for name in cls.__dataclass_fields__ if name in fields}
        return cls(**{**known, **typed, "investigated": bool(fields["investigated"])})


@dataclass(frozen=True)
class Reproducer:
    case: Case
    fault: Fault
    path: Path  # Where the target's file was.
    source: str  # That file's text at the time.
    soc: str
    environment: dict[str, str]  # The device, and the version of each part.


@dataclass(frozen=True)
class TargetResult:
    name: str
    file: str
    cases: int
    elements: int
    judged: float
    seconds: float
    rejected: dict[str, int]  # Drawn cases that were not valid, by reason.
    skipped: dict[str, int]  # Valid cases that could not be run or judged, by reason.
    kernels: list[str]
    ended_by: str
    error: str | None


def finding_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def fault_to_json(fault: Fault) -> dict[str, Any]:
    """Less its artifacts, which are kept apart, and with NaN and the infinities as text, which JSON lacks."""
    details = json.loads(json.dumps(fault.details, default=str), parse_constant=lambda name: str(float(name)))
    site = fault.site and vars(fault.site)
    return {
        "kind": fault.kind,
        "signature": fault.signature,
        "summary": fault.summary,
        "site": site,
        "details": details,
    }


def fault_from_json(fields: dict[str, Any], artifacts: dict[str, str]) -> Fault:
    site = fields["site"] and Site(**fields["site"])
    return Fault(Kind(fields["kind"]), fields["signature"], fields["summary"], site, fields["details"], artifacts)
