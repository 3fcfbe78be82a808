"""The path that `npu` and `cuda` share: on a stand-in for torch_npu always, and on a GPU where there is one."""

import sys

import device_harness
import numpy as np
import pytest
from device_harness import Worker, counting

from fuzzer.backends import toolchain
from fuzzer.cases.case import Alias, TensorData
from fuzzer.dtypes import DTYPES, bits
from fuzzer.errors import Unsupported
from fuzzer.faults import Kind

CARDS = ["npu", "cuda"]
FAR = 1 << 40
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(params=CARDS)
def card(request, worker):
    return worker(request.param)


def strided(count, stride, offset=0):
    return TensorData(np.arange(count, dtype=np.float32), (stride,), offset)


def test_a_right_kernel_gives_its_result_and_no_fault(card):
    execution = card.execute("copy", {"x": strided(40, 3, offset=5)})
    assert execution.completed and not execution.faults
    assert execution.result.device.type == "cpu"
    assert execution.result.tolist() == execution.after["x"].tolist() == list(range(40))


@pytest.mark.parametrize(
    "data",
    [
        TensorData(GRID, (1, 3)),
        TensorData(GRID, (20, 2), offset=3),
        TensorData(np.tile(GRID[:1], (3, 1)), (0, 1)),
        TensorData(GRID, (1 << 29, 1), offset=1),
        TensorData(np.array(2.5, np.float32), (), offset=1 << 22),
        TensorData(GRID[:0], (4, 1)),
    ],
    ids=["transposed", "gapped", "broadcast", "huge", "far scalar", "empty"],
)
def test_layouts_reach_the_card_and_values_come_back(card, data):
    execution = card.execute("layouts", {"x": data})
    device, shape, strides, misalignment = execution.result["x"]
    assert (device in CARDS, shape, strides) == (True, data.shape, data.strides)
    assert misalignment == data.offset * 4 % 64
    assert execution.after["x"].shape == data.shape and np.array_equal(execution.after["x"], data.values)
    assert not execution.faults


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float16", "bfloat16"])
def test_every_bit_survives_the_round_trip(card, dtype):
    raw = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 64, np.uint8)
    values = raw.view(DTYPES[dtype])
    execution = card.execute("layouts", {"x": TensorData(values, (2,), 1)})
    assert np.array_equal(bits(execution.after["x"]), bits(values)) and not execution.faults


def test_an_alias_stays_one(card):
    inputs = {"x": counting(6), "view": Alias("x", "float32", (2,), (2,), 1)}
    execution = card.execute("write_through_alias", inputs, writable=frozenset(inputs))
    assert execution.after["x"].tolist() == [0, -1, 2, -1, 4, 5]
    assert execution.after["view"].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("data", "start", "index", "where"),
    [
        (counting(8), 6, 8, "past its end"),
        (strided(8, 2), 0, 1, "gap"),
        (strided(3, 1 << 24), 2 << 24, (2 << 24) + 1, "past its end"),
        (strided(3, 1 << 24), (1 << 24) - 3, (1 << 24) - 3, "gap"),
    ],
)
def test_a_stray_write_changes_the_poison(card, data, start, index, where):
    execution = card.execute("fill", {"x": data, "start": start})
    [fault] = execution.faults
    assert (fault.kind, fault.details["argument"], fault.details["index"]) == (Kind.OUT_OF_BOUNDS, "x", index)
    assert where in fault.summary and execution.completed and not fault.fatal


def test_a_write_before_the_start_changes_the_poison(card):
    inputs = {"x": strided(4, 1, offset=2), "view": Alias("x", "float32", (3,), (1,), 1)}
    [fault] = card.execute("write_through_alias", inputs).faults
    assert fault.details["index"] == -1 and "before its start" in fault.summary


@pytest.mark.parametrize("factory", ["empty_like", "zeros_like", "clone"])
def test_the_launchers_own_tensors_are_guarded(card, factory):
    assert not card.execute("fill_fresh", {"x": counting(6), "start": 2, "factory": factory}).faults
    [fault] = card.execute("fill_fresh", {"x": counting(6), "start": 3, "factory": factory}).faults
    assert (fault.kind, fault.details["index"]) == (Kind.OUT_OF_BOUNDS, 6)
    assert "device_launchers.py" in fault.summary and "fill_fresh" in fault.signature


@pytest.mark.parametrize(
    ("factory", "untouched"), [("empty_like", [0x7B7B7B7B] * 2), ("zeros_like", [0, 0]), ("clone", [4, 5])]
)
def test_only_unwritten_allocations_hold_poison(card, factory, untouched):
    execution = card.execute("fill_fresh", {"x": counting(6, "int32"), "start": 0, "factory": factory}, poison=0x7B)
    assert execution.result["out"][0].tolist() == [7, 7, 7, 7, *untouched]


@pytest.mark.parametrize("name", [*CARDS, "emulator", "interpreter"])
def test_every_allocator_gives_poison(worker, name):
    skipped = ("resize_", "resize_as_") if name == "npu" else ()  # The fake card's tensors cannot grow.
    execution = worker(name).execute("unpoisoned", {"x": counting(3), "byte": 0x7B, "skipped": skipped}, poison=0x7B)
    assert ([fault.summary for fault in execution.faults], execution.result) == ([], [])


def test_allocations_past_the_guards_limit_still_hold_poison(card):
    assert card.execute("allocate_often", {"x": counting(1, "int32")}).result.tolist() == [-1, -1]


def test_a_read_past_the_end_gets_poison(card):
    assert card.execute("copy", {"x": counting(3, "int32"), "extra": 1}).result.tolist() == [0, 1, 2, -1]


def test_so_does_a_tile_of_rows_past_the_last(card):
    execution = card.execute("copy", {"x": TensorData(np.zeros(1, np.int32), (500,)), "extra": 31}, poison=0x7B)
    assert execution.result.tolist() == [0] + [0x7B7B7B7B] * 31


def test_gradients_flow_through_guarded_tensors(worker):
    execution = worker("cuda").execute("double_with_gradient", {"x": counting(3)})
    assert [each.tolist() for each in execution.result] == [[2, 2, 2], [0, 2, 4]]


def test_a_case_that_does_not_fit_is_unsupported_and_the_next_one_runs(card):
    with pytest.raises(Unsupported, match="no room"):
        card.execute("layouts", {"x": strided(2, FAR)})
    with pytest.raises(Unsupported, match="no room"):
        card.execute("allocate", {"x": counting(1), "count": FAR})
    assert card.execute("copy", {"x": counting(2)}).result.tolist() == [0, 1]


def test_a_launchers_exception_is_not_fatal(card):
    [fault] = card.execute("picky", {"x": counting(3)}).faults
    assert fault.kind is Kind.EXCEPTION and not fault.fatal


@pytest.mark.parametrize("name", CARDS)
@pytest.mark.parametrize("launcher", ["fill_and_raise", "fill_and_swallow"])
def test_an_illegal_address_is_this_cases_fatal_fault(name, launcher):
    with Worker(name) as card:
        execution = card.execute(launcher, {"x": counting(4), "start": FAR})
        [fault] = execution.faults
        # CUDA repeats its error; torch_npu's is lost once swallowed, and only its silence is left.
        is_lost = (name, launcher) == ("npu", "fill_and_swallow")
        assert fault.kind is (Kind.CRASH if is_lost else Kind.OUT_OF_BOUNDS)
        assert fault.fatal and not execution.completed
        with pytest.raises(Unsupported, match="new process"):
            card.execute("copy", {"x": counting(4)})


def test_the_stand_in_loses_what_torch_npu_loses(worker):
    strides, offset, dtype = worker("npu").execute("moved_plainly", {}).result
    assert (strides, offset, str(dtype)) == ((1,), 0, "torch.float32")


def test_a_huge_stride_copies_only_the_pieces_around_its_elements(worker):
    card = worker("npu")
    before = card.execute("card_state", {}).result["copied"]
    assert card.execute("copy", {"x": strided(3, 1 << 28)}).result.tolist() == [0, 1, 2]
    assert card.execute("card_state", {}).result["copied"] - before < 2 << 20  # Of a span of 2 GiB.


@pytest.mark.parametrize("dtype", ["float64", "float8_e5m2"])
def test_types_that_ascend_lacks_are_unsupported(worker, dtype):
    with pytest.raises(Unsupported, match=dtype):
        worker("npu").execute("copy", {"x": counting(2, dtype)})


def test_npu_sets_the_cards_modes_and_keeps_the_binary(worker):
    card = worker("npu")
    assert card.execute("card_state", {}).result["modes"] == (False, False)
    assert card.environment()["cann"] == "8.5.0"
    assert {"ttir", "ttadapter", "npubin.sha256", "npubin.base64"} <= set(
        card.execute("copy", {"x": counting(2)}).artifacts
    )


def test_a_saturating_chip_is_not_judged_on_what_it_cannot_compute(worker):
    infinite = TensorData.dense(np.array([1, np.inf], np.float32))
    assert worker("npu").execute("copy", {"x": infinite}).result.tolist() == [1, np.inf]
    with Worker("npu", FAKE_SATURATES="1") as card:
        assert card.execute("copy", {"x": counting(2)}).result.tolist() == [0, 1]
        with pytest.raises(Unsupported, match="saturates"):
            card.execute("copy", {"x": infinite})
        with pytest.raises(Unsupported, match="saturates"):
            card.execute("largest", {"x": counting(2)})
        assert card.execute("card_state", {}).result["cache"] != worker("npu").execute("card_state", {}).result["cache"]


def _compiler_version_with_a_bundled_one(folder):
    toolchain.bundled_later_passes = lambda cann: folder
    vars(device_harness._backend).pop("_compiler_version", None)
    return device_harness._backend.environment()["bishengir-compile"]


def test_the_recorded_compiler_is_the_one_in_the_package_if_it_has_one(tmp_path):
    (compiler := tmp_path / "bin" / "bishengir-compile").parent.mkdir()
    compiler.write_text("#!/bin/sh\necho the bundled one\n")
    compiler.chmod(0o755)
    with Worker("npu") as card:
        assert card.ask(_compiler_version_with_a_bundled_one, tmp_path) == "the bundled one"


def _time_limit_of_operations():
    return sys.modules["torch_npu"].queue.timeout_ms


def test_our_time_limit_outlasts_the_first_use_of_a_stream_and_a_broken_operator_compiler_stops_nothing():
    with Worker("npu", FAKE_NO_COMPILER="1") as card:
        assert card.ask(_time_limit_of_operations) == 60_000
