"""Says in coarse words what a program does. What is left of them in a reduced program is what its bug needs.

They are coarse so that two reductions of one bug agree: every address that is no sum of strided ranges is
"irregular", and the arithmetic that merely holds a program together has no trait at all.
"""

from collections import defaultdict
from collections.abc import Iterator

from fuzzer.programs.combiners import COMBINERS
from fuzzer.programs.evaluation import EVERY_OTHER, FACTS, Facts
from fuzzer.programs.slicing import bases, definitions
from fuzzer.programs.tree import (
    ACCESSES,
    APPROXIMATE,
    COMPARISONS,
    FLOATS,
    WRITES,
    Assign,
    Body,
    Branch,
    Expr,
    Loop,
    Program,
    Return,
    Statement,
    bodies,
    const,
    roots,
    statements,
)

Traits = frozenset[str]

# These alone are too common to be avoided, or to explain anything.
COMMON = FACTS | {"2-D", "3-D", "float", "int64", "narrow integer", "bool", "odd size", "axis of 1", "range start"}
# A reduction that is left with these beside all the needs of a known bug has most likely not found another.
INCIDENTAL = COMMON | {
    *("masked load", "masked write", "mask: irregular", "mask: scalar", "address: irregular", "on scalars", "advance"),
    *("while", "nested loops", "reset in a loop", "pointer: two buffers", "block: base has an offset"),
}

_LEAVES = ("const", "scalar", "buffer", "counter", "program_id", "num_programs", "arange", "var")
_SPREADS = ("full", "expand", "broadcast")
_GLUE = (*_LEAVES, *_SPREADS, *COMPARISONS, "+", "-", "*", "offset", "cast", "load", "store")
_LANE_BY_LANE = (
    "//",
    "%",
    "&",
    "|",
    "^",
    "<<",
    ">>",
    "~",
    "neg",
    "abs",
    "minimum",
    "maximum",
    "cdiv",
    "where",
    "choose",
)
_REARRANGEMENTS = ("reshape", "permute", "split", "join", "interleave")
_CARRIED = "carried by a loop"
_STRIDES = {2: EVERY_OTHER, -1: "address: negative stride"}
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


def traits(program: Program, facts: Facts | None = None) -> Traits:
    """With `facts`, also those of a run on some inputs."""
    return frozenset(_Survey(program, facts or {}).found)


class _Survey:
    """An expression's role is "value", "address" or "mask". A scalar within a tile's address or mask is a value."""

    def __init__(self, program: Program, facts: Facts) -> None:
        self.facts, self.defined = facts, definitions(program)
        self.found: set[str] = set()
        self._followed: set[tuple[str, str]] = set()
        self._set_within: defaultdict[str, set[str]] = defaultdict(set)
        self._control(program.body, set(), [])
        for statement in statements(program.body):
            if not isinstance(statement, Assign) or statement.value.op in WRITES:
                for root in roots(statement):
                    self._visit(root, "value")
            if isinstance(statement, Assign) and statement.value.op in WRITES:
                self.found.add("atomic: result used")

    def _control(self, body: Body, known: set[str], around: list[str]) -> None:
        carried: set[str] = set()  # By the loops of this body so far.
        for statement in body:
            for name in carried & _names_read(statement) if carried else ():
                self._set_within[name].add("used after a loop")
            if isinstance(statement, Assign):
                if statement.name in known and around:
                    self._set_within[statement.name].add(around[-1])
                    is_reset = around[-1] == _CARRIED and statement.name not in _names_read(statement)
                    self.found.update(["reset in a loop"] * is_reset)
                known.add(statement.name)
            elif isinstance(statement, Return):
                self.found.update(["early return"], ["return in a branch"] * bool(around))
            elif isinstance(statement, Branch):
                self.found.add("branch")
                for arm in bodies(statement):
                    self._control(arm, known, [*around, "set in a branch"])
            elif isinstance(statement, Loop) and statement.style == "tl.static_range":
                self.found.add("static loop")
                self._control(statement.body, known, around)
            elif isinstance(statement, Loop):
                self.found.update(["loop"], ["while"] * (statement.style == "while"))
                self.found.update(["nested loops"] * (_CARRIED in around))
                carried |= known & {each.name for each in statements(statement.body) if isinstance(each, Assign)}
                self._control(statement.body, known, [*around, _CARRIED])

    def _visit(self, node: Expr, role: str) -> None:
        self.found.update(self.facts.get(node, ()), _of_type(node))
        self.found.update(["call with two returns"] * (node.form == ("choose", True)))
        if node.op == "var":
            return self._follow(node, role)
        if node.op in ACCESSES:
            return self._access(node, role)
        if node.type.kind in ("pointer", "block"):
            return self._pointer(node)
        if role == "mask" and node.dtype == "bool":
            return self._mask(node)
        role = role if node.shape else "value"
        if role != "value" and not (self._is_linear(node) if role == "address" else self._is_range(node)):
            self.found.add(f"{role}: irregular")
        if role == "value" or node.op not in _LANE_BY_LANE:
            self.found.update(_of_op(node, role))
        for place, each in enumerate(node.args):
            is_condition = node.op == "where" and place == 0
            self._visit(each, "mask" if is_condition and each.shape else "value" if each.dtype == "bool" else role)
        return None

    def _follow(self, node: Expr, role: str) -> None:
        if (node.name, role) not in self._followed:
            self._followed.add((node.name, role))
            what = "pointer" if node.type.kind != "value" else role if node.shape else "value"
            if what == "mask" and self._set_within.get(node.name):
                self.found.add("mask: irregular")
            what = "range of a mask" if what == "mask" and node.dtype != "bool" else what
            self.found.update(f"{what}: {how}" for how in self._set_within.get(node.name, ()) if what != "value")
            for each in self.defined[node.name]:
                self._visit(each, role)

    def _is_uniform(self, node: Expr) -> bool:
        """Whether all its lanes are plainly equal."""
        if node.op == "var" and node.shape:
            return len(self.defined[node.name]) == 1 and self._is_uniform(self.defined[node.name][0])
        return not node.shape or (
            node.op in (*_SPREADS, "offset", "+", "*", "cast") and all(map(self._is_uniform, node.args))
        )

    def _is_linear(self, node: Expr) -> bool:
        uniform = list(map(self._is_uniform, node.args))
        if node.op == "*" and node.shape[-1] > 1:
            self.found.update(name for factor, name in _STRIDES.items() if const(factor) in node.args)
        is_scaled = (node.op == "*" and any(uniform)) or (node.op == "-" and uniform[1])
        return node.op in ("arange", "+", *_SPREADS) or is_scaled or _is_widening(node)

    def _is_range(self, node: Expr) -> bool:
        """Whether it is one range, or one number, that is only moved and spread."""
        if node.op == "var" and node.shape:
            return self._is_range(self.defined[node.name][0])
        is_moved = node.op == "+" and any(map(self._is_uniform, node.args))
        is_plain = node.op in ("arange", *_SPREADS) or is_moved or _is_widening(node)
        return not node.shape or (is_plain and all(map(self._is_range, node.args)))

    def _mask(self, node: Expr) -> None:
        op, role = node.op, "mask"
        is_bound = op in ("<", "<=", ">=", "==") and "int" in node.args[0].dtype and self._is_uniform(node.args[1])
        if not node.shape:
            self.found.add("mask: constant" if op == "const" else "mask: scalar")
            role = "value"
        elif is_bound and self._is_range(node.args[0]):
            self.found.update(["mask: lower bound"] * (op == ">="), ["mask: =="] * (op == "=="))
            self.found.update(["mask: scalar"] * self._is_uniform(node.args[0]))
        elif op in ("&", "and"):
            self.found.add("mask: and")
        elif op not in _SPREADS:
            self.found.update(["mask: irregular"], _of_op(node, role) if op not in _LANE_BY_LANE else ())
            role = "mask" if op in COMPARISONS else "value"
        for each in node.args:
            self._visit(each, role)

    def _is_reordered(self, block: Expr) -> bool:
        if block.op == "block":
            return list(block.attrs[1]) != sorted(block.attrs[1], reverse=True)
        return self._is_reordered(self.defined[block.name][0] if block.op == "var" else block.args[0])

    def _pointer(self, node: Expr) -> None:
        op = node.op
        if op == "block":
            self.found.update(["block: other order"] * self._is_reordered(node))
            self.found.update(["block: base has an offset"] * (node.args[0].op != "buffer"))
        if op in ("where", "choose"):
            self.found.add("pointer: chosen")
        elif op in _SPREADS or (op == "offset" and node.args[0].shape not in ((), node.shape)):
            self.found.add("pointer: broadcast")
        else:
            self.found.update(_of_op(node, "pointer"), ["pointer: rearranged"] * (op in _REARRANGEMENTS))
        for each in node.args:
            self._visit(each, "address" if op == "offset" else "value")

    def _access(self, node: Expr, role: str) -> None:
        pointer, *others = node.args
        self.found.update(_of_op(node, role), ["pointer: two buffers"] * (len(bases(pointer, self.defined)) > 1))
        if role != "value" and node.shape:
            self.found.update([f"{role}: irregular"], ["address: loaded"] * (role == "address"))
        self.found.update(["address: uniform"] * (node.type.lanes > 1 and self._is_uniform(pointer)))
        if node.op.startswith("block") and node.attrs[0]:
            self.found.add(f"block: boundary check{' in another order' * self._is_reordered(pointer)}")
            self.found.update(["block: unchecked axis"] * (len(node.attrs[0]) < len(node.shape)))
        mask = {"load": 0, "store": 1, "atomic": 1}.get(node.op, len(others))
        if others[mask:]:
            self.found.add("masked load" if node.op == "load" else "masked write")
        if node.op == "load" and others and others[1].op != "const":
            self.found.add("other: tile" if others[1].shape else "other: computed")
        self._visit(pointer, "address")
        for place, each in enumerate(others):
            if place == mask and not node.shape:
                self.found.add("mask: on a scalar")
            self._visit(each, "mask" if place == mask and node.shape else "value")


def _names_read(statement: Statement) -> set[str]:
    nodes = (node for each in statements((statement,)) for root in roots(each) for node in root.walk())
    return {node.name for node in nodes if node.op == "var"}


def _is_widening(node: Expr) -> bool:
    return node.op == "cast" and (node.args[0].dtype, node.dtype) == ("int32", "int64")


def _of_type(node: Expr) -> Iterator[str]:
    shape, dtype = node.shape, node.dtype
    if len(shape) > 1:
        yield from ("2-D", "3-D")[: len(shape) - 1]
    if 1 in shape and node.op in ("arange", "full", "block", "reshape", "extract_slice", "reduce", "store"):
        yield "axis of 1"
    if any(size & size - 1 for size in shape):
        yield "odd size"
    if node.op == "arange" and node.attrs[0]:
        yield "range start"
    if dtype in FLOATS:
        yield from ("float", *[dtype] * (dtype != "float32"))
    elif dtype in ("int8", "int16"):
        yield "narrow integer"
    elif dtype == "int64" or (dtype == "bool" and node.op == "buffer"):
        yield dtype


def _of_op(node: Expr, role: str) -> Iterator[str]:
    op = node.op
    if op in ("reduce", "scan"):
        how, axis, flag, _ = node.attrs
        yield from ["axis of 1"] * (node.args[0].shape[axis or 0] == 1)
        yield "arg-reduction" if how.startswith("arg") or how.endswith("paired") else op
        yield from ["custom combiner"] * (how in COMBINERS) + ["two operands", "three operands"][: len(node.args) - 1]
        yield from ["reversed scan"] * (op == "scan" and flag) + ["fold of bool"] * (node.args[0].dtype == "bool")
    elif op not in _GLUE and not (role != "value" and op in _REARRANGEMENTS):
        yield "strided slice" if op == "extract_slice" and node.attrs[1] > 1 else _NAMES.get(op, op)
        is_notable = op in (*APPROXIMATE, "div_rn", "sqrt_rn", "atomic", "cas", "clamp", "fma", "umulhi", "bitcast")
        yield from ["on scalars"] * (is_notable and not node.shape)
