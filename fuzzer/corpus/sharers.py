"""The other targets that have met a finding's cause. Each keeps a case, since a fix may cure only some of them."""

import base64
import json
import zlib
from pathlib import Path
from typing import NamedTuple

from fuzzer.cases import encoding
from fuzzer.cases.case import Case
from fuzzer.corpus.database import Database
from fuzzer.corpus.records import fault_from_json, fault_to_json
from fuzzer.corpus.succession import list_sharers
from fuzzer.errors import CorpusError
from fuzzer.faults import Fault


class Sharer(NamedTuple):
    file: str
    target: str
    path: Path
    case: Case
    fault: Fault


def add(db: Database, identifier: str, sharer: Sharer) -> None:
    inputs, elements = encoding.encode(sharer.case)
    packed = {name: base64.b64encode(zlib.compress(each, 1)).decode() for name, each in elements.items()}
    row = {"finding_id": identifier, "file": sharer.file, "target": sharer.target, "path": str(sharer.path)}
    db.insert("sharers", {**row, "inputs": inputs, "elements": packed, "fault": fault_to_json(sharer.fault)}, "REPLACE")
    list_sharers(db, identifier)


def remove(db: Database, identifier: str, file: str, target: str) -> None:
    db.execute("DELETE FROM sharers WHERE finding_id = ? AND file = ? AND target = ?", identifier, file, target)
    for also in db.column("SELECT also FROM findings WHERE id = ?", identifier):
        db.update("findings", identifier, {"also": [name for name in json.loads(also) if name != target]})


def read(db: Database, identifier: str) -> list[Sharer]:
    found = []
    for row in db.rows("SELECT * FROM sharers WHERE finding_id = ? ORDER BY target", identifier):
        try:
            packed = json.loads(row["elements"])
            elements = {name: zlib.decompress(base64.b64decode(each)) for name, each in packed.items()}
            case, fault = encoding.decode(json.loads(row["inputs"]), elements), json.loads(row["fault"])
            found.append(Sharer(row["file"], row["target"], Path(row["path"]), case, fault_from_json(fault, {})))
        except (ValueError, KeyError, TypeError, AttributeError, zlib.error) as error:
            raise CorpusError(f"a case of {identifier} in {db.path} is damaged: {error!r}") from None
    return found
