"""Library functions that reach Triton IR by name, for the interpreter to give them their meaning."""

from typing import Any

import triton.language as tl

AS_OP = "op:"  # Starts the symbol of a function that stands for a whole op.
_TESTS = ("signbit", "isnan", "isinf", "isfinited", "finitef")


def external(name: str) -> Any:
    """It takes floats of any type, and integers where the vendor's does."""

    def function(*arguments: Any, _builder: Any = None, _semantic: Any = None, **named: Any) -> Any:
        context = {"_semantic": _semantic} if _semantic else {"_builder": _builder}
        given = (*arguments, *named.values())
        operands = [tl.core.to_tensor(each, **context) for each in given]
        floats = [each.dtype for each in operands if each.dtype.is_floating()]
        if not floats and name != "pow":
            raise ValueError(f"{name} takes floats, not {operands[0].dtype}")
        typed = [each.dtype for each in given if isinstance(each, tl.tensor) and each.dtype in floats]  # No literal.
        dtype = max(typed or floats or [operands[0].dtype], key=lambda each: each.primitive_bitwidth)
        operands = [each.to(dtype, **context) for each in operands]
        meaning = (f"__hmf_{name if floats else 'powi'}", tl.int1 if name in _TESTS else dtype)
        return tl.core.extern_elementwise("", "", operands, {(dtype,) * len(operands): meaning}, True, **context)

    function.__name__ = name
    return tl.core.builtin(function)
