"""Lit tests, run with the vendor's tools and a FileCheck."""

import os
import re
import subprocess
import sysconfig
from dataclasses import replace

import pytest
from commands import npufuzz

from fuzzer.backends import toolchain
from fuzzer.backends.emulator.later.changes import changed_lines
from fuzzer.corpus import triaged
from fuzzer.errors import NpufuzzError
from fuzzer.faults import Blame, Kind
from fuzzer.reports.export import lit

FINDING, REPRODUCER = triaged.bundled_findings()["dfae4f50de98"]
BINARY = """module {
  func.func @kernel(%a: tensor<8xi32>, %b: tensor<8xi32>, %c: tensor<8xi32>) -> tensor<8xi32> {
    %0 = hfusion.elemwise_binary {fun = #hfusion.binary_fn<OP>} ins(%a, %b : tensor<8xi32>, tensor<8xi32>)
      outs(%c : tensor<8xi32>) -> tensor<8xi32>
    return %0 : tensor<8xi32>
  }
}
"""
SHIFT = "%0 = hivm.hir.vshr ins(%a, %b : tensor<8xi32>, i32) outs(%c : tensor<8xi32>) round : true -> tensor<8xi32>"


def failing_line(test, edit="cat"):
    """The first RUN line that fails, and what it printed. `edit` stands for a fix, and changes the tool's output."""
    front_end = (toolchain.ensure(print) or toolchain.package_folder("triton").parent) / "triton/backends/ascend"
    folders = [front_end, toolchain.ensure_later_passes("9.1", print), sysconfig.get_path("scripts"), os.defpath]
    env = {"PATH": ":".join(map(str, folders)), "LLVM_DISABLE_SYMBOLIZATION": "1"}
    for line in re.findall(r"(?m)^// RUN: (.*)", test.read_text()):
        command = line.replace("> %t", f"| {edit} > %t").replace("FileCheck", "filecheck").replace("not ", "! ")
        command = command.replace("%s", test.name).replace("%t", "output")
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=test.parent, env=env, capture_output=True)
        if done.returncode:
            return line, done.stderr.decode()
    return None


def later_test(folder, module, change="", **fields):
    finding = replace(FINDING, guilty_pass="convert-hfusion-to-hivm", **fields)
    test = folder / "bug.mlir"
    test.write_text(lit.build(finding, REPRODUCER, {"before-pass": module, "change": change}, print))
    return test


def test_a_silent_bug_of_the_front_end_fails_until_its_output_changes(tmp_path):
    assert npufuzz("export", "f41b7caed197", "--output", "bug.mlir", cwd=tmp_path).code == 0
    test = tmp_path / "bug.mlir"
    assert "expected 2" in test.read_text() and "loc(" not in test.read_text()
    assert failing_line(test)[0].startswith("not FileCheck")
    assert failing_line(test, "sed 's/%c1_i32/%renamed/'")[0].startswith("not FileCheck")
    assert failing_line(test, "sed 's/constant 1 : i32/constant -1 : i32/'") is None


def test_a_wrong_rewrite_of_a_later_pass_fails_until_it_changes(tmp_path):
    module = BINARY.replace("OP", "shrui").replace("%b: tensor<8xi32>", "%b: i32").replace(", tensor<8xi32>)", ", i32)")
    summary = "RUN: false, CHECK: nothing"
    test = later_test(tmp_path, module, changed_lines("", SHIFT), kind=Kind.MISMATCH, summary=summary)
    assert failing_line(test)[0].startswith("not FileCheck")
    assert failing_line(test, "sed 's/round : true/round : false/'") is None
    with pytest.raises(NpufuzzError, match="no single pass"):
        later_test(tmp_path, module, "+ another.op\n", kind=Kind.MISMATCH)


def test_a_crash_of_a_later_pass_fails_in_the_tool_and_valid_input_passes(tmp_path):
    test = later_test(tmp_path, BINARY.replace("OP", "modui"))
    assert "unsupported hfusion binary operation kind" in failing_line(test)[1]
    test.write_text(test.read_text().replace("<modui>", "<vand>"))
    assert failing_line(test) is None


def test_what_has_no_lit_test_is_refused_with_the_reason(tmp_path):
    with pytest.raises(NpufuzzError, match="not a bug of the Ascend compiler"):
        lit.check_is_possible(replace(FINDING, blame=Blame.KERNEL))
    done = npufuzz("export", "f2ad336e1827", "--format", "lit", "--output", "bug.txt", cwd=tmp_path)
    assert (done.code, "Python layer" in done.err, list(tmp_path.iterdir())) == (2, True, [])
