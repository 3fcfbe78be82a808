"""The words for what a kernel does. What is left of them in a reduced kernel is what its bug needs.

Coarse traits name a bug, so two reductions of it must agree on them: every address that is no sum of strided ranges
is "irregular", and the arithmetic that merely holds a kernel together has no trait at all. A detail says in which
kind of access a trait was met, and a mark what the compiler made of the kernel.
"""

from collections.abc import Iterator

from fuzzer.generator.combiners import COMBINERS
from fuzzer.generator.evaluation import FACTS, NOT_FINITE
from fuzzer.generator.tree import APPROXIMATE, COMPARISONS, FLOATS, LIBRARY, UNSIGNED, Expr

Traits = frozenset[str]

_MARK = "compiler: "
# The reducer takes each of these away in one step that leaves all else as it is, so one that is left is needed.
_SEPARABLE = {"3-D", "odd size", "float", "int64", "narrow integer", "bool", NOT_FINITE}
# These alone are too common to be avoided, or to explain anything.
COMMON = FACTS | _SEPARABLE | {"2-D", "axis of 1", "range start"}
# A reduction that is left with these beside all the needs of a known bug has most likely not found another.
INCIDENTAL = (COMMON - _SEPARABLE) | {
    *("masked load", "masked write", "mask: irregular", "mask: scalar", "address: irregular", "on scalars", "advance"),
    *("while", "nested loops", "reset in a loop", "pointer: two buffers", "block: base has an offset"),
    *("mask: used after a loop", "random numbers"),
    *("op: cast", "op: compare", "op: +", "op: *", "op: -"),
}

SHAPES = {"2-D", "3-D", "axis of 1", "odd size", "large tile", "two outputs"}
WIDTHS = {"narrow integer", "int64", "float16", "bfloat16"}

_LABELS = {"odd size": "a size that is no power of two", "range start": "a range that does not start at 0"}

SPREADS = ("full", "expand", "broadcast")
LARGE_TILE = 1024  # More lanes than this.
REARRANGEMENTS = ("reshape", "permute", "split", "join", "interleave")
_LEAVES = ("const", "scalar", "buffer", "counter", "program_id", "num_programs", "arange", "var")
_WITHOUT_TRAIT = (*_LEAVES, *SPREADS, *COMPARISONS, "+", "-", "*", "offset", "cast", "load", "store")
_NAMES = {
    **dict.fromkeys(("block", "block_load", "block_store"), "block pointer"),
    **dict.fromkeys(("minimum", "maximum"), "minimum or maximum"),
    **dict.fromkeys(("&", "|", "^", "~", "and", "or"), "bitwise op"),
    **dict.fromkeys(("<<", ">>"), "shift"),
    **dict.fromkeys(("//", "%", "/", "cdiv"), "division"),
    **dict.fromkeys(("join", "interleave"), "join"),
    "choose": "where",
    "cas": "atomic_cas",
    "recast": "pointer: cast",
    "via_integer": "pointer: from an integer",
}


def label(trait: str) -> str:
    """For people. IDs hash the trait itself, so only its label may be reworded."""
    return _LABELS.get(trait, trait)


def detail(trait: str, place: str) -> str:
    return f"{trait} (in {place})"


def operation(name: str) -> str:
    """Only a failure at the last stage has these among its needs."""
    return f"op: {name}"


def is_operation(trait: str) -> bool:
    return trait.startswith(operation(""))


def mark(evidence: str) -> str:
    return _MARK + evidence


def marks(present: Traits) -> Traits:
    return frozenset(each for each in present if each.startswith(_MARK))


def details(present: Traits, of: Traits) -> Traits:
    return frozenset(each for each in present - of if each.rpartition(" (in ")[0] in of)


def coarse(present: Traits) -> Traits:
    return frozenset(each for each in present if not (each.startswith(_MARK) or each.endswith(")")))


def of_type(node: Expr) -> Iterator[str]:
    shape, dtype = node.shape, node.dtype
    if len(shape) > 1:
        yield from ("2-D", "3-D")[: len(shape) - 1]
    if 1 in shape and node.op in ("arange", "full", "block", "reshape", "extract_slice", "reduce", "store"):
        yield "axis of 1"
    if any(size & size - 1 for size in shape):
        yield "odd size"
    if node.type.lanes > LARGE_TILE:
        yield "large tile"
    if node.op == "arange" and node.attrs[0]:
        yield "range start"
    if dtype in FLOATS:
        yield from ("float", *[dtype] * (dtype != "float32"))
    elif dtype in UNSIGNED:
        yield "unsigned"
    elif dtype in ("int8", "int16"):
        yield "narrow integer"
    elif dtype == "int64" or (dtype == "bool" and node.op == "buffer"):
        yield dtype


def of_op(node: Expr, role: str) -> Iterator[str]:
    op = node.op
    if op in ("reduce", "scan"):
        how, axis, flag, _ = node.attrs
        yield from ["axis of 1"] * (node.args[0].shape[axis or 0] == 1)
        yield "arg-reduction" if how.startswith("arg") or how.endswith("paired") else op
        yield from ["custom combiner"] * (how in COMBINERS) + ["two operands", "three operands"][: len(node.args) - 1]
        yield from ["no tie-break"] * how.endswith("untied")
        yield from ["reversed scan"] * (op == "scan" and flag) + ["fold of bool"] * (node.args[0].dtype == "bool")
    elif op in ("rand", "randint"):
        yield from ("random numbers", "umulhi", "unsigned")  # Triton builds them on that product.
    elif op not in _WITHOUT_TRAIT and not (role != "value" and op in REARRANGEMENTS):
        yield "strided slice" if op == "extract_slice" and node.attrs[1] > 1 else _NAMES.get(op, op)
        is_notable = op in (*APPROXIMATE, "div_rn", "sqrt_rn", "atomic", "cas", "clamp", "fma", "umulhi", "bitcast")
        yield from ["on scalars"] * ((is_notable or op in LIBRARY) and not node.shape)
        yield from ["atomic: sem and scope"] * (op in ("atomic", "cas") and len(node.attrs) > 1)
