"""Lets the pinned upstream Triton read kernels that were written for triton-ascend. Only the interpreter runs its IR.

The vendor's ops reach the IR as external functions whose symbol is the op's name. See `interpreter/reading.py`.
"""

import functools
import inspect
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir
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


def sort(ptr: Any, dim: Any = -1, descending: Any = False, _semantic: Any = None) -> Any:
    attributes = f"dim = {_axis(ptr, dim)}, descending = {str(bool(_plain(descending))).lower()}"
    return _emit(_semantic, "tt.sort", attributes, [ptr], ptr.type)


def flip(ptr: Any, dim: Any = -1, _semantic: Any = None) -> Any:
    return _emit(_semantic, "tt.flip", f"dim = {_axis(ptr, dim)}", [ptr], ptr.type)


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
    for kind in {ir.module, ir.OpState}:
        kind.verify = functools.partialmethod(_verify, kind.verify)
    tl.range.__init__ = functools.partialmethod(_start_range, tl.range.__init__)
    adapt("cast", _cast, tl)
    adapt("load", _load, tl)
    adapt("dot", _dot, tl)
    for name in _ALSO_ON_HALVES.split():
        adapt(name, _through_float32, tl, tl.math)
    own = (extract_slice, insert_slice, get_element, sort, flip, sync_block_all)
    hints = dict.fromkeys(("compile_hint", "multibuffer", "sync_block_set", "sync_block_wait"), _hint)
    vars(tl).update(
        {name: tl.core.builtin(each) for name, each in ({each.__name__: each for each in own} | hints).items()}
    )
    library = {name: external(name) for name in _LIBRARY.split()}
    vars(tl.math).update({name: library[name] for name in ("atan2", "finitef", "isfinited", "rint", "tanh")})
    vars(tl).update(parallel=tl.range, tanh=library["tanh"])
    register("triton.language.extra.ascend", {})
    lacking = {name: Lacking(name) for name in (*language.IN_LIBDEVICE.split(), "set_element")}
    register("triton.language.extra.ascend.libdevice", {**library, **lacking, "flip": tl.flip})
    register("triton.backends.ascend", {})
    register("triton.runtime.libentry", {"libentry": lambda: lambda kernel: kernel})
