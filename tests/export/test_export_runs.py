"""Exports of real findings fail as they are, and pass once the kernel in them is fixed."""

import re

import numpy as np
import pytest
from commands import npufuzz, write
from export_support import SUBJECTS, export, fixed, run_tests, store

from fuzzer.cases.case import Alias, TensorData
from fuzzer.corpus import triaged
from fuzzer.dtypes import DTYPES
from fuzzer.faults import Kind
from fuzzer.layout import Layout

SUBJECT = SUBJECTS / "every_kind.py"
SYMPTOMS = {
    Kind.MISMATCH: r"result\[\d\] is 0\.\d+, expected 0\.",
    Kind.IMPRECISE: r"result\[\d\] is .*, expected .* within",
    Kind.OUT_OF_BOUNDS: "out-of-bounds: read",
    Kind.UNINITIALIZED: r"result\[0\] is 0.5, ",
    Kind.RACE: "race: ",
    Kind.INPUT_MODIFIED: r"input x\[0\] is -1",
    Kind.NONDETERMINISTIC: r"result\[\d\] is -",
    Kind.CONTRACT: "accepted a call",
    Kind.EXCEPTION: "ValueError: a ```",
    Kind.CRASH: "process ended with status 0",
    Kind.HANG: "hang|never|did not end",
    Kind.COMPILE_ERROR: "CompilationError",
    Kind.LIMIT: "MLIRCompilationError",
}
BUNDLED = {"ef7f": r"result\[0\] is -1, expected 0", "8109": "InferCoreType"}

SEES_ITS_INPUTS = """
    def bits(x):
        return x.view(torch.int16).tolist()

    @target(lambda: None, {})
    def sees(odd, far, row, large, top, L):
        assert bits(odd) == [[0x7FC1, -0x8000], [1, -0x80]] and odd.dtype is torch.bfloat16
        assert (odd.stride(), odd.storage_offset()) == ((1, 3), 5)
        assert far.tolist() == [7, -9] and far.stride() == (2**31,)
        assert row.data_ptr() == odd[1].data_ptr() and bits(row) == [1, -0x80]
        assert large.tolist() == [list(range(2000))] * 2 and large.stride() == (0, 1)
        assert top.tolist() == [2**64 - 1]
        assert isinstance(L, Layout) and L(1, 1) == 8
    """
INPUTS = dict(
    odd=TensorData(np.array([[0x7FC1, 0x8000], [1, 0xFF80]], "u2").view(DTYPES["bfloat16"]), (1, 3), 5),
    far=TensorData(np.array([7, -9], "i1"), (2**31,)),
    row=Alias("odd", "bfloat16", (2,), (3,), 6),
    large=TensorData(np.tile(np.arange(2000, dtype="i4"), (2, 1)), (0, 1)),
    top=TensorData.dense(np.array([2**64 - 1], "u8")),
    L=Layout((2, 2), (1, 7)),
)
TUNED = """
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"ADD": 0}), triton.Config({"ADD": 1})], key=[])
    @triton.jit
    def _copy(x, out, ADD: tl.constexpr):
        tl.store(out, tl.load(x) + ADD)

    @target(lambda x: x, dict(x=Tensor("1")))
    def tuned(x):
        out = torch.empty_like(x)
        _copy[(1,)](x, out)
        return out
    """
# Stored by hand, since a run starts twenty processes before it calls a fault nondeterministic.
SELDOM = """
    CALLS = []

    @target(lambda x: x, {})
    def seldom(x):
        CALLS.append(None)
        return -x if len(CALLS) == 90 else x  # fix: 90 => 0
    """
PEEKS = """
    import triton
    import triton.language as tl

    @triton.jit
    def _peek(x, out, AT):
        tl.store(out, tl.where(tl.load(x + AT) == 77, 0, 1))

    @target(lambda: torch.ones(1), {})
    def peeks(x, AT):
        out = x.new_empty(1)
        _peek[(1,)](x, out, AT)  # fix: AT => 2
        return out
    """
# In torch, since the emulator would drop such a write and a card does not.
STRAYS = """
    def at(x, place):
        return x.as_strided((), (), x.storage_offset() + place)

    @target(lambda x, view: (x.clone(), view.clone()), {})
    def strays(x, view, how):
        out = x.new_zeros(3)
        out[:] = x
        match how:  # fix: how => None
            case "gap": at(x, 1).zero_()
            case "before": at(x, -2).zero_()
            case "output": at(out, 3).zero_()
            case "clone": at(out.clone(), 3).zero_()
            case "read": out[0] += at(x, 5).isnan()
        return out, view
    """
STRAY_SYMPTOMS = {
    "gap": "a write outside x, at offset 1",
    "before": "a write outside x, at offset -2",
    "output": "a write outside the launcher's tensor of shape (3,), at offset 3",
    "clone": "a write outside the launcher's tensor of shape (3,), at offset 3",
    "read": "result[0][0] is 2.0",
}
GAPPED = TensorData(np.array([1, 2, 3], "f4"), (2,), 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, folder = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("exports")
    corpus = home / "corpus.db"

    def add(name, text):
        (folder / f"test_{name}.py").write_text(text)
        (folder / f"test_{name}_fixed.py").write_text(fixed(text))

    def exported(name, source, target, inputs, kind=Kind.OUT_OF_BOUNDS):
        path = write(home / name / "ops.py", source)
        return export("abc", store(path, target, inputs, kind=kind), home / "export.py")

    run = npufuzz("run", SUBJECT, "--corpus", corpus, "--cases", 4, "--seed", 1, "--jobs", 1, "--json")
    for finding in run.json["findings"]:
        add(Kind(finding["kind"]).name.lower(), export(finding["id"], corpus, home / "export.py"))
    add("nondeterministic", exported("seldom", SELDOM, "seldom", dict(x=GAPPED), Kind.NONDETERMINISTIC))
    for identifier in BUNDLED:
        export(identifier, corpus, folder / f"test_{identifier}.py")
    overread = next(each.id for each, _ in triaged.bundled_findings().values() if each.target == "masked_gather")
    export(overread, corpus, folder / "test_masked_gather.py")
    export("abc", store(write(home / "a" / "sees.py", SEES_ITS_INPUTS), "sees", INPUTS), folder / "test_inputs.py")
    for pick in (0, 1):
        path, inputs = write(home / str(pick) / "tuned.py", TUNED), dict(x=TensorData.dense(np.ones(1, "f4")))
        export("abc", store(path, "tuned", inputs, seed=2 * pick), folder / f"test_config_{pick}.py")
    for name, place in (("between", 1), ("in_front", -1)):
        add(name, exported(name, PEEKS, "peeks", dict(x=GAPPED, AT=place)))
    for how in STRAY_SYMPTOMS:
        text = exported(how, STRAYS, "strays", dict(x=GAPPED, view=Alias("x", "float32", (2,), (2,), 3), how=how))
        add(how, text.replace('"confine_to_view"', '"as_on_a_card"'))
    allocators = (SUBJECTS / "allocators.py").read_text()
    path = write(home / "allocators" / "ops.py", f"{allocators}\nunwritten = target(lambda: [], {{}})(unpoisoned)")
    text = export("abc", store(path, "unwritten", dict(x=GAPPED, byte=0x7B), seed=1), folder / "test_allocators.py")
    (folder / "test_allocators_on_a_card.py").write_text(text.replace('"confine_to_view"', '"as_on_a_card"'))
    text = export(
        next(each.id for each, _ in triaged.bundled_findings().values() if each.target == "acosh"),
        corpus,
        home / "export.py",
    )
    for name, value in (("wrong", 0.0), ("right", 46.7448)):
        launcher = f"lambda x: torch.full_like(x, {value})"
        (folder / f"test_overflow_{name}.py").write_text(
            text.replace("**made.keywords", f"**dict(made.keywords, launcher={launcher})")
        )
    return folder


@pytest.fixture(scope="module")
def said(folder):
    return run_tests(folder, "--npu-emulator")


@pytest.mark.parametrize("kind", Kind)
def test_each_kind_fails_until_it_is_fixed(said, kind):
    assert re.search(SYMPTOMS[kind], said[f"test_{kind.name.lower()}"])
    assert said[f"test_{kind.name.lower()}_fixed"] == ""


@pytest.mark.parametrize("identifier", BUNDLED)
def test_bundled_findings_fail(said, identifier):
    assert re.search(BUNDLED[identifier], said[f"test_{identifier}"])


def test_a_compilers_overread_fails_and_says_that_it_needs_the_emulator(folder, said):
    assert "out-of-bounds: read" in said["test_masked_gather"]
    assert "Only the emulator's checks" in (folder / "test_masked_gather.py").read_text()
    assert "Only the emulator's checks" not in (folder / "test_mismatch.py").read_text()


@pytest.mark.parametrize(("name", "place"), [("between", 1), ("in_front", -1)])
def test_a_read_in_a_views_gaps_fails_though_it_reaches_no_result(said, name, place):
    assert f"out-of-bounds: read of x[{place}]" in said[f"test_{name}"]
    assert said[f"test_{name}_fixed"] == ""


@pytest.mark.parametrize("how", STRAY_SYMPTOMS)
def test_without_the_emulators_checks_a_stray_access_near_a_tensor_shows(said, how):
    assert STRAY_SYMPTOMS[how] in said[f"test_{how}"]
    assert said[f"test_{how}_fixed"] == ""


def test_where_a_result_overflowed_not_every_finite_one_will_do(said):
    assert "result[0] is 0.0, expected 46.7" in said["test_overflow_wrong"]
    assert said["test_overflow_right"] == ""


def test_every_allocator_gives_the_cases_poison(said):
    assert said["test_allocators"] == said["test_allocators_on_a_card"] == ""


def test_inputs_arrive_bit_for_bit(said):
    assert said["test_inputs"] == ""


def test_the_autotuner_picks_the_config_that_failed(said):
    assert said["test_config_0"] == ""
    assert "result[0] is 2.0, expected 1.0" in said["test_config_1"]


def test_only_what_is_needed_is_copied(folder):
    text = (folder / "test_mismatch.py").read_text()
    assert "def lanes(" in text
    assert not re.search("UNUSED_BY|_overread|import tiles|(from|import) fuzzer|@target", text)
