"""The vendor's later passes, on the real front end's output."""

import re
import sys

import pytest
from device_harness import counting

from fuzzer.backends import releases, socs, toolchain
from fuzzer.backends.emulator.later import limits, programs
from fuzzer.faults import Blame, Kind

pytestmark = pytest.mark.skipif(toolchain.front_end_problem() is not None, reason="the toolchain cannot run here")

CHIP = socs.find(socs.DEFAULT)
# Two float32 operands fill the unified buffer exactly.
FULL = CHIP.ub_bytes // 8


class Checker(limits.LimitChecker):
    def check(self, linalg, options):
        return super().check(programs.Source.of(linalg, options, self.soc.name))


@pytest.fixture
def linalg(worker):
    def compile_kernel(kernel, *sizes, dtype="float32"):
        inputs = {"x": counting(1, dtype), "kernel": kernel, "sizes": sizes}
        return worker("emulator").execute("front_end_output", inputs).result

    return compile_kernel


@pytest.fixture
def checker(tmp_path):
    toolchain.activate()
    return Checker(CHIP.name, tmp_path, "9.1")


def answers(folder):
    return list(folder.glob("*/*"))


@pytest.mark.parametrize("program", [("add", FULL), ("dot", 64, 64), ("scan", 1024)])
def test_what_fits_passes(checker, linalg, program):
    assert checker.check(linalg(*program), {}).result() is None


@pytest.mark.parametrize(
    ("program", "resource", "available"),
    [
        (("add", FULL + 1), "UB", CHIP.ub_bytes),
        (("dot", 64, 2048), "L1", CHIP.l1_bytes),
        (("dot", 256, 16), "L0C", CHIP.l0c_bytes),
    ],
)
def test_an_overflow_is_a_limit_with_both_sizes(checker, linalg, program, resource, available):
    fault = checker.check(linalg(*program), {}).result()
    assert (fault.kind, fault.blame, fault.signature) == (
        Kind.LIMIT,
        Blame.KERNEL,
        f"_{program[0]}: {resource} overflow",
    )
    assert fault.details["needed"] > fault.details["available"] == available
    assert fault.site.text.startswith(f"def _{program[0]}(")


@pytest.mark.parametrize("cann", releases.RELEASES)
def test_each_release_gives_its_last_stage_its_passes_and_the_pass_that_refuses(linalg, tmp_path, cann):
    checker = Checker(CHIP.name, tmp_path, cann)
    fits, too_large = (programs.Source.of(linalg("add", size), {}, CHIP.name) for size in (64, 2 * FULL))
    answer = checker.ask(fits)
    assert answer.result() is None and "hivm.hir.set_flag" in answer.last_stage
    dumps = checker.programs.after_each_pass(fits)
    assert "hivm.hir" not in dumps[0].module and "hivm.hir.set_flag" in dumps[-1].module
    assert checker.ask(too_large).result().kind is Kind.LIMIT
    assert checker.programs.refusing_pass(too_large).name == "hivm-plan-memory"
    assert checker.programs.refusing_pass(fits) is None


def test_a_larger_chip_takes_more_but_not_everything(checker, linalg, tmp_path):
    larger = Checker("Ascend910_9589", tmp_path, "9.1")
    assert larger.check(linalg("add", FULL + 1), {}).result() is None
    assert larger.check(linalg("add", 2 * FULL), {}).result().details["available"] == socs.find("910_9589").ub_bytes


def test_another_refusal_is_a_compile_error_at_its_line(checker, linalg):
    fault = checker.check(linalg("add", 64, dtype="float64"), {}).result()
    assert (fault.kind, fault.blame) == (Kind.COMPILE_ERROR, Blame.KERNEL)
    assert fault.site.text.startswith("tl.store(out + lanes")


def test_the_compiler_knows_every_flag_and_gets_the_kernels_options(checker, linalg):
    numbers = dict.fromkeys(("set_workspace_multibuffer", "tile_mix_vector_loop", "tile_mix_cube_loop"), 2)
    options = dict.fromkeys(programs.FLAGS, True) | numbers | {"limit_auto_multi_buffer_of_local_buffer": "no-limit"}
    assert checker.check(linalg("add", 64), options).result() is None
    assert "nonsense" in checker.check(linalg("add", 64), {"multibuffer": "nonsense"}).result().summary


def test_a_program_is_compiled_once_whatever_its_hints_and_lines(checker, linalg, tmp_path):
    text = linalg("add", FULL + 1)
    first = checker.check(text, {}).result()
    moved = re.sub(r'\.py":(\d+)', lambda found: f'.py":{int(found[1]) + 1}', text).replace(
        "tt.divisibility = 16 : i32, ", ""
    )
    again = Checker(CHIP.name, tmp_path, "9.1").check(moved, {"num_warps": 8})
    assert again.done() and len(answers(tmp_path)) == 1
    assert (again.result().summary, again.result().site.line) == (first.summary, first.site.line + 1)


def test_the_answers_on_disk_are_bounded(checker, linalg, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ANSWERS_ON_DISK", 2)
    text = linalg("add", 64)
    assert [checker.check(text.replace("@_add", f"@add{n}"), {}).result() for n in range(4)] == [None] * 4
    assert len(answers(tmp_path)) == 2


def test_a_compiler_that_uses_up_its_time_is_a_finding(checker, linalg, tmp_path):
    (tmp_path / "bishengir-compile").write_text("#!/bin/sh\ntrap '' XCPU\nwhile :; do :; done\n")
    (tmp_path / "bishengir-compile").chmod(0o755)
    checker.programs = programs.Programs(tmp_path, cpu_seconds=1)
    assert checker.check(linalg("add", 64), {}).result().signature == "compiler does not finish"


def test_retries_for_an_overflow_get_more_than_a_short_limit(checker, linalg, tmp_path):
    script = f"""#!{sys.executable}
import time
print("[NOTE] Ub overflow detected", flush=True)
while time.process_time() < 1.3:
    pass
raise SystemExit("error: ub overflow, requires 16 bits while 8 bits available")
"""
    (tmp_path / "bishengir-compile").write_text(script)
    (tmp_path / "bishengir-compile").chmod(0o755)
    checker.programs = programs.Programs(tmp_path, cpu_seconds=1)
    assert checker.check(linalg("add", 64), {}).result().kind == "limit"


def test_a_compiler_that_is_cut_short_makes_no_finding_and_is_not_remembered(checker, linalg, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "WALL_SECONDS", 0)
    assert checker.check(linalg("add", FULL + 1), {}).result() is None
    assert not answers(tmp_path)
