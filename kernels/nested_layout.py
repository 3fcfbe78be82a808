"""Reads and writes through a nested layout. Its sizes and strides are data, so one program serves every layout."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Layout, Layouts, Tensor, target

BLOCK = 64


@triton.jit(do_not_specialize=["leaf_count", "size"])
def _move(data, dense, leaves, leaf_count, size, WRITE: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, size, tl.num_programs(0) * BLOCK):
        flat = start + tl.arange(0, BLOCK)
        # Each leaf takes its digit off the flat coordinate. Lanes past the end wrap round and stay inside `data`,
        # which matters since triton-ascend 3.2.0 reads a gather's masked lanes too.
        rest, offsets = flat, tl.zeros((BLOCK,), tl.int32)
        for leaf in range(leaf_count):
            extent, stride = tl.load(leaves + 2 * leaf), tl.load(leaves + 2 * leaf + 1)
            offsets += rest % extent * stride
            rest //= extent
        if WRITE:
            tl.store(data + offsets, tl.load(dense + flat, mask=flat < size), mask=flat < size)
        else:
            tl.store(dense + flat, tl.load(data + offsets, mask=flat < size), mask=flat < size)


def _launch(data, dense, layout: Layout, cores, write):
    leaves = torch.tensor(layout.leaves, dtype=torch.int32, device=data.device)
    _move[(cores,)](data, dense, leaves, len(leaves), layout.size, WRITE=write, BLOCK=BLOCK)


def _view(data, layout):
    """The layout as torch has it. Its first leaf is the fastest, so that becomes the last axis."""
    return data.as_strided(*zip(*reversed(layout.leaves), strict=True))


def _inputs(overlapping):
    return dict(
        L=Layouts(max_size=256, overlapping=overlapping),
        span=Derived(lambda L: L.span),
        T=Choice("float32", "float16", "int8"),
        CORES=Int(1, 4),
        data=Tensor("span", "T"),
    )


@target(reference=lambda data, L: _view(data, L).flatten(), inputs=_inputs(overlapping=True), tolerance="exact")
def layout_read(data, L, CORES):
    """The elements in the order of their flat coordinates."""
    dense = data.new_empty(L.size)
    _launch(data, dense, L, CORES, write=False)
    return dense


def _write_reference(data, values, L):
    view = _view(data, L)
    view.copy_(values.view(view.shape))


@target(
    reference=_write_reference,
    inputs=dict(**_inputs(overlapping=False), size=Derived(lambda L: L.size), values=Tensor("size", "T")),
    writes=("data",),
    tolerance="exact",
)
def layout_write(data, values, L, CORES):
    """Puts `values[i]` at the flat coordinate `i`, and leaves the gaps alone."""
    _launch(data, values, L, CORES, write=True)


@target(
    reference=lambda L: torch.tensor([L(flat) for flat in range(L.size)], dtype=torch.int32),
    inputs=dict(
        L=Layouts(max_size=256, overlapping=True),
        CORES=Int(1, 4),
        data=Derived(lambda L: torch.arange(L.span, dtype=torch.int32)),
    ),
)
def layout_offsets(data, L, CORES):
    """Over the data 0, 1, 2, ... the element at a coordinate is the layout's offset."""
    return layout_read(data, L, CORES)
