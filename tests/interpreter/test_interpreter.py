"""The interpreter computes what the language says, and finds the faults that the emulator finds."""

from pathlib import Path

import numpy as np
import pytest
from interpreter_worker import scenarios

from fuzzer.dtypes import is_float, widened

KNOWN_BUGS = Path(__file__).parents[1] / "known_bugs"
PORTABLE = [(module, name) for module in ("interpreted_values", "interpreted_faults") for name in scenarios(module)]


@pytest.mark.parametrize("name", scenarios("interpreted_values"))
def test_values(interpreter, name):
    interpreter("interpreted_values", name)


@pytest.mark.parametrize("name", scenarios("interpreted_values"))
def test_a_trace_has_the_same_values(interpreter, name):
    assert interpreter("interpreted_op_by_op", "recorded_ops", "interpreted_values", name)


@pytest.mark.parametrize("name", scenarios("interpreted_ascend"))
def test_ascend_additions(interpreter, name):
    interpreter("interpreted_ascend", name)


@pytest.mark.parametrize("front_end", ["interpreter", "upstream"])
@pytest.mark.parametrize("name", ["library_functions_match_torch", "tiles_are_sorted_flipped_gathered_and_sliced"])
def test_what_ascend_adds_can_be_traced(request, front_end, name):
    assert request.getfixturevalue(front_end)("interpreted_op_by_op", "recorded_ops", "interpreted_ascend", name)


@pytest.mark.parametrize(
    "name",
    [
        "library_functions_match_torch",
        "tiles_are_sorted_flipped_gathered_and_sliced",
        "padding_is_poison_for_those_who_do_not_care",
        "a_cached_entry_launches_again",
        "atomics_take_8_and_16_bits",
    ],
)
def test_upstream_triton_takes_the_ascend_additions(upstream, name):
    upstream("interpreted_ascend", name)


@pytest.mark.parametrize("name", scenarios("interpreted_today"))
def test_upstream_triton_follows_todays_ascend(upstream, name):
    upstream("interpreted_today", name)


@pytest.mark.parametrize("name", scenarios("interpreted_faults"))
def test_faults(interpreter, name):
    interpreter("interpreted_faults", name)


@pytest.mark.parametrize(("module", "name"), PORTABLE)
def test_with_upstream_triton(upstream, module, name):
    upstream(module, name)


@pytest.mark.parametrize("name", scenarios("interpreted_faults"))
def test_faults_are_signed_as_on_the_emulator(interpreter, emulator, name):
    assert emulator("interpreted_faults", name) == interpreter("interpreted_faults", name)


@pytest.mark.parametrize("backend", ["interpreter", "emulator", "upstream"])
@pytest.mark.parametrize("name", scenarios("interpreted_tuners"))
def test_tuners(request, backend, name):
    request.getfixturevalue(backend)("interpreted_tuners", name)


@pytest.mark.parametrize("name", scenarios("interpreted_loops"))
def test_long_loops_are_judged_as_on_the_emulator(interpreter, emulator, name):
    assert emulator("interpreted_loops", name) == interpreter("interpreted_loops", name)


@pytest.mark.parametrize("path", sorted(KNOWN_BUGS.glob("compiler/*.py")), ids=lambda path: path.stem)
def test_a_compiler_bug_does_not_show(interpreter, path):
    assert not interpreter("interpreted_known_bugs", "kinds_shown", path, "valid")[1]


@pytest.mark.parametrize("path", sorted(KNOWN_BUGS.glob("kernels/*.py")), ids=lambda path: path.stem)
def test_a_kernel_bug_shows_until_it_is_fixed(interpreter, path):
    kind, shown = interpreter("interpreted_known_bugs", "kinds_shown", path, "buggy")
    assert kind in shown
    assert not interpreter("interpreted_known_bugs", "kinds_shown", path, "fixed")[1]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "int16", "int32", "int64"])
def test_open_results_are_the_emulators(interpreter, emulator, dtype):
    results = [backend("interpreted_edges", "results", dtype) for backend in (interpreter, emulator)]
    np.testing.assert_array_equal(*(widened(each) if is_float(each.dtype) else each for each in results))
