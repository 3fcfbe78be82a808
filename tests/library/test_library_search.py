"""What the search finds in faulty copies of the bundled kernels, and in the kernels that the compiler gets wrong."""

import re

from commands import fuzz
from library_mutants import mutate, permuting_interleave

from fuzzer.bundled import KERNELS


def found(done):
    return {(finding["file"], finding["kind"], finding["blame"]) for finding in done.json["findings"]}


def test_removing_one_check_of_a_reduction_is_found(tmp_path):
    checks = re.findall(r'^ {8}"(?:an|the) .*,$', (KERNELS / "reduce.py").read_text(), re.MULTILINE)
    assert len(checks) == 11
    (tmp_path / "pyproject.toml").touch()
    files = [
        mutate("reduce.py", check, "", tmp_path / f"without_{number}.py") for number, check in enumerate(checks[::3])
    ]
    done = fuzz(tmp_path, tmp_path / "corpus.db", "--shrink-time", 0.1, cases=200)
    assert done.code == 1
    assert found(done) >= {(file.name, "contract", "kernel") for file in files}


def test_a_wrong_order_is_found(tmp_path):
    done = fuzz(permuting_interleave(tmp_path), tmp_path / "corpus.db", "--fail-fast")
    assert done.code == 1
    assert found(done) == {("permuting.py", "mismatch", "kernel")}


def test_the_miscompiled_kernels_hit_only_their_bundled_findings(tmp_path):
    done = fuzz(KERNELS / "miscompiled.py", tmp_path / "corpus.db", cases=50)
    assert done.code == 0
    assert {(finding["target"], finding["blame"], finding["status"]) for finding in done.json["findings"]} == {
        ("masked_gather", "compiler", "confirmed"),
        ("block_copy", "compiler", "confirmed"),
    }
