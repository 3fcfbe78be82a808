"""Lets the pinned upstream Triton read kernels that were written for triton-ascend. Only the interpreter runs its IR.

The vendor's ops reach the IR as external functions whose symbol is the op's name. See `interpreter/reading.py`.
"""

import functools
import inspect
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.language.extra import libdevice as upstream_library
from triton.language.semantic import TritonSemantic

from fuzzer.backends.standin import language
from fuzzer.backends.standin.language import Lacking, adapt
from fuzzer.backends.standin.libdevice import AS_OP, external
from fuzzer.backends.standin.registry import register
from fuzzer.backends.validity import printed_by

_DYNAMIC = -(2**63)
_ALSO_ON_HALVES = "ceil cos erf exp exp2 floor log log2 rsqrt sin sqrt sqrt_rn div_rn"
_LIBRARY = """acos acosh asin asinh atan atan2 atanh cbrt copysign cosh cyl_bessel_i0 erfc erfinv exp10 expm1
    fast_dividef fast_expf fast_logf finitef fmod gamma hypot ilogb isfinited isinf isnan ldexp lgamma log10 log1p
    nearbyint nextafter pow reciprocal relu rint round signbit sinh tan tanh tgamma trunc"""
# Upstream's verifier says this of what the vendor allows.
_ALLOWED = ("must be power-of-two", "'tt.extern_elementwise' op")


def _plain(value: Any) -> Any:
    return (
        [_plain(each) for each in value]
        if isinstance(value, tl.tuple | tuple | list)
        else getattr(value, "value", value)
    )


def _emit(semantic: Any, name: str, attributes: str, operands: list[Any], kind: Any = None) -> Any:
    handles = [semantic.to_tensor(each).handle for each in operands]
    returns = (kind or tl.int1).to_ir(semantic.builder)
    made = semantic.builder.create_extern_elementwise(attributes, "", AS_OP + name, handles, returns, bool(kind))
    return kind and tl.tensor(made, kind)


def _window(tiles: int, offsets: list[Any], sizes: Any, strides: Any) -> str:
    lists = {
        "operandSegmentSizes": [*[1] * tiles, len(offsets), 0, 0],
        "static_offsets": [_DYNAMIC] * len(offsets),
        "static_sizes": _plain(sizes),
        "static_strides": _plain(strides),
    }
    return ", ".join(f"{name} = array<i64: {', '.join(map(str, numbers))}>" for name, numbers in lists.items())


def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    starts, kind = _plain(offsets), tl.block_type(ful.dtype, _plain(sizes))
    return _emit(_semantic, "tensor.extract_slice", _window(1, starts, sizes, strides), [ful, *starts], kind)


def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    starts = _plain(offsets)
    return _emit(_semantic, "tensor.insert_slice", _window(2, starts, sizes, strides), [sub, ful, *starts], ful.type)


def get_element(src: Any, indice: Any, _semantic: Any = None) -> Any:
    return _emit(_semantic, "tensor.extract", "", [src, *_plain(indice)], src.dtype)


def sort(x: Any = None, dim: Any = -1, descending: Any = False, *, ptr: Any = None, _semantic: Any = None) -> Any:
    """The tile is `x` in `tl`, and `ptr` in the vendor's extension."""
    tile = ptr if x is None else x
    attributes = f"dim = {_axis(tile, dim)}, descending = {str(bool(_plain(descending))).lower()}"
    return _emit(_semantic, "tt.sort", attributes, [tile], tile.type)


def flip(x: Any = None, dim: Any = -1, *, ptr: Any = None, _semantic: Any = None) -> Any:
    tile = ptr if x is None else x
    return _emit(_semantic, "tt.flip", f"dim = {_axis(tile, dim)}", [tile], tile.type)


def _axis(tile: Any, dim: Any) -> int:
    return int(-1 if _plain(dim) is None else _plain(dim)) % len(tile.shape)


def sync_block_all(mode: Any, event_id: Any, _semantic: Any = None) -> None:
    _emit(_semantic, "hivm.hir.sync_block", "", [0])


def _hint(*arguments: Any, _semantic: Any = None, **options: Any) -> None:
    """It changes no result."""


def _cast(cast: Any, *arguments: Any, overflow_mode: Any = None, _semantic: Any, **options: Any) -> Any:
    result = cast(*arguments, _semantic=_semantic, **options)
    if _plain(overflow_mode) == "saturate":
        _emit(_semantic, "annotation.mark", "overflow_mode = @saturate", [result])
    return result


def _load(load: Any, *arguments: Any, care_padding: Any = True, **options: Any) -> Any:
    given, semantic = inspect.signature(load).bind(*arguments, **options).arguments, options["_semantic"]
    if not _plain(care_padding) and _plain(given.get("mask")) is not None and _plain(given.get("other")) is None:
        element = given["pointer"].dtype.element_ty
        given["other"] = tl.tensor(semantic.builder.create_poison(element.to_ir(semantic.builder)), element)
    return load(**given)


def _dot(dot: Any, *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(dot).bind(*arguments, **options).arguments
    return dot(**given | ({"input_precision": "tf32"} if _plain(given.get("input_precision")) == "hf32" else {}))


def _through_float32(function: Any, *arguments: Any, _semantic: Any, **options: Any) -> Any:
    given = [*arguments, *options.values()]
    half = next((each.dtype for each in given if getattr(each, "dtype", None) in (tl.float16, tl.bfloat16)), None)
    if not half:
        return function(*arguments, _semantic=_semantic, **options)
    wide = [_semantic.cast(_semantic.to_tensor(each), tl.float32) for each in given]
    return _semantic.cast(function(*wide, _semantic=_semantic), half)


def _is_narrow(pointer: Any) -> bool:
    return pointer.type.scalar.is_ptr() and pointer.type.scalar.element_ty.primitive_bitwidth in (8, 16)


def _atomic_operands(semantic: Any, check: Any, pointer: Any, value: Any, mask: Any, op: str) -> Any:
    """An Ascend has atomics of 8 and 16 bits. They are checked as if they were of 32."""
    if not _is_narrow(pointer):
        return check(semantic, pointer, value, mask, op)
    kind = pointer.type.scalar
    wide = semantic.bitcast(pointer, tl.pointer_type(tl.int32, const=kind.const))
    mask = check(semantic, wide, value, mask, op)[2]
    return pointer, semantic.cast(semantic.broadcast_impl_value(value, pointer)[0], kind.element_ty), mask


def _atomic_extreme(semantic: Any, op: str, original: Any, pointer: Any, value: Any, mask: Any, *order: Any) -> Any:
    if not (_is_narrow(pointer) and pointer.type.scalar.element_ty.is_floating()):
        return original(semantic, pointer, value, mask, *order)
    operands = semantic.atom_red_typechecking_impl(pointer, value, mask, op)
    ordering = (semantic._str_to_sem(order[0]), semantic._str_to_scope(order[1]))
    handles = (each.handle for each in operands)
    made = semantic.builder.create_atomic_rmw(getattr(ir.ATOMIC_OP, op.upper()), *handles, *ordering)
    return tl.tensor(made, operands[1].type)


def _arange(semantic: Any, arange: Any, start: Any, end: Any, **options: Any) -> Any:
    if not (type(start) is type(end) is int and 0 <= start < end < 2**31):
        return arange(semantic, start, end, **options)
    kind = tl.block_type(tl.int32, [end - start])
    return tl.tensor(semantic.builder.create_make_range(kind.to_ir(semantic.builder), start, end), kind)


def _verify(op: Any, verify: Any) -> bool:
    answers: list[bool] = []
    complaints = printed_by(lambda: answers.append(verify(op)))
    return any(answers) or any(each in complaints for each in _ALLOWED) or bool(verify(op))


def _start_range(loop: Any, start: Any, *arguments: Any, bind_sub_block: Any = None, **options: Any) -> None:
    start(loop, *arguments, **options)


def install() -> None:
    # Tiles of any size.
    triton._utils.is_power_of_two = lambda size: True
    TritonSemantic.arange = functools.partialmethod(_arange, TritonSemantic.arange)
    check = TritonSemantic.atom_red_typechecking_impl
    TritonSemantic.atom_red_typechecking_impl = functools.partialmethod(_atomic_operands, check)
    for op in ("max", "min"):
        original = getattr(TritonSemantic, f"atomic_{op}")
        setattr(TritonSemantic, f"atomic_{op}", functools.partialmethod(_atomic_extreme, op, original))
    for kind in {ir.module, ir.OpState}:
        kind.verify = functools.partialmethod(_verify, kind.verify)
    tl.range.__init__ = functools.partialmethod(_start_range, tl.range.__init__)
    adapt("cast", _cast, tl)
    adapt("cast", _cast, tl.tensor)
    adapt("to", _cast, tl.tensor)
    adapt("load", _load, tl)
    adapt("dot", _dot, tl)
    for name in _ALSO_ON_HALVES.split():
        adapt(name, _through_float32, tl, tl.math)
    own = (extract_slice, insert_slice, get_element, sort, flip, sync_block_all)
    hints = dict.fromkeys(("compile_hint", "multibuffer", "sync_block_set", "sync_block_wait"), _hint)
    vars(tl).update(
        {name: tl.core.builtin(each) for name, each in ({each.__name__: each for each in own} | hints).items()}
    )
    tl.tensor.sort, tl.tensor.flip = tl.sort, tl.flip
    library = {name: external(name) for name in _LIBRARY.split()} | {"div_rz": tl.div_rn}  # As the vendor's does.
    vars(tl.math).update({name: library[name] for name in ("atan2", "finitef", "isfinited", "rint", "tanh")})
    vars(tl).update(parallel=tl.range, tanh=library["tanh"])
    register("triton.language.extra.ascend", {})
    # The vendor has the rest of upstream's library only for SIMT kernels.
    others = {name for name in vars(upstream_library) if name[0] != "_"} - {*language.FROM_MATH.split()}
    lacking = {name: Lacking(name) for name in (*others, *language.IN_LIBDEVICE.split(), "set_element")}
    register("triton.language.extra.ascend.libdevice", {**lacking, **library, "flip": tl.flip})
    register("triton.backends.ascend", {})
    register("triton.runtime.libentry", {"libentry": lambda: lambda kernel: kernel})
