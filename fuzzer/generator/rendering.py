"""Writes a kernel as Triton source that means the same to triton-ascend 3.2.0 and to upstream Triton."""

import ast
import math
from collections.abc import Iterator

from fuzzer.dtypes import DTYPES
from fuzzer.generator import tree
from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.tree import Assign, Body, Branch, Effect, Expr, Kernel, Loop, Return, const
from fuzzer.generator.vetting import LIBDEVICE

KERNEL = "kernel"
_NARROW = ("bool", "int8", "int16", "uint8", "uint16", "float16", "bfloat16")
# Releases differ in whether these widen a narrow type.
_MAY_WIDEN = ("reduce", "scan", "minimum", "maximum", "clamp", "%", "/", "sort", "flip", "topk")
# Given only Python numbers, the others would compute as Python does, or not at all.
_TAKE_NUMBERS = (
    *(
        "+",
        "-",
        "*",
        *tree.COMPARISONS,
        "where",
        "minimum",
        "maximum",
        "clamp",
        "cast",
        "full",
        "offset",
        "load",
        "store",
    ),
    *("atomic", "block", "descriptor", "advance", "extract_slice", "insert_slice", "get_element", "via_integer"),
)
# The hints that are statements. In a function of its own, each stays with the value that it is about.
_HINTS = {
    "assume": "def assumed(value, fact):\n    tl.assume(fact)",
    "multibuffer": "def buffered(value):\n    tl.multibuffer(value, 2)",
    "debug_barrier": "def fenced(value):\n    tl.debug_barrier()",
}
_CALLS = {
    "assume": "assumed",
    "multibuffer": "buffered",
    "debug_barrier": "fenced",
    **{name: f"{LIBDEVICE}.{name}" for name in tree.LIBRARY},
}


def kernel_source(kernel: Kernel) -> str:
    """The kernel, after the combiners that it calls."""
    used = {node.attrs[0] for node in kernel.nodes() if node.op in ("reduce", "scan")} & COMBINERS.keys()
    functions = [
        f"def combine_{name}({each.parameters}):\n    return {each.returns}"
        for name, each in COMBINERS.items()
        if name in used
    ]
    if any(node.form == ("choose", True) for node in kernel.nodes()):
        functions.append("def pick(first, a, b):\n    if first:\n        return a\n    return b")
    ops = {node.op for node in kernel.nodes()}
    functions += [f"{text}\n    return value" for op, text in _HINTS.items() if op in ops]
    constexprs = {each.name for each in kernel.parameters() if each.op == "scalar" and each.attrs[3]}
    parameters = [each.name + ": tl.constexpr" * (each.name in constexprs) for each in kernel.parameters()]
    text = "\n".join([f"def {KERNEL}({', '.join(parameters)}):", *_indented(kernel.body)])
    # Every operand is written in brackets, and Python knows which of them are needed.
    return "\n\n\n".join(f"@triton.jit\n{each}" for each in [*functions, ast.unparse(ast.parse(text))])


def line_count(kernel: Kernel) -> int:
    """Of the kernel's body."""
    return sum(1 for _ in _lines(kernel.body))


def _indented(body: Body) -> list[str]:
    return [f"    {line}" for line in [*_lines(body)] or ["pass"]]


def _lines(body: Body) -> Iterator[str]:
    for statement in body:
        match statement:
            case Assign(name, Expr("atomic", _, (_, _, mask)) as value):
                yield f"{name} = tl.where({_text(mask)}, {_text(value)}, {_text(const(0, value.dtype))})"
            case Assign(name, Expr("+" | "offset", _, (Expr("var", _, _, (first,)), step)) as value) if first == name:
                yield f"{name} {value.attrs[0] if value.attrs else '+'}= {_text(step)}"
            case Assign(name, value):
                yield f"{name} = {_text(value)}"
            case Effect(value):
                yield _text(value)
            case Return(Expr("const", _, _, (True,))):
                yield "return"
            case Return(condition):
                yield from (f"if {_text(condition)}:", "    return")
            case Branch(condition, then, otherwise):
                yield from (f"if {_condition(condition)}:", *_indented(then))
                yield from ("else:", *_indented(otherwise)) if otherwise else ()
            case Loop("while", counter, start, end, step, inner, guard):
                test = f"({counter} {'>' if step.op == 'const' and step.attrs[0] < 0 else '<'} {_text(end)})"
                yield from (f"{counter} = {_text(start)}", f"while {test}{f' & {_text(guard)}' if guard else ''}:")
                yield from (f"    {line}" for line in (*_lines(inner), f"{counter} += {_text(step)}"))
            case Loop(style, counter, start, end, step, inner):
                bounds = [start, end, step] if step != const(1) else [start, end] if start != const(0) else [end]
                listed = ", ".join(map(_text, bounds))
                steps = f"tl.range({listed}, loop_unroll_factor=2)" if style == "unrolled" else f"{style}({listed})"
                yield from (f"for {counter} in {steps}:", *_indented(inner))


def _condition(node: Expr) -> str:
    """An integer stands for itself, as people write it."""
    return _text(node.args[0] if node.op == "cast" and node.args[0].dtype == "int32" else node)


def _dtype(name: str) -> str:
    return "tl.int1" if name == "bool" else f"tl.{name}"


def _number(node: Expr) -> str:
    (value,) = node.attrs
    return repr(value) if math.isfinite(value) else f"float('{value}')"


def _tuple(texts: list[str]) -> str:
    return f"({', '.join(texts)},)"


def _text(node: Expr) -> str:
    text = _call(node, _operands(node))
    is_loose = node.op in _MAY_WIDEN or (node.op == "load" and node.dtype == "bool")  # Ascend loads a bool as int8.
    return f"{text}.to({_dtype(node.dtype)})" if is_loose and node.dtype in _NARROW else f"({text})"


def _operands(node: Expr) -> list[str]:
    texts = list(map(_text, node.args))
    is_infix = node.op in (*tree.ARITHMETIC, *tree.COMPARISONS)
    has_tensor = not all(each.is_static for each in node.args)
    for place, each in enumerate(node.args):
        # A bare number takes the type of the tensor that it meets.
        is_beside_tensor = is_infix and node.args[1 - place].dtype == each.dtype and node.args[1 - place].op != "const"
        # triton-ascend 3.2.0 takes no number on the left of these, and Python's bools do not wrap.
        is_typed = place == 0 and (node.op in ("&", "|", "^") or (node.op in tree.ARITHMETIC and node.dtype == "bool"))
        if is_typed:
            is_beside_tensor = has_tensor = False
        if each.op == "const" and (is_beside_tensor or node.op in ("full", "load", "store", "atomic")):
            texts[place] = f"({_number(each)})"
        takes_number = node.op in _TAKE_NUMBERS or (is_infix and (has_tensor or place == 1))
        # triton-ascend 3.2.0 takes a plain False for no mask.
        takes_number &= not is_typed and (node.op, place) != ("atomic", 2)
        if each.is_static and not (
            takes_number or (node.op, place) in (("cdiv", 1), ("choose", 0), ("rand", 0), ("randint", 0))
        ):
            texts[place] = f"tl.cast({texts[place]}, {_dtype(each.dtype)})"
    return texts


def _call(node: Expr, args: list[str]) -> str:
    listed, dtype = ", ".join(args), _dtype(node.dtype)
    match node.form:
        case ("const", _):
            return _number(node) if node.is_static else f"tl.full((), {_number(node)}, {dtype})"
        case ("var" | "counter" | "buffer" | "scalar", name, *_):
            return str(name)
        case ("program_id" | "num_programs", axis):
            return f"tl.{node.op}({axis})"
        case ("arange", start):
            return f"tl.arange({start}, {start + node.shape[0]})"
        case ("offset", sign) | (sign,) if sign in (*tree.ARITHMETIC, *tree.COMPARISONS, "and", "or"):
            return f"({args[0]} {sign} {args[1]})"
        case ("neg" | "~",):
            return f"{'-' if node.op == 'neg' else '~'}{args[0]}"
        case ("minimum" | "maximum", True):
            return f"tl.{node.op}({listed}, propagate_nan=tl.PropagateNan.ALL)"
        case ("choose", True):
            return f"pick({listed})"
        case ("choose", *_):
            return f"{args[1]} if {args[0]} else {args[2]}"
        case ("cast", _):
            return f"tl.cast({listed}, {dtype})" if node.args[0].is_static else f"{listed}.to({dtype})"
        case ("bitcast", _):
            return f"{listed}.to({dtype}, bitcast=True)"
        case ("saturate", _):
            return f"tl.cast({listed}, {dtype}, overflow_mode='saturate')"
        case ("cast_toward_zero", _):
            return f"{listed}.to({dtype}, fp_downcast_rounding='rtz')"
        case ("multiple_of", factor, is_contiguous):
            hinted = f"tl.multiple_of({listed}, {[factor] * len(node.shape) if node.shape[1:] else factor})"
            return f"tl.max_contiguous({hinted}, {factor})" if is_contiguous else hinted
        case ("histogram" | "topk", shape):
            return f"tl.{node.op}({listed}, {shape[-1]})"
        case ("recast", _):
            return f"{listed}.to(tl.pointer_type({dtype}))"
        case ("via_integer",):
            moved = f" + {args[1]} * {DTYPES[node.dtype].itemsize}" * (node.args[1] != const(0))
            return f"({args[0]}.to(tl.int64){moved}).to(tl.pointer_type({dtype}))"
        case ("full", shape):
            return f"tl.full({shape}, {listed}, {dtype})"
        case ("expand", kept):
            return f"{listed}[{', '.join(':' if each else 'None' for each in kept)}]"
        case ("broadcast" | "reshape" | "permute", sizes):
            return f"tl.{node.op.replace('broadcast', 'broadcast_to')}({listed}, {sizes})"
        case ("flip" | "gather", axis):
            return f"tl.{node.op}({listed}, {axis})"
        case ("sort", axis, is_descending):
            return f"tl.sort({listed}, {axis}{', descending=True' * is_descending})"
        case ("split", half):
            return f"tl.split({listed})[{half}]"
        case ("cat",):
            return f"tl.cat({listed}, can_reorder=True)"
        case ("extract_slice", shape, step):
            return f"tl.extract_slice({args[0]}, {_tuple(args[1:])}, {shape}, {(step, *[1] * (len(shape) - 1))})"
        case ("insert_slice",):
            shape = node.args[1].shape
            return f"tl.insert_slice({args[0]}, {args[1]}, {_tuple(args[2:])}, {shape}, {(1,) * len(shape)})"
        case ("get_element",):
            return f"tl.get_element({args[0]}, {_tuple(args[1:])})"
        case ("reduce" | "scan", *_):
            return _fold(node, args)
        case ("dot",) if node.dtype == "int32":
            return f"tl.dot({listed}, out_dtype=tl.int32)"
        case ("dot",) if node.args[0].dtype == "float32":
            return f"tl.dot({listed}, input_precision='ieee')"
        case (
            "load" | "store" | "atomic" | "cas" | "block" | "descriptor" | "advance" | "block_load" | "block_store",
            *_,
        ):
            return _access(node, args)
    return f"{_CALLS.get(node.op) or f'tl.{node.op}'}({listed})"


def _fold(node: Expr, args: list[str]) -> str:
    how, axis, flag, result = node.attrs
    options = (", keep_dims=True" if node.op == "reduce" else ", reverse=True") * flag
    if how in COMBINERS:
        function = "tl.reduce" if node.op == "reduce" else "tl.associative_scan"
        if len(args) == 1:
            return f"{function}({args[0]}, {axis}, combine_{how}{options})"
        return f"{function}({_tuple(args)}, {axis}, combine_{how}{options})[{result}]"
    match how.split():
        case [name, "untied"]:
            return f"tl.{name}({args[0]}, {axis}, tie_break_left=False{options})"
        case [name, "paired"]:
            index = int(name.startswith("arg"))
            return f"tl.{name.removeprefix('arg')}({args[0]}, {axis}, return_indices=True{options})[{index}]"
    return f"tl.{how}({args[0]}, {axis}{options})"


def _order(*order: str) -> str:
    return "".join(f", {name}='{value}'" for name, value in zip(("sem", "scope"), order, strict=False))


def _access(node: Expr, args: list[str]) -> str:
    match node.form:
        case ("load",):
            return f"tl.load({args[0]}, mask={args[1]}, other={args[2]})" if args[1:] else f"tl.load({args[0]})"
        case ("load", filling):
            loaded = f"tl.load({args[0]}, mask={args[1]}{', care_padding=False' * (filling == 'careless')})"
            return f"tl.where({args[1]}, {loaded}, {_text(node.args[2])})"
        case ("store" | "atomic", *how):
            mask = "".join(f", mask={each}" for each in args[2:])
            return f"tl.{'_'.join([node.op, *how[:1]])}({args[0]}, {args[1]}{mask}{_order(*how[1:])})"
        case ("cas", *order):
            return f"tl.atomic_cas({', '.join(args)}{_order(*order)})"
        case ("block", shape, order):
            groups = [_tuple(args[start : start + len(shape)]) for start in range(1, len(args), len(shape))]
            return f"tl.make_block_ptr({args[0]}, {', '.join(groups)}, {shape}, {order})"
        case ("advance",):
            return f"tl.advance({args[0]}, {_tuple(args[1:])})"
        case ("descriptor", shape):
            rank = len(shape)
            sizes, strides = ", ".join(args[1 : 1 + rank]), ", ".join([*args[1 + rank : -rank], "1"])
            return f"tl.make_tensor_descriptor({args[0]}, [{sizes}], [{strides}], {list(shape)})"
        case _ if node.args[0].op == "descriptor":
            offsets = f"[{', '.join(map(_text, node.args[0].args[-len(node.shape) :]))}]"
            if args[1:]:
                return f"tl.store_tensor_descriptor({args[0]}, {offsets}, {args[1]})"
            # triton-ascend 3.2.0 gives the result a type of another class, which `tl.store` refuses.
            return f"tl.reshape(tl.load_tensor_descriptor({args[0]}, {offsets}), {node.shape})"
    checked, *padding = node.attrs
    options = [f"boundary_check={checked}", *(f"padding_option='{each}'" for each in padding)] if checked else []
    return f"tl.{node.op.removeprefix('block_')}({', '.join([*args, *options])})"
