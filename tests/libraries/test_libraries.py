"""Real libraries, unchanged, under `npufuzz run` and `pytest --npu-emulator`."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import ROOT, fuzz, npufuzz, write
from export_support import export, store

from fuzzer.backends import standin
from fuzzer.cases.case import TensorData
from fuzzer.errors import BackendUnavailable

HERE = Path(__file__).parent
needs_libraries = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("liger_kernel", "vllm_ascend", "fla"))),
    reason="run `pip install --no-deps -r examples/requirements.txt`",
)


def on_the_emulator(folder, *arguments):
    """pytest's output, and the message of each test that did not pass."""
    options = ["-p", "no:xdist", "-p", "no:cacheprovider", "--npu-emulator", "--tb=line", "--junitxml=report.xml"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *arguments], cwd=folder, capture_output=True, text=True
    )
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return done.stdout, {case.get("name"): end.get("message") for case in cases for end in case}


def test_the_plugin_answers_for_the_chosen_chip_and_lists_its_kernels(tmp_path):
    output, _ = on_the_emulator(tmp_path, "--npu-soc=910_9579", HERE / "host_suite.py", HERE / "device_suite.py")
    assert " passed" in output and "failed" not in output and "error" not in output, output
    assert "npufuzz: kernels launched: _count_rows, store, swap_halves\n" in output


def test_the_launch_of_a_precompiled_kernel_counts(tmp_path):
    run = fuzz(HERE / "library_like.py", tmp_path / "corpus.db", cases=6)
    assert (run.code, run.target("precompiled")["kernels"]) == (0, ["_second_half"])


def test_only_the_launcher_is_on_the_card(tmp_path):
    run = fuzz(HERE / "sides.py", tmp_path / "corpus.db", cases=6)
    assert {each["target"]: each["kind"] for each in run.json["findings"]} == {"dispatched": "mismatch"}
    assert [(each["cases"], each["judged"]) for each in run.json["targets"]] == [(6, 1)] * 4

    export(run.json["findings"][0]["id"], tmp_path / "corpus.db", tmp_path / "test_wrong.py")
    upstream = {"x": TensorData(np.ones(3, "f4"), (2,)), "upstream(result)": TensorData.dense(np.ones(2, "f2"))}
    corpus = store(write(tmp_path / "other" / "sides.py", (HERE / "sides.py").read_text(), ""), "trained", upstream)
    export("abc", corpus, tmp_path / "test_right.py")
    output, messages = on_the_emulator(tmp_path)
    assert "1 failed, 1 passed" in output and "expected" in messages["test_dispatched_mismatch"], output


def test_a_torch_that_is_too_old_is_named(monkeypatch):
    monkeypatch.delattr("torch.utils.backend_registration._setup_privateuseone_for_python_backend")
    with pytest.raises(BackendUnavailable, match=r"need torch 2\.10 or later, and this is 2\."):
        standin._install_once.__wrapped__(False)


@needs_libraries
def test_every_example_runs_its_librarys_ascend_kernels(tmp_path):
    subprocess.run([sys.executable, HERE / "examples_worker.py", ROOT / "examples", tmp_path / "out"], check=True)
    results = json.loads((tmp_path / "out").read_text())
    for name, result in results.items():
        assert result["judged"] and not result["faults"], (name, result)
        assert result["modules"] and all(any("_ascend" in each for each in some) for some in result["modules"]), name
    assert sum(name.startswith("liger") and result["gradients"] for name, result in results.items()) >= 12


@needs_libraries
def test_the_published_bugs_stand(tmp_path):
    expected = {
        "group_norm_writes_past_its_output": "assert 316 == 0",
        "poly_norm_keeps_one_programs_weight_gradient": "tensor([2048.99",
        "poly_norm_saves_its_statistics_in_half_precision": "tensor([4.0547",
        "poly_norm_does_not_fit_for_narrow_rows": "needs 458752 bytes",
        "embedding_does_not_fit_for_wide_rows_in_float16": "needs 196704 bytes",
        "softmax_does_not_compile_for_long_rows": "CompilationError: at 31:12",
        "cross_entropy_is_nan_when_the_first_block_is_masked": "tensor(nan,",
        "capped_cross_entropy_counts_its_padding": "tensor(3.531",
        "layer_norm_loses_the_variance_of_a_large_mean": "rows are NaN",
        "group_norm_loses_the_variance_of_a_large_mean": "the largest is",
        "mrope_takes_a_wrong_row_stride_for_one_token": "4 of 8 gradients are wrong",
        "fused_add_rms_norm_does_not_fit_for_narrow_rows": "UB overflow",
        "llama4_rope_takes_a_wrong_row_stride_for_one_token": "4 of 8 gradients are wrong",
        "group_norm_normalises_only_1024_pixels": "assert 4096 == 0",
        "swiglu_quant_reads_past_its_cumulative_group_list": "assert 1 == 4",
        "mhc_pre_computes_only_one_row_for_each_core": "assert 24 == 0",
        "relu_squared_does_not_fit_for_wide_rows": "UB overflow",
        "kl_div_does_not_fit_for_many_narrow_rows": "needs 229440 bytes",
        "fused_linear_jsd_scales_its_saved_gradient": "the second pass differs",
        "fused_linear_cross_entropy_overwrites_its_saved_logits": "the second pass differs",
        "rope_siso_does_not_fit_for_many_heads": "UB overflow",
        "q_rms_overflows_in_float16": "assert 0.0 == 1",
        "l2norm_backward_overflows_in_float16": "assert 0.015625 == 0",
    }
    installed = ("fla", "flag_gems", "liger_kernel", "vllm_ascend")  # sgl-kernel-npu needs a checkout of its source.
    files = [ROOT / "reports" / "libraries" / f"{each}_bugs.py" for each in installed]
    output, messages = on_the_emulator(tmp_path, *files)
    # The FlagGems report is of a later release than the one that is installed, which has only some of its bugs.
    gems = {name: messages.pop(name) for name in list(messages) if name.startswith("test_flag_gems")}
    assert len(gems) >= 45 and not [name for name, message in gems.items() if "control:" in message], output
    assert messages.keys() == {f"test_{name}" for name in expected}, output
    for name, words in expected.items():
        assert words in messages[f"test_{name}"]


@pytest.mark.skipif(not importlib.util.find_spec("flag_gems"), reason="flag-gems is not installed")
def test_flag_gems_is_fuzzed_with_no_target_written(tmp_path):
    options = ("--only", "relu,neg", "--cases", 40, "--seed", 1, "--jobs", 1, "--backend", "interpreter", "--json")
    env = {**os.environ, "FLAGGEMS_CACHE_DIR": str(tmp_path / "cache")}
    done = npufuzz("run", "--aten", "flag_gems:enable", *options, "--corpus", tmp_path / "corpus.db", env=env)
    assert done.only("relu")["summary"].endswith("is 0.0, expected nan")
    assert (done.findings("neg"), done.target("neg")["cases"]) == ([], 40)
    assert done.target("neg")["kernels"]
