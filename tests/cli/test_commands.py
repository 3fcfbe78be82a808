"""A finding's life as a user sees it, and what bad input gets."""

import math
import os
import pty
import subprocess

import pytest
import typer
from commands import KNOWN_BUGS, NPUFUZZ, ROOT, WITH_A_KERNEL, fuzz, npufuzz, write

from fuzzer.cli.options import duration
from fuzzer.corpus import triaged

FINDING_KEYS = {"id", "target", "file", "kind", "blame", "status", "summary", "elements", "hits"}
BROKEN = """
@target(reference=lambda x: x @ x, inputs=dict(x=Tensor("2 3")))
def bad_reference(x): return x

@target(reference=lambda x: x, inputs=dict(N=Int(1, 999), x=Tensor("N")), assume=lambda N: N == 1234)
def bad_assume(x): return x

@target(reference=lambda x: x, inputs=dict(x=Tensor("100000 100000")))
def too_large(x): return x

@target(reference=lambda x: x, inputs=dict(x=Tensor("4"), y=Derived(lambda x: x[9])))
def bad_derived(x): return x

@target(reference=lambda x: x, inputs=dict(x=Derived(lambda: torch.zeros(1).expand(10**6, 10**6))))
def derives_too_much(x): return x

@target(reference=lambda x: object(), inputs=dict(x=Tensor("4")))
def returns_no_result(x): return x

@target(reference=lambda x: x, inputs=dict(x=Tensor("4", "int8", low=200)))
def no_values(x): return x

@target(reference=lambda x: __import__("time").sleep(600), inputs=dict(x=Tensor("4")))
def endless_reference(x): return x

@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def sound(x):
    import slow_0, slow_1, slow_2, slow_3  # Together they outlast the time limit, and that is no hang.
    idle[(1,)]()
    return x

@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def launches_nothing(x): return x
"""


def test_find_show_replay_triage_fix(tmp_path):
    source = (KNOWN_BUGS / "kernels" / "layer_norm.py").read_text()
    file, corpus = write(tmp_path / "my kernels" / "norm.py", source, header=""), tmp_path / "my corpus.db"
    found = fuzz(f"{file}::buggy", corpus, cases=30)
    finding = found.only("buggy")
    assert (found.code, found.json["backend"], found.json["seed"], finding["file"]) == (1, "emulator", 1, "norm.py")
    assert "using the emulator back end" in found.err
    assert finding.keys() >= FINDING_KEYS
    assert {"name", "file", "cases", "elements", "judged", "seconds"} <= found.target("buggy").keys()
    assert npufuzz("list", "--corpus", corpus, "--json").json["findings"] == [finding]

    identifier = finding["id"]
    shown = npufuzz("show", identifier[:6], "--corpus", corpus).out
    for part in (
        "x = float32[1, 2]",
        "\ngot ",
        "\nexpected ",
        "Triton IR",
        f"replay {identifier} --corpus '{corpus}'",
    ):
        assert part in shown
    assert npufuzz("show", identifier, "--corpus", corpus, "--json").json["inputs"]["x"]["shape"] == [1, 2]

    assert npufuzz("triage", identifier, "wontfix", "--note", "[bold]later", "--corpus", corpus).code == 0
    assert "[bold]later" in npufuzz("show", identifier, "--corpus", corpus).out
    known = fuzz(f"{file}::buggy", corpus, cases=30, seed=2)
    assert (known.code, known.only("buggy")["id"], known.only("buggy")["status"]) == (0, identifier, "wontfix")
    assert known.only("buggy")["hits"] > finding["hits"]

    def replay():
        done = npufuzz("replay", identifier, "--corpus", corpus, "--json")
        return done.code, done.only("buggy")["reproduced"], done.err

    assert replay()[:2] == (1, True)
    file.write_text(source.replace("bug=True", "bug=False"))
    assert replay()[:2] == (0, False)
    file.write_text(source.replace("N=Int(1, 4096)", "N=Int(8, 4096)"))
    code, reproduced, said = replay()
    assert (code, reproduced, "no longer fits" in said) == (2, False, True)
    file.write_text(source.replace("tl.sqrt", "no_such_function"))
    assert replay()[:2] == (1, False)
    file.unlink()
    code, reproduced, said = replay()
    assert (code, reproduced, "norm.py: no such file" in said) == (2, False, True)


def test_the_argmax_bug_is_known_with_any_corpus(tmp_path):
    done = fuzz(ROOT / "kernels" / "argmax.py", tmp_path / "corpus.db", cases=150)
    assert done.code == 0
    assert {(each["kind"], each["blame"], each["status"]) for each in done.findings("argmax")} == {
        ("mismatch", "compiler", "confirmed")
    }
    assert all(each["hits"] > 1 and each["id"] in triaged.bundled_findings() for each in done.findings("argmax"))
    assert ["only int32"] in [each["conditions"] for each in done.findings("argmax")]


def test_the_tour_reaches_every_kernel_and_names_the_ops_that_it_does_not(tmp_path):
    done = npufuzz("run", "--time", 1, "--cases", 6, "--json", cwd=tmp_path)
    ran = {target["name"] for target in done.json["targets"] if target["cases"]}
    assert done.code == 0
    assert {"add", "argmax", "attention", "ceil", "interleave", "matmul", "softmax"} <= ran
    assert {name.rpartition("/")[0] for name in done.json["not_reached"]} == {"kernels/ops"}
    assert "not reached, and so not tested: " in done.err
    assert done.findings("argmax")


def test_broken_targets_are_named_while_the_others_run(tmp_path):
    for number in range(4):
        write(tmp_path / f"slow_{number}.py", "import time; time.sleep(0.4)")
    done = fuzz(write(tmp_path / "ops.py", BROKEN, WITH_A_KERNEL), tmp_path / "corpus.db", "--case-time", 1)
    assert (done.code, done.json["findings"], done.target("sound")["cases"]) == (2, [], 100)
    for name, said in {
        "bad_reference": "the reference raised RuntimeError: mat1 and mat2 shapes",
        "bad_assume": "drawn cases were rejected: assume is false",
        "too_large": "limit of 256 MiB",
        "derives_too_much": "limit of 256 MiB",
        "returns_no_result": "the reference returned",
        "bad_derived": "input 'y': its function raised IndexError",
        "no_values": "no int8 value fits the bounds of 'x'",
        "endless_reference": "the reference was stopped",
        "launches_nothing": "launched no Triton kernel",
    }.items():
        *_, line = [line for line in done.err.splitlines() if f"ops.py: target '{name}': " in line]
        assert said in line
    assert (done.target("sound")["kernels"], done.target("sound")["error"]) == (["idle"], None)
    assert "x=float32[2, 3]" in done.target("bad_reference")["error"]


@pytest.mark.parametrize(
    ("source", "arguments", "said"),
    [
        ("", ["run", "missing.py"], "missing.py: no such file"),
        ("", ["run", "ops.py"], "ops.py: no target there"),
        (BROKEN, ["run", "ops.py::sond"], "there is no target 'sond'; did you mean 'sound'?"),
        ("def f(:", ["run", "ops.py"], "ops.py: SyntaxError"),
        ("import os; os.abort()", ["run", "ops.py"], "ops.py: the worker died while importing it: SIGABRT"),
        ("", ["run", "--backend", "npu"], "torch_npu"),
        ("", ["run", "--backend", "tpu"], "there is no back end 'tpu'"),
        ("", ["run", "--soc", "Ascend9000"], "Ascend910B3"),
        ("", ["run", "--time", "soon"], "no length of time"),
        ("", ["run", "--cases", "0"], "--cases"),
        ("", ["list", "--corpus", "typo.db"], "typo.db: no such corpus"),
        ("", ["show", "0000000"], "there is no finding '0000000'"),
    ],
)
def test_bad_input_exits_2_with_its_cause(tmp_path, source, arguments, said):
    write(tmp_path / "ops.py", source)
    done = npufuzz(*arguments, cwd=tmp_path)
    assert (done.code, done.out) == (2, "")
    assert said in done.err


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("0.5", 0.5), ("90s", 90), ("10m", 600), ("8H", 28800), ("1h30m", 5400), ("forever", math.inf)],
)
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "5x", "10ms"])
def test_what_is_no_duration(text):
    with pytest.raises(typer.BadParameter):
        duration(text)


def test_a_terminal_gets_a_live_display(tmp_path):
    ours, theirs = pty.openpty()
    command = [*NPUFUZZ, "run", ROOT / "kernels" / "argmax.py", "--time", "2"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, cwd=tmp_path, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        screen = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
            while True:
                screen += terminal.read(4096)
    assert b"\x1b[2K" in screen
    assert b"a second" in screen
    assert (tmp_path / "corpus" / "corpus.db").exists()


def test_doctor_finds_this_installation_sound():
    done = npufuzz("doctor", "--json")
    assert done.code == 0
    assert {"torch", "llvmlite"} <= {check["name"] for check in done.json["checks"] if check["status"] == "ok"}
