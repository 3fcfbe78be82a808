"""Recording launches and steering autotuners, on every Triton that is at hand."""

import pytest
from device_harness import counting

from fuzzer.backends.tuners import MOST_TRIALS
from fuzzer.faults import Kind


@pytest.fixture(params=["emulator", "interpreter", "cuda"])
def backend(request, worker):
    return worker(request.param)


def tune(backend, tuner, pick):
    execution = backend.execute("tuned", {"x": counting(1), "tuner": tuner}, tuner_pick=pick)
    assert not execution.faults
    return execution.result


def test_a_launch_is_recorded_with_the_grid_that_its_function_gave(backend):
    [launch] = backend.execute("copy", {"x": counting(40)}).launches
    assert (launch.kernel, launch.grid, launch.constants) == ("_copy", (3,), {"BLOCK": 16})
    assert launch.source.startswith("def _copy(x, out, n, stride, BLOCK: tl.constexpr):\n")
    assert launch.source.rstrip().endswith("mask=lanes < n)")


def test_constants_are_found_by_position_and_by_default(backend):
    [launch] = backend.execute("fill", {"x": counting(4), "start": 0}).launches
    assert launch.constants == {"VALUE": 7, "BLOCK": 4}


def test_a_launch_that_fails_is_recorded(backend):
    execution = backend.execute("misspelt", {"x": counting(1)})
    assert [launch.kernel for launch in execution.launches] == ["_misspelt"] and not execution.completed


@pytest.mark.parametrize("name", ["emulator", "cuda"])
def test_compiles_are_reported_in_pairs_and_only_when_they_happen(worker, name):
    inputs = {"x": counting(5, "int16")}
    first = worker(name).execute("copy", inputs)
    assert first.compiles == [True, False] * 2  # The kernel, then its launcher.
    assert "tt.func public @_copy" in first.artifacts["ttir"]
    assert worker(name).execute("copy", inputs).compiles == []
    assert worker(name).execute("misspelt", inputs).compiles == [True, False]


def test_the_picked_config_wins_and_earlier_choices_are_forgotten(backend):
    assert [tune(backend, "few", pick)[1] for pick in (0, 1, 2, 4, 0)] == [1, 2, 4, 2, 1]


def test_trials_really_run_and_triton_resets_after_them(backend):
    assert tune(backend, "few", 0)[0] == 3 + 1
    assert tune(backend, "resetting", 0)[0] == 1


def test_a_long_list_gets_few_trials(backend):
    assert tune(backend, "many", 19) == (MOST_TRIALS + 1, 29)


def test_a_config_that_asserts_gives_way_to_the_next(backend):
    assert tune(backend, "one refused", 0) == (2, 4)


def test_a_config_that_overflows_the_chip_is_passed_over_unless_all_do(worker):
    some = worker("emulator").execute("copy_tuned", {"x": counting(8), "blocks": (1 << 17, 16)})
    assert some.launches[-1].constants == {"BLOCK": 16} and not some.deferred
    every = worker("emulator").execute("copy_tuned", {"x": counting(8), "blocks": (1 << 17, 1 << 18)})
    assert {fault.kind for fault in every.deferred} == {Kind.LIMIT}


@pytest.mark.parametrize("name", ["emulator", "interpreter"])
def test_with_no_card_only_the_hosts_tensors_fail_a_librarys_check(worker, name):
    execution = worker(name).execute("sides", {"x": counting(2)})
    assert (execution.faults, execution.result) == ([], ["made on the host", "downloaded"])


@pytest.mark.parametrize("name", ["emulator", "interpreter"])
def test_with_no_card_a_host_tensor_is_refused_too(worker, name):
    [fault] = worker(name).execute("fill_on_the_host", {"x": counting(2)}).faults
    assert fault.kind is Kind.EXCEPTION and "(cpu tensor?)" in fault.summary


@pytest.mark.parametrize("name", ["emulator", "interpreter"])
def test_an_object_with_an_address_reaches_its_allocation_and_no_further(worker, name):
    execution = worker(name).execute("fill_through_an_object", {"x": counting(1), "start": -1})
    assert (execution.faults, execution.result.tolist()) == ([], [7, 7, 7, 7, 0, 0])
    [fault] = worker(name).execute("fill_through_an_object", {"x": counting(1), "start": 2}).faults
    assert (fault.kind, fault.details["index"]) == (Kind.OUT_OF_BOUNDS, 5)
