"""Other bugs of each kind are found, and their twins are left alone."""

from pathlib import Path

import pytest
from commands import WITH_A_KERNEL, fuzz, write

SUBJECTS = Path(__file__).with_name("subjects")


def summaries(done):
    assert [each["error"] for each in done.json["targets"] if each["error"]] == []
    assert {each["blame"] for each in done.json["findings"]} <= {"kernel"}
    pairs = [(each["target"], each["summary"]) for each in done.json["findings"]]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def test_decision_points(tmp_path):
    assert summaries(fuzz(SUBJECTS / "boundaries.py", tmp_path / "corpus.db", cases=250)) == {
        "threshold": "result[0] is 0.3317, expected -1.0",
        "half_up": "result[0] is 1.0, expected 0.0",
        "sentinel": "result[0] is 0, expected -1234567",
    }


def test_sequences_and_second_backward_passes(tmp_path):
    found = summaries(fuzz(SUBJECTS / "sequences.py", tmp_path / "corpus.db", cases=40))
    assert found.keys() == {"third_call", "through_time", "accumulates"}
    assert found["third_call"].startswith("step 3's result") and found["through_time"].startswith("step 1's x.grad")
    assert "second backward pass" in found["accumulates"]


def test_samples(tmp_path):
    only = "*_fixed,rows_share_noise,seed_is_an_offset,tiles_repeat,token_out_of_range"
    found = summaries(
        fuzz(SUBJECTS / "samplers.py", tmp_path / "corpus.db", "--only", only, "--shrink-time", 2, cases=20)
    )
    assert found.keys() == {"rows_share_noise", "seed_is_an_offset", "tiles_repeat", "token_out_of_range"}
    assert "128 apart" in found["tiles_repeat"] and "between seeds" in found["seed_is_an_offset"]


def test_a_pass_in_triton_ir_under_other_random_numbers_does_not_clear_the_kernel(tmp_path):
    done = fuzz(f"{SUBJECTS}/samplers.py::unlucky_seed", tmp_path / "corpus.db", cases=8)
    assert summaries(done).keys() == {"unlucky_seed"} and "under another seed" in done.only("unlucky_seed")["evidence"]


def test_a_seed_with_too_few_values_is_the_targets_error(tmp_path):
    done = fuzz(f"{SUBJECTS}/samplers.py::too_few_seeds", tmp_path / "corpus.db", cases=4)
    assert done.code == 2 and "its seed has too few values" in done.err


def test_large_sizes(tmp_path):
    done = fuzz(SUBJECTS / "sizes.py", tmp_path / "corpus.db", "--shrink-time", 2, cases=60)
    found, beyond = summaries(done), {each["name"]: each["out_of_reach"] for each in done.json["targets"]}
    assert found.keys() == {name for name in beyond if not name.endswith("_fixed")} and len(found) == 7
    assert found["huge_output"].startswith("write of out[-2") and found["wraps_backward"].startswith("read of x[-2")
    assert beyond["third_launch_fixed"] == beyond["unsigned_offset_fixed"] == []
    assert "memory accesses were checked but not values" in beyond["wraps_backward_fixed"][0]
    assert "out of reach for wraps_backward_fixed: with T=100,000 and V=32,000" in done.err


def test_a_short_run_says_that_it_tried_no_large_size(tmp_path):
    done = fuzz(f"{SUBJECTS}/sizes.py::third_launch", tmp_path / "corpus.db", cases=24)
    assert done.code == 0 and "the run ended before it had tried sizes" in done.err


@pytest.mark.parametrize(
    ("step", "reference", "error"),
    [
        ("x", "lambda x: x", "with steps, the launcher must return a function, and it returned a Tensor"),
        ("lambda y: y", "lambda x: x", "the function that the launcher returned takes 'y', which is not in steps"),
        ("lambda x: x", "None", "with steps, the reference must return a function"),
    ],
)
def test_a_function_that_does_not_fit_the_steps_is_the_targets_error(tmp_path, step, reference, error):
    source = f"""
        @target(lambda: {reference}, dict(w=Tensor("2")), steps=dict(x=Tensor("2")))
        def run(w):
            idle[(1,)]()
            x = w
            return {step}
        """
    done = fuzz(write(tmp_path / "ops.py", source, WITH_A_KERNEL), tmp_path / "corpus.db", cases=4)
    assert (done.code, done.json["findings"]) == (2, []) and error in done.err
