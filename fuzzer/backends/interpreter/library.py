"""Gives the math functions that triton-ascend writes in Triton itself their documented meaning.

Otherwise the interpreter would run the vendor's formulas too, and their errors would be blamed on the calling kernel.
"""

import sys
from importlib import import_module

from fuzzer.backends.standin.libdevice import external

_NAMES = """acos acosh asin asinh atan2 atanh copysign cosh cyl_bessel_i0 erfinv expm1 gamma hypot lgamma log10
    nearbyint nextafter rint signbit sinh trunc"""


def install() -> None:
    """Call it before targets load: they may import these by name."""
    import_module("triton.language.extra.cann.libdevice")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("triton.language")]
    for name in _NAMES.split():
        for module in modules:
            if hasattr(module, name):
                setattr(module, name, external(name))
