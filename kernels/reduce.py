"""Reductions of a matrix over its last axis (pattern AR) or its first (RA), behind a contract like Ascend C's.

The caller owns the source, the destination and the scratch, and pads the source's rows to 32 bytes. A bad call is
refused before anything is launched, with every rule that it breaks.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, Int, Tensor, target

# Mean is a sum that is divided, and any and all are the max and the min of `x != 0`.
FOLDS = {"sum": "sum", "mean": "sum", "max": "max", "min": "min", "prod": "prod", "any": "max", "all": "min"}
NEUTRAL = {"sum": 0.0, "max": float("-inf"), "min": float("inf"), "prod": 1.0}
REDUCED_AXIS = {"AR": 1, "RA": 0}
VECTOR_POSITIONS = ("VECIN", "VECOUT", "VECCALC")
ROW_BYTES = 32
TILE = 32
CHUNK = 128  # The most of the reduced axis that one program takes. A longer axis goes through the scratch.


@dataclass(frozen=True)
class Buffer:
    """Flat memory, and where Ascend C would keep it. Triton has no positions, so the caller's word is taken."""

    data: torch.Tensor
    position: str

    def __post_init__(self):
        if self.data.dim() != 1 or not self.data.is_contiguous():
            raise ValueError(f"a buffer is flat and dense, but this has strides {self.data.stride()}")

    def overlaps(self, other):
        starts = self.data.data_ptr(), other.data.data_ptr()
        return max(starts) < min(starts[0] + self.data.nbytes, starts[1] + other.data.nbytes)


class ContractError(ValueError):
    def __init__(self, rules):
        super().__init__(f"the reduction was refused: {'; '.join(rules)}")
        self.rules = rules


def padded(last, element_size):
    """The elements from one row of the source to the next."""
    return triton.cdiv(last * element_size, ROW_BYTES) * ROW_BYTES // element_size


def _stages(length):
    """How long the reduced axis is after each launch but the last."""
    while length > CHUNK:
        length = triton.cdiv(length, CHUNK)
        yield length


def scratch_bytes(shape, pattern):
    """Room for a float32 for each partial result of each stage."""
    axis = REDUCED_AXIS[pattern]
    return 4 * sum(_stages(shape[axis])) * shape[1 - axis]


def _checks(dst, src, scratch, shape, pattern, inner_padded):
    """Whether each rule is broken."""
    return {
        "an axis is zero": min(shape) < 1,
        "the source is too small": len(src.data) < shape[0] * padded(shape[1], src.data.element_size()),
        "the destination is too small": len(dst.data) < shape[1 - REDUCED_AXIS[pattern]],
        "the scratch is too small": scratch.data.nbytes < scratch_bytes(shape, pattern),
        "the inner axis is not padded": not inner_padded,
        "the source is not in vector memory": src.position not in VECTOR_POSITIONS,
        "the destination is not in vector memory": dst.position not in VECTOR_POSITIONS,
        "the scratch is not in vector memory": scratch.position not in VECTOR_POSITIONS,
        "the source overlaps the destination": src.overlaps(dst),
        "the scratch overlaps the source": scratch.overlaps(src),
        "the scratch overlaps the destination": scratch.overlaps(dst),
    }


@triton.jit
def _multiply(left, right):
    return left * right


@triton.jit
def _fold(tile, FOLD: tl.constexpr, AXIS: tl.constexpr):
    if FOLD == "sum":
        result = tl.sum(tile, AXIS)
    elif FOLD == "max":
        result = tl.max(tile, AXIS)
    elif FOLD == "min":
        result = tl.min(tile, AXIS)
    else:
        result = tl.reduce(tile, AXIS, _multiply)
    return result


@triton.jit(do_not_specialize=["src", "out", "kept", "length", "stride", "truth", "divisor"])
def _reduce(
    src, out, kept, length, stride, truth, divisor,
    FOLD: tl.constexpr, NEUTRAL: tl.constexpr, AXIS: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    results = tl.program_id(0) * TILE + tl.arange(0, TILE)
    steps = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    if AXIS == 1:
        offsets = results[:, None] * stride + steps[None, :]
        inside = (results[:, None] < kept) & (steps[None, :] < length)
    else:
        offsets = steps[:, None] * stride + results[None, :]
        inside = (steps[:, None] < length) & (results[None, :] < kept)
    tile = tl.load(src + offsets, mask=inside, other=NEUTRAL).to(tl.float32)
    if truth != 0:
        tile = tl.where(inside, (tile != 0).to(tl.float32), NEUTRAL)
    tl.store(out + tl.program_id(1) * kept + results, _fold(tile, FOLD, AXIS) / divisor, mask=results < kept)


def reduce_into(dst, src, scratch, shape, op, pattern, inner_padded=True):
    """Writes one result for each row (AR) or column (RA) to the start of `dst`. Any and all give 1 or 0."""
    if broken := [rule for rule, fails in _checks(dst, src, scratch, shape, pattern, inner_padded).items() if fails]:
        raise ContractError(broken)
    axis, fold = REDUCED_AXIS[pattern], FOLDS[op]
    kept, length = shape[1 - axis], shape[axis]
    source, stride, truth = src.data, padded(shape[1], src.data.element_size()), int(op in ("any", "all"))
    divisor = float(length) if op == "mean" else 1.0
    constants = dict(FOLD=fold, NEUTRAL=NEUTRAL[fold], TILE=TILE, CHUNK=CHUNK)
    tiles, used = triton.cdiv(kept, TILE), 0
    for chunks in _stages(length):
        partials = scratch.data[: len(scratch.data) // 4 * 4].view(torch.float32)[used:]
        used += chunks * kept
        _reduce[tiles, chunks](source, partials, kept, length, stride, truth, 1.0, AXIS=axis, **constants)
        source, length, stride, axis = partials, chunks, kept, 0
    _reduce[tiles, 1](source, dst.data, kept, length, stride, truth, divisor, AXIS=axis, **constants)


def _carve(memory, source_size, dst_size, GAP):
    """The destination starts `GAP` elements after the source ends, so a gap of -1 is the least overlap."""
    start = max(0, source_size + GAP)
    return memory[:source_size], memory[start : start + dst_size]


def _reference(memory, M, N, OP, PATTERN, stride, source_size, dst_size, GAP):
    source, dst = _carve(memory, source_size, dst_size, GAP)
    matrix = source.as_strided((M, N), (stride, 1))
    result = getattr(torch, {"max": "amax", "min": "amin"}.get(OP, OP))(matrix, dim=REDUCED_AXIS[PATTERN])
    dst[: len(result)] = result


POSITIONS = Choice(*VECTOR_POSITIONS, "A1", "GM")


@target(
    reference=_reference,
    inputs=dict(
        M=Int(0, 300),
        N=Int(0, 300),
        T=Choice("float32", "float16"),
        OP=Choice(*FOLDS),
        PATTERN=Choice(*REDUCED_AXIS),
        PADDED=Choice(True, False),
        SRC_AT=POSITIONS,
        DST_AT=POSITIONS,
        TMP_AT=POSITIONS,
        TMP_IS=Choice("its own", "source", "destination"),
        # What each buffer has beyond its need.
        SRC_SPARE=Int(-1, 8),
        DST_SPARE=Int(-1, 8),
        TMP_SPARE=Int(-1, 8),
        GAP=Int(-1, 8),
        stride=Derived(lambda N, T: padded(N, getattr(torch, T).itemsize)),
        source_size=Derived(lambda M, stride, SRC_SPARE: max(0, M * stride + SRC_SPARE)),
        dst_size=Derived(lambda M, N, PATTERN, DST_SPARE: max(0, (M if PATTERN == "AR" else N) + DST_SPARE)),
        tmp_size=Derived(lambda M, N, PATTERN, TMP_SPARE: max(0, scratch_bytes((M, N), PATTERN) + TMP_SPARE)),
        # Triton does not say where a NaN ranks in a max or a min.
        memory=Tensor("source_size+dst_size+8", "T", exclude=(float("nan"),)),
        tmp=Tensor("tmp_size", "uint8"),
    ),
    writes=("memory",),
    scratch=("tmp",),
    rejects={
        "zero axis": lambda M, N: M == 0 or N == 0,
        "small source": lambda SRC_SPARE: SRC_SPARE < 0,
        "small destination": lambda DST_SPARE: DST_SPARE < 0,
        "small scratch": lambda M, N, PATTERN, TMP_SPARE: TMP_SPARE < 0 and (N if PATTERN == "AR" else M) > CHUNK,
        "unpadded": lambda PADDED: not PADDED,
        "source position": lambda SRC_AT: not SRC_AT.startswith("VEC"),
        "destination position": lambda DST_AT: not DST_AT.startswith("VEC"),
        "scratch position": lambda TMP_AT: not TMP_AT.startswith("VEC"),
        "source on destination": lambda GAP: GAP < 0,
        "scratch on source": lambda TMP_IS: TMP_IS == "source",
        "scratch on destination": lambda TMP_IS: TMP_IS == "destination",
    },
)
def reduce(memory, tmp, M, N, OP, PATTERN, PADDED, SRC_AT, DST_AT, TMP_AT, TMP_IS, source_size, dst_size, GAP):
    source, dst = _carve(memory, source_size, dst_size, GAP)
    scratch = {"its own": tmp, "source": source, "destination": dst}[TMP_IS].view(torch.uint8)
    reduce_into(Buffer(dst, DST_AT), Buffer(source, SRC_AT), Buffer(scratch, TMP_AT), (M, N), OP, PATTERN, PADDED)
