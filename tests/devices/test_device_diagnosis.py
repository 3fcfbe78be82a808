"""Errors become faults. Each file in logs/ says where its text came from and how it must be filed."""

from email import message_from_string
from pathlib import Path

import pytest
from device_harness import counting

from fuzzer.backends.diagnosis import diagnose
from fuzzer.backends.error_texts import generalize
from fuzzer.faults import Blame, Kind

LOGS = {path.stem: message_from_string(path.read_text()) for path in sorted(Path(__file__).parent.glob("logs/*.txt"))}


def diagnose_log(name):
    return diagnose(type(LOGS[name]["error"], (RuntimeError,), {})(LOGS[name].get_payload()))


def fault_of(backend, launcher, **inputs):
    [fault] = backend.execute(launcher, {"x": counting(4), **inputs}).faults
    return fault


@pytest.mark.parametrize("name", LOGS)
def test_a_log_is_filed_as_its_header_says(name):
    log, fault = LOGS[name], diagnose_log(name)
    assert log["origin"].startswith(("captured", "made up"))
    assert (fault.kind, fault.blame, fault.fatal) == (log["kind"], log["blame"], log["fatal"] == "yes")
    assert fault.signature == log["signature"]
    assert "\n" not in fault.summary


def test_an_overflow_gives_both_sizes_in_bytes():
    assert diagnose_log("ub_overflow").details == {"resource": "UB", "needed": 196672, "available": 196608}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("shapes (3,) and (4, 5) differ", "shapes () and (1024,) differ"),
        ("torch.Size([2, 3]) of torch.float16", "torch.Size([7]) of torch.bfloat16"),
        ("expected Half, got Float", "expected Long, got BFloat16"),
        ("%12 : tensor<8x4xf32>", "%arg3 : memref<?xi8, strided<[1], offset: ?>>"),
        ("cannot open /a/b/k.mlir:3:4 at 0x7ffe10", "cannot open /var/tmp_x/kernel.mlir:10:1 at 0xdead"),
        ("scale is -1.5e-07", "scale is inf"),
        ("fp16 and ['constexpr[8]']", "int32 and ['constexpr[4]', 'constexpr[2]']"),
    ],
)
def test_particulars_do_not_split_a_signature(one, other):
    assert generalize(one) == generalize(other)


def test_words_still_do():
    assert generalize("log2 needs axis 0") != generalize("log10 needs axis 0")


@pytest.fixture(params=["emulator", "interpreter", "cuda"])
def compiling(request, worker):
    return worker(request.param)


def test_invalid_code_is_the_kernels_fault_at_its_innermost_line(compiling):
    fault = fault_of(compiling, "misspelt")
    assert (fault.kind, fault.blame) == (Kind.COMPILE_ERROR, Blame.KERNEL)
    assert fault.site.function == "_misspelt_helper" and fault.site.text.startswith("return x + nowhere")
    assert "nowhere" in fault.signature


def test_one_front_end_error_has_one_signature_at_any_size(compiling):
    small, large = (fault_of(compiling, "misshapen", n=n) for n in (2, 16))
    assert small.signature == large.signature and small.summary != large.summary
    assert small.site.text.startswith("tl.store(out + tl.arange(0, N)")


def test_an_adapter_abort_is_the_compilers_fault_and_keeps_the_ir(worker):
    fault = fault_of(worker("emulator"), "divide_scalars")
    assert (fault.kind, fault.blame, fault.site.function) == (Kind.COMPILE_ERROR, Blame.COMPILER, "_divide")
    assert fault.signature == LOGS["adapter_assertion"]["signature"]
    assert "tt.precise_divf" in fault.artifacts["ttir"]


def test_too_wide_a_grid_is_a_limit(worker):
    fault = fault_of(worker("emulator"), "wide_grid")
    assert (fault.kind, fault.site.function) == (Kind.LIMIT, "wide_grid")
    assert fault.details["needed"] > fault.details["available"] == 65535
    assert f"needs {fault.details['needed']} programs" in fault.summary


def test_a_launchers_errors_are_told_apart_but_not_by_their_particulars(worker):
    one, same, other = (
        fault_of(worker("emulator"), "picky", x=x) for x in (counting(3), counting(9, "int8"), counting(4))
    )
    assert one.signature == same.signature != other.signature
    assert other.signature == "picky: AssertionError: assert len(x) > 4"


def test_an_error_from_a_source_that_is_not_python_is_signed_by_its_line(tmp_path):
    (file := tmp_path / "extension.pyx").write_text("cdef int n = check(n)\n")
    with pytest.raises(ValueError) as caught:
        exec(compile("raise ValueError", file, "exec"), {"__file__": str(file)})
    assert diagnose(caught.value).signature == "<module>: ValueError: cdef int n = check(n)"
