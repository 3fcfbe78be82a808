"""The driver under the vendor's JIT: coverage, limits, caches, and launches outside a back end's call."""

import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from emulation import clean, launched, only_fault, run, tl, triton


@triton.jit
def chunked_sum(out, x, n, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.load(x + i, mask=i < n, other=0.0)
    tl.store(out, tl.sum(total))


def total(n, block, offset=0):
    return launched(chunked_sum, (1,), torch.zeros(1), torch.ones(n + offset)[offset:], n, block).item()


def test_coverage_tells_trip_counts_masks_and_variants_apart():
    def coverage(n, block=8):
        return frozenset(run(total, n=n, block=block).coverage)

    assert len({coverage(0), coverage(5), coverage(8), coverage(16), coverage(19), coverage(19, 4)}) == 6
    assert coverage(19) == coverage(45)
    assert len(coverage(19) ^ coverage(19, 4)) == 2


def test_alignment_makes_no_new_variant():
    clean(total, n=32, block=9)
    known = len(chunked_sum.cache[0])
    assert clean(total, n=33, block=9, offset=1) == 33
    assert len(chunked_sum.cache[0]) == known
    assert clean(total, n=1, block=9) == 1
    assert len(chunked_sum.cache[0]) == known + 1


def test_a_block_too_big_for_the_chip_runs_and_is_reported_later():
    execution = run(total, n=3, block=100_000, limits=True)
    assert execution.result == 3
    assert [check.result().kind for check in execution.deferred] == ["limit"]


def test_the_vendors_grid_limit_holds():
    only_fault(run(lambda: chunked_sum[256, 256](torch.zeros(1), torch.zeros(2), 2, 8)), "limit")


def test_caches_are_bounded():
    from fuzzer.backends.emulator import caches

    with mock.patch.multiple(caches, MOST_STORED=3, _LOADS_BETWEEN_PRUNINGS=2):
        import emulation

        driver = emulation.backend.driver
        with (
            mock.patch.object(caches, "MOST_LOADED", 2),
            mock.patch.object(driver, "variants", caches.Variants(driver.variants._folder)),
        ):
            chunked_sum.cache.clear()
            assert [clean(total, n=40, block=block) for block in (*range(20, 26), 20)] == [40] * 7
            assert len(chunked_sum.cache[0]) == 2
    assert len(list(Path(os.environ["TRITON_CACHE_DIR"]).glob("*/*.npubin"))) == 3


def test_a_compile_outlives_the_pruning_of_its_folder():
    manager = triton.runtime.cache.get_cache_manager("ab" * 32)
    Path(manager.cache_dir).rmdir()
    assert Path(manager.put("text", "kernel.ttir")).read_text() == "text"


def test_the_same_kernel_in_two_files_reports_its_own_file(tmp_path):
    import runpy

    for name in ("one.py", "two.py"):
        file = tmp_path / name
        file.write_text("import triton, triton.language as tl\n@triton.jit\ndef k(x):\n    tl.store(x + 1, 0)\n")
        kernel = runpy.run_path(str(file))["k"]
        assert only_fault(run(lambda k=kernel: k[(1,)](torch.zeros(1))), "out-of-bounds").site.file == str(file)


def test_a_fault_that_nobody_collects_raises():
    with pytest.raises(RuntimeError, match=r"out-of-bounds: read of x\[2\]"):
        chunked_sum[(1,)](torch.zeros(1), torch.zeros(2), 3, 8)


@triton.jit
def until_zero(out, n):
    while n:
        n -= 1
    tl.store(out, n)


def test_a_refusal_by_tritons_own_passes_gives_its_reason():
    fault = only_fault(run(lambda: until_zero[(1,)](torch.zeros(1), 3)), "compile-error")
    assert "' op " in fault.summary and "run failed" not in fault.signature


def test_a_variant_that_was_first_launched_with_no_check_gets_one_later():
    from fuzzer.backends.interface import only_when_awaited

    with only_when_awaited():
        (unasked,) = run(total, n=3, block=1 << 17, limits=True).deferred
    (check,) = run(total, n=3, block=1 << 17, limits=True).deferred
    assert check.result().kind == "limit"
    assert (check.done(), unasked.done()) == (True, False)


def test_a_rebuilt_front_end_is_not_served_from_the_cache(tmp_path):
    from fuzzer.backends.emulator.plugin import toolchain_key

    keys = set()
    with mock.patch.object(triton, "__file__", str(tmp_path / "__init__.py")):
        for build in ("one", "another"):
            (tmp_path / "triton-adapter-opt").write_text(build)
            keys.add(toolchain_key.__wrapped__())
    assert len(keys) == 2
    assert triton.compiler.compiler.triton_key is toolchain_key
