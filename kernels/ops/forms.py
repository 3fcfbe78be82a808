"""Turns one row of an op table into a target: a name, a Triton expression, its torch meaning, its documented dtypes.

The expression's operands are `x`, `y` and `z`. Each row gets a kernel of its own, which loads them, evaluates the
expression and stores the result, with tiles so fixed that it compiles once for each dtype. See docs/kernels.md.
"""

import ast
import linecache
import math

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int32", "int8", "int16", "int64")
NUMBERS = (*FLOATS, *INTEGERS)
BITS = (*INTEGERS, "bool")
VALUES = (*NUMBERS, "bool")
# The columns of the vendor's table of supported ops.
DTYPES = (*VALUES, "uint32")
NON_FINITE = (math.nan, math.inf, -math.inf)
# After 3.2.0, triton-ascend moved its additions from `tl` and `tl.extra.ascend` to `tl.extra.cann`.
HAS_OLD_NAMES = hasattr(tl.extra, "ascend")
ON_ASCEND = HAS_OLD_NAMES or hasattr(tl.extra, "cann")

_OPERANDS = ("x", "y", "z")
_BLOCK = 128


def without(dtypes, *dropped):
    return tuple(dtype for dtype in dtypes if dtype not in dropped)


def outside(documented):
    """For `unsupported`. The vendor's table promises nothing of another compiler, which may refuse any dtype."""
    return lambda T: T not in documented or not ON_ASCEND


def numeric(dtype):
    """The type of arithmetic's result: triton-ascend computes with bool as int8."""
    return torch.int8 if dtype is torch.bool else dtype


def elementwise(name, expression, reference, documented, *, gives=None, **inputs):
    """An op on vectors of any length.

    `gives` is the result's dtype, or a function of `x`'s, which is the default. `inputs` replace or add to the usual
    specs. An expression may be a tuple of the op's variants, and then so is what the reference returns.
    """
    operands, variants = _operands(expression), _variants(expression)
    lines = [
        f"index = tl.program_id(0) * {_BLOCK} + tl.arange(0, {_BLOCK})",
        # Lanes past the end hold 1, for which every op is defined.
        *(f"{operand} = tl.load({operand}_ptr + index, mask=index < n, other=1)" for operand in operands),
        *(f"tl.store(out + {i} * n + index, {variant}, mask=index < n)" for i, variant in enumerate(variants)),
    ]
    kernel = _kernel(name, operands, lines)

    def launch(x, y=None, z=None):
        out = torch.empty((len(variants), len(x)), dtype=_result_dtype(gives, x), device=x.device)
        kernel[(triton.cdiv(len(x), _BLOCK),)](*(x, y, z)[: len(operands)], out, len(x))
        return out if len(variants) > 1 else out[0]

    usual = dict(N=Int(1, 8 * _BLOCK), **dict.fromkeys(operands, Tensor("N", "T")))
    _declare(name, launch, reference, documented, gives, usual | inputs)


def tiled(name, expression, reference, documented, result, *, gives=None, compare=None, **inputs):
    """An op on whole tiles, one for each of `N` programs, that gives a tile of the shape `result`.

    An operand has the shape "N 8 16", say, or lacks the `N` if all programs share it. `y_at` stands for the pointers to
    a copy of `y`'s tile, which the op may change. With no `result`, that copy is the result.
    """
    operands, variants, names = _operands(expression), _variants(expression), _names(expression)
    lines = [
        *(f"{operand}_at = {operand}_ptr + {_offsets(inputs[operand].shape)}" for operand in operands),
        *(f"{operand} = tl.load({operand}_at)" for operand in operands if operand in names),
    ]
    if result is None:
        lines.append(expression)
    else:
        sizes = [int(size) for size in result.split()]
        offsets = _offsets(f"N {result}")
        lines += [f"tl.store(out + {i * math.prod(sizes)} * n + {offsets}, {each})" for i, each in enumerate(variants)]
    kernel = _kernel(name, operands, lines)

    def launch(x, y=None, z=None):
        y = out = y.clone() if names & {"y_at", "y_ptr"} else y
        if result is not None:
            out = torch.empty((len(variants), len(x), *sizes), dtype=_result_dtype(gives, x), device=x.device)
        kernel[(len(x),)](*(x, y, z)[: len(operands)], out, len(x))
        return out if result is None or len(variants) > 1 else out[0]

    _declare(name, launch, reference, documented, gives, dict(N=Int(1, 8)) | inputs, compare)


def _declare(name, launcher, reference, documented, gives, inputs, compare=None):
    def expected(x, y=None, z=None):
        result = reference(*(_computable(each, gives) for each in (x, y, z) if each is not None))
        return (torch.stack(result) if isinstance(result, tuple) else result).to(_result_dtype(gives, x))

    launcher.__name__ = name
    inputs = dict(T=Choice(*DTYPES)) | inputs
    target(expected, inputs, compare=compare, unsupported=outside(documented))(launcher)


def _computable(operand, gives):
    """torch has little arithmetic on uint32, so it is done in int64, and wraps when it is cast back."""
    if operand.dtype is torch.uint32:
        return operand.long()
    return operand.to(numeric(operand.dtype)) if gives is numeric else operand


def _result_dtype(gives, x):
    return gives(x.dtype) if callable(gives) else gives or x.dtype


def _names(expression):
    return {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}


def _operands(expression):
    return [operand for operand in _OPERANDS if {operand, f"{operand}_at", f"{operand}_ptr"} & _names(expression)]


def _variants(expression):
    tree = ast.parse(expression, mode="eval").body
    return [ast.unparse(node) for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]


def _offsets(shape):
    """The source of the row-major offsets of this program's tile."""
    sizes = [int(size) for size in shape.removeprefix("N").split()]
    terms = [f"tl.program_id(0) * {math.prod(sizes)}"] if shape.startswith("N") else []
    for axis, size in enumerate(sizes):
        place = ", ".join(":" if other == axis else "None" for other in range(len(sizes)))
        terms.append(f"tl.arange(0, {size})[{place}] * {math.prod(sizes[axis + 1 :])}")
    return " + ".join(terms)


def _kernel(name, operands, lines):
    """Triton compiles source text, and caches by it, so the expression is written into the kernel and not passed."""
    parameters = [*(f"{operand}_ptr" for operand in operands), "out", "n"]
    source = f"def _{name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)
    file = f"<{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"__name__": __name__, "tl": tl, "_larger": _larger}
    if ON_ASCEND:
        scope["libdevice"] = (tl.extra.ascend if HAS_OLD_NAMES else tl.extra.cann).libdevice
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[f"_{name}"], do_not_specialize=parameters)


@triton.jit
def _larger(left, right):
    """For the rows that take a combining function. Its result is the same in any order."""
    return tl.maximum(left, right, propagate_nan=tl.PropagateNan.ALL).to(left.dtype)
