"""What the search learns is used, in this run and the next."""

import sqlite3
from contextlib import closing

from commands import fuzz, npufuzz, write

# Wrong only for one length, which nothing but the launch's own constant points to.
NEEDLE = """
import triton
import triton.language as tl

@triton.jit
def _copy(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n)
    if n == BLOCK + BLOCK + 1:
        values = -values
    tl.store(out + offsets, values, mask=offsets < n)

@target(reference=lambda x: x, inputs=dict(N=Int(1, 30000), x=Tensor("N", low=1, high=2)))
def needle(x):
    out = torch.empty_like(x)
    _copy[(triton.cdiv(len(x), int("1360")),)](x, out, len(x), BLOCK=int("1360"))
    return out
"""
OPS = """
import triton
import triton.language as tl

@triton.jit(do_not_specialize=["n"])
def _exp(x, out, n):
    lanes = tl.arange(0, 64)
    values = tl.load(x + lanes, mask=lanes < n)
    tl.store(out + lanes, tl.exp(values) + (values.dtype == tl.float16), mask=lanes < n)

@target(
    reference=lambda x: x.exp(),
    inputs=dict(N=Int(1, 64), T=Choice("fp32", "fp16", "int32", "uint16"), x=Tensor("N", "T", low=0, high=4)),
    unsupported=lambda T: T == "int32",
)
def exp(x):
    out = torch.empty_like(x)
    _exp[(1,)](x, out, len(x))
    return out
"""


def test_sizes_aim_at_a_launchs_constants_and_kept_cases_start_the_next_run(tmp_path):
    file, corpus = write(tmp_path / "ops.py", NEEDLE), tmp_path / "corpus.db"
    finding = fuzz(file, corpus, "--fail-fast", cases=5000).only("needle")
    assert (finding["elements"], finding["conditions"]) == (2721, ["needs N such as 2721"])

    with closing(sqlite3.connect(corpus)) as db, db:
        db.execute("DELETE FROM findings")
    assert fuzz(file, corpus, cases=24, seed=2).only("needle")["id"] == finding["id"]
    assert fuzz(file, tmp_path / "empty.db", cases=24, seed=2).findings("needle") == []


def test_the_support_map_and_documented_refusals(tmp_path):
    corpus = tmp_path / "corpus.db"
    assert fuzz(write(tmp_path / "ops.py", OPS), corpus, cases=60).only("exp")["conditions"] == ["only float16"]
    cells = npufuzz("support", "--corpus", corpus, "--json", "--output", tmp_path / "map.md").json["cells"]
    verdicts = {cell["dtype"]: cell["verdict"] for cell in cells}
    assert verdicts == {"float32": "passes", "float16": "wrong", "int32": "refused", "uint16": "refused"}
    (passing,) = [cell for cell in cells if cell["verdict"] == "passes"]
    assert 0.25 < passing["worst_ulp"] <= 2
    assert (
        f"| ops.py::exp | refused | refused | wrong | {passing['worst_ulp']:.2g} ulp |"
        in (tmp_path / "map.md").read_text()
    )
