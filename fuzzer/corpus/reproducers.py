"""A reproducer's rows: its description, its tensors and its kept texts."""

import json
from dataclasses import asdict
from pathlib import Path

from fuzzer.cases import encoding
from fuzzer.cases.simplicity import simplicity
from fuzzer.corpus.database import Database
from fuzzer.corpus.records import GENERATED, Explanation, Reproducer, Survey, fault_from_json, fault_to_json
from fuzzer.errors import CorpusError
from fuzzer.versions import differences


def read(db: Database, identifier: str) -> Reproducer:
    with db.reading():
        rows, tensors, artifacts = (
            db.rows(f"SELECT * FROM {table} WHERE finding_id = ?", identifier)
            for table in ("reproducers", "tensors", "artifacts")
        )
    if not rows:
        raise CorpusError(f"{db.path} has no reproducer for {identifier}")
    (row,) = rows
    try:
        case = encoding.decode(json.loads(row["inputs"]), {tensor["name"]: tensor["bytes"] for tensor in tensors})
        fault = fault_from_json(json.loads(row["fault"]), {each["name"]: each["text"] for each in artifacts})
        profile = dict(json.loads(row["profile"]))
        explanation = Explanation.from_json(found) if (found := json.loads(row["explanation"])) else None
        environment, survey = json.loads(row["environment"]), Survey.from_json(json.loads(row["survey"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CorpusError(f"the reproducer of {identifier} in {db.path} is damaged: {error!r}") from None
    where = (Path(row["path"]), row["source"], row["soc"], environment)
    return Reproducer(case, fault, *where, survey, profile, row["decided"], explanation)


def write(db: Database, run: int | None, identifier: str, reproducer: Reproducer) -> None:
    inputs, elements = encoding.encode(reproducer.case)
    row = {
        "finding_id": identifier,
        "run_id": run,
        "inputs": inputs,
        "fault": fault_to_json(reproducer.fault),
        "path": str(reproducer.path),
        "source": reproducer.source,
        "device": reproducer.environment.get("device", ""),
        "soc": reproducer.soc,
        "environment": reproducer.environment,
        "survey": asdict(reproducer.survey),
        "profile": reproducer.profile,
        "decided": reproducer.decided,
        "explanation": json.dumps(reproducer.explanation and asdict(reproducer.explanation)),
    }
    db.insert("reproducers", row, "REPLACE")
    for table, named in (("tensors", elements), ("artifacts", reproducer.fault.artifacts)):
        db.execute(f"DELETE FROM {table} WHERE finding_id = ?", identifier)
        for name, content in named.items():
            db.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", identifier, name, content)


def size(reproducer: Reproducer) -> tuple[object, ...]:
    """Lower is simpler. A generated kernel is stored as text, with its inputs written out in it."""
    return (len(reproducer.source),) if str(reproducer.path) == GENERATED else simplicity(reproducer.case)


def is_better(new: Reproducer, old: Reproducer) -> bool:
    """One for today's source and toolchain is, however large: the old one may no longer fail."""
    is_edited = str(new.path) != GENERATED and (new.source, new.path) != (old.source, old.path)
    return is_edited or has_new_toolchain(new, old) or size(new) < size(old)


def has_new_toolchain(new: Reproducer, old: Reproducer) -> bool:
    """On the same device, so that two back ends with different versions do not keep replacing each other's."""
    is_same_device = new.environment.get("device") == old.environment.get("device")
    return is_same_device and bool(differences(old.environment, new.environment))
