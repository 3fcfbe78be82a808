"""Rows on the emulator: right ones pass, wrong ones are found, and the bundled findings still reproduce."""

import json
import shutil

import pytest
from commands import fuzz, npufuzz, write
from ops_worker import OPS

from fuzzer.bundled import TRIAGED
from fuzzer.corpus.store import Corpus

BUNDLED = [
    finding
    for finding in (json.loads(path.read_text()) for path in sorted(TRIAGED.glob("*.json")))
    if finding["file"].startswith("kernels/ops/")
]
# Each form once with the right meaning and once with a wrong one.
ROWS = """
from forms import elementwise, tiled

ONE, TILE = Choice("int32"), Tensor("N 4 4", "T")
for name, other in [("right_variants", torch.sub), ("wrong_variants", torch.add)]:
    elementwise(name, "x + y, x - y", lambda x, y, other=other: (x + y, other(x, y)), ["int32"], T=ONE)
for name, meaning in [("right_tile", lambda x: x.mT), ("wrong_tile", torch.clone)]:
    tiled(name, "tl.trans(x)", meaning, ["int32"], "4 4", x=TILE, T=ONE)
for name, meaning in [("right_update", lambda x, y: y + x.sum(0)), ("wrong_update", lambda x, y: y + x[0])]:
    tiled(name, "tl.atomic_add(y_at, x)", meaning, ["int32"], None, x=TILE, y=Tensor("4 4", "T"), T=ONE)
for name, documented in [("right_refusal", ["float32"]), ("wrong_refusal", ["float32", "int32"])]:
    elementwise(name, "tl.floor(x)", torch.floor, documented, T=Choice("float32", "int32"))
"""


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    shutil.copy(OPS / "forms.py", folder)
    return fuzz(write(folder / "rows.py", ROWS), folder / "corpus.db", "--shrink-time", 2, cases=30)


@pytest.mark.parametrize(
    ("form", "kind"),
    [("variants", "mismatch"), ("tile", "mismatch"), ("update", "mismatch"), ("refusal", "compile-error")],
)
def test_a_wrong_row_is_found_and_its_twin_is_clean(rows, form, kind):
    assert rows.only(f"wrong_{form}")["kind"] == kind
    assert rows.findings(f"right_{form}") == []
    assert rows.target(f"right_{form}")["judged"] == 1


def test_each_bundled_finding_has_a_cause_and_none_is_blamed_on_a_row():
    assert BUNDLED
    for finding in BUNDLED:
        assert finding["status"] in ("confirmed", "duplicate") and finding["note"], finding["id"]
        assert finding["blame"] != "kernel", finding["id"]


def test_bundled_findings_reproduce(tmp_path):
    chosen = [each["id"] for each in BUNDLED if each["target"] in ("asinh", "nextafter", "argmin", "atomic_cas", "pow")]
    Corpus(tmp_path / "corpus.db").close()
    done = npufuzz("replay", *chosen, "--corpus", tmp_path / "corpus.db", "--json")
    assert len(chosen) >= 5
    assert {finding["id"]: finding["reproduced"] for finding in done.json["findings"]} == dict.fromkeys(chosen, True)
