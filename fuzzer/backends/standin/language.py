"""`triton.language.extra.cann`: the name under which later releases keep what triton-ascend 3.2.0 has elsewhere."""

import sys
from importlib.util import find_spec

from fuzzer.backends.standin.registry import alias, register

# What Ascend adds to the language, or gives more parameters. 3.2.0 has these in `tl` and in its libdevice.
_IN_LANGUAGE = """extract_slice insert_slice get_element cast compile_hint flip index_select multibuffer parallel sort
    sync_block_all sync_block_set sync_block_wait"""
_IN_LIBDEVICE = "gather_out_to_ub index_put index_select_simd"
_CANN = "triton.language.extra.cann"


def install() -> None:
    """Upstream Triton has nothing to give that name to, and a later triton-ascend has its own."""
    import triton.language as tl

    libdevice = sys.modules.get("triton.language.extra.ascend.libdevice")
    if libdevice is None or find_spec(_CANN):
        return
    places = ((tl, _IN_LANGUAGE), (libdevice, _IN_LIBDEVICE))
    register(_CANN, {})
    register(f"{_CANN}.extension", {name: getattr(owner, name) for owner, names in places for name in names.split()})
    alias(f"{_CANN}.libdevice", libdevice)
