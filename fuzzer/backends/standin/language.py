"""Today's names of the Ascend language, for a Triton that lacks them."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NoReturn

from fuzzer.backends import toolchain
from fuzzer.backends.standin.registry import alias, register
from fuzzer.errors import Unsupported

CANN = "triton.language.extra.cann"
# What Ascend adds to the language, or gives more parameters. 3.2.0 has these in `tl` and in its libdevice.
IN_LANGUAGE = """extract_slice insert_slice get_element cast compile_hint flip index_select multibuffer parallel sort
    sync_block_all sync_block_set sync_block_wait"""
IN_LIBDEVICE = "gather_out_to_ub index_put index_select_simd"
FROM_MATH = "abs ceil cos div_rn erf exp exp2 fdiv floor fma log log2 rsqrt sin sqrt sqrt_rn umulhi"
# These can be imported. A kernel that uses one is not run.
_NEED_THE_COMPILER = """AffineBinaryOpExpr AffineConstantExpr AffineDimExpr AffineExpr AffineMap AffineSymbolExpr CORE
    EVENT_ID FixpipeDMAMode FixpipeDualDstMode FixpipePreQuantMode FixpipePreReluMode IteratorType MODE PIPE SYNC_HINT
    SYNC_IN_VF SyncEventSlot affine_binary_op_expr affine_constant_expr affine_dim_expr affine_expr affine_map
    affine_symbol_expr ascend_address_space builtin conv1d copy copy_from_ub_to_l1 custom custom_semantic debug_barrier
    fixpipe int64 is_builtin register_custom_op scatter_ub_to_out scope sub_vec_id sub_vec_num"""
_BUFFERS = "address_space alloc buffer buffer_type subview to_buffer to_tensor"


class Lacking:
    """A name that only a newer triton-ascend can give a meaning."""

    __triton_builtin__ = True

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        raise Unsupported(f"`{self.__name__}` needs a newer triton-ascend than the one at hand")

    def __getattr__(self, name: str) -> "Lacking":
        if name.startswith("_") or name in ("value", "cache_key"):
            raise AttributeError(name)
        return Lacking(f"{self.__name__}.{name}")


def install() -> None:
    """For a process with no card."""
    import triton.language as tl

    add_names()
    if not toolchain.front_end().takes_tf32:
        adapt("dot", _with_hf32, tl)


def add_names() -> None:
    """A later triton-ascend has its own."""
    import triton
    import triton.language as tl

    if find_spec(CANN):
        return
    libdevice = sys.modules["triton.language.extra.ascend.libdevice"]
    vars(libdevice).update({name: getattr(tl, name) for name in FROM_MATH.split() if name not in vars(libdevice)})
    places = ((tl, IN_LANGUAGE), (libdevice, IN_LIBDEVICE), (tl.math, "atan2 finitef isfinited"))
    extension = {name: getattr(owner, name, Lacking(name)) for owner, names in places for name in names.split()}
    register(CANN, {})
    register(f"{CANN}.extension", {name: Lacking(name) for name in _NEED_THE_COMPILER.split()} | extension)
    alias(f"{CANN}.libdevice", libdevice)
    for package in ("triton.extension", "triton.extension.buffer"):
        register(package, {})
    register("triton.extension.buffer.language", {name: Lacking(name) for name in _BUFFERS.split()})
    # The vendor's tuner adds configs of its own, which differ only in their speed.
    tuning = {
        "autotune": _without_extras(triton.autotune),
        "max_autotune": _without_extras(triton.autotune),
        "get_max_configs": lambda config, *kind, **options: [config],
    }
    register("triton.backends.ascend.runtime", tuning)
    register("triton.backends.ascend.runtime.autotuner", tuning)


def _without_extras(autotune: Callable[..., Any]) -> Callable[..., Any]:
    known = inspect.signature(autotune).parameters
    return lambda configs, key, **options: autotune(
        configs, key, **{name: options[name] for name in options if name in known}
    )


def adapt(name: str, adapter: Callable[..., Any], *modules: Any) -> None:
    """Replaces a built-in function. `adapter` is called with the original, and then with the kernel's arguments."""
    original = getattr(modules[0], name)

    @functools.wraps(original)
    def adapted(*arguments: Any, **options: Any) -> Any:
        return adapter(original, *arguments, **options)

    for module in modules:
        setattr(module, name, adapted)


def _with_hf32(dot: Any, *arguments: Any, **options: Any) -> Any:
    """As later releases do."""
    given = inspect.signature(dot).bind(*arguments, **options).arguments
    precision, allows = (
        getattr(given.get(name), "value", given.get(name)) for name in ("input_precision", "allow_tf32")
    )
    if precision in ("tf32", "tf32x3") or (allows and precision is None):
        is_lossy = precision != "tf32x3" and all(given[name].dtype.is_fp32() for name in ("input", "other"))
        given |= {"input_precision": "hf32" if is_lossy else "ieee", "allow_tf32": None}
    return dot(**given)
