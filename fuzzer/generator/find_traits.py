"""Finds a kernel's traits."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from fuzzer.generator import tree
from fuzzer.generator.evaluation import EVERY_OTHER, Facts
from fuzzer.generator.find_operations import words
from fuzzer.generator.slicing import bases, definitions
from fuzzer.generator.traits import REARRANGEMENTS, SPREADS, Traits, detail, of_op, of_type, operation
from fuzzer.generator.tree import Assign, Body, Branch, Expr, Kernel, Loop, Return, Statement, const

_LANEWISE = ("//", "%", "&", "|", "^", "<<", ">>", "~", "neg", "abs", "minimum", "maximum", "cdiv", "where", "choose")
SITES = (*tree.ACCESSES, "reduce", "scan")  # The ops of which a run notes facts.
_CARRIED = "carried by a loop"
_STRIDES = {2: EVERY_OTHER, -1: "address: negative stride"}
# The compiler lowers each kind of access differently, so these traits have details.
_PLACED = ("address:", "mask:", "range of a mask:", "pointer:", "block:")
_PLACES = {
    **dict.fromkeys(("load", "block_load"), "a load"),
    **dict.fromkeys(("store", "block_store"), "a store"),
    **dict.fromkeys(("atomic", "cas"), "an atomic"),
    "where": "a where",
}


def traits(kernel: Kernel, facts: Facts | None = None) -> Traits:
    """With `facts`, also those of a run on some inputs."""
    return frozenset(_Survey(kernel, facts or {}).found)


def operations(kernel: Kernel) -> Traits:
    """Finer than `traits`, for the later passes: they rewrite each op for each kind of operand in its own way."""
    return frozenset(words(kernel))


def operation_traits(kernel: Kernel) -> Traits:
    """`operations` as traits: the op is the coarse one, and the type of its operands the detail."""
    found: set[str] = set()
    for word in operations(kernel):
        op, _, types = word.partition(" of ")
        is_typed = bool(types) and not types.startswith("a ")
        name = operation("compare" if op in ("<", "<=", ">", ">=") else op)
        found.update([name, detail(name, types)] if is_typed else [word])
    return frozenset(found)


def fact_traits(site: Expr, facts: Facts) -> list[str]:
    met = facts.get(site, ())
    return [*met, *(detail(each, _PLACES[site.op]) for each in met if each.startswith(_PLACED))]


class _Survey:
    """An expression's role is "value", "address" or "mask". A scalar within a tile's address or mask is a value."""

    def __init__(self, kernel: Kernel, facts: Facts) -> None:
        self.facts, self.defined = facts, definitions(kernel)
        self.found: set[str] = set()
        self._followed: set[tuple[str, str, str]] = set()
        self._place = ""
        self._outputs: set[str] = set()
        self._set_within: defaultdict[str, set[str]] = defaultdict(set)
        self._control(kernel.body, set(), [])
        for statement in tree.statements(kernel.body):
            if not isinstance(statement, Assign) or statement.value.op in tree.WRITES:
                for root in tree.roots(statement):
                    self._visit(root, "value")
            if isinstance(statement, Assign) and statement.value.op in tree.WRITES:
                self._note(["atomic: result used"])
        self._note(["two outputs"] * (len(self._outputs) > 1))

    def _note(self, *groups: Iterable[str], only_details: bool = False) -> None:
        for trait in itertools.chain(*groups):
            self.found.update([trait] * (not only_details))
            if self._place and trait.startswith(_PLACED):
                self.found.add(detail(trait, self._place))

    def _control(self, body: Body, known: set[str], around: list[str]) -> None:
        carried: set[str] = set()  # By the loops of this body so far.
        for statement in body:
            for name in carried & _names_read(statement) if carried else ():
                self._set_within[name].add("used after a loop")
            if isinstance(statement, Assign):
                if statement.name in known and around:
                    self._set_within[statement.name].add(around[-1])
                    is_reset = around[-1] == _CARRIED and statement.name not in _names_read(statement)
                    self._note(["reset in a loop"] * is_reset)
                known.add(statement.name)
            elif isinstance(statement, Return):
                self._note(["early return"], ["return in a branch"] * bool(around))
            elif isinstance(statement, Branch):
                self._note(["branch"])
                for arm in tree.bodies(statement):
                    self._control(arm, known, [*around, "set in a branch"])
            elif isinstance(statement, Loop) and statement.style == "tl.static_range":
                self._note(["static loop"])
                self._control(statement.body, known, around)
            elif isinstance(statement, Loop):
                self._note(["loop"], ["while"] * (statement.style == "while"))
                self._note(["nested loops"] * (_CARRIED in around), ["unrolled loop"] * (statement.style == "unrolled"))
                self._note(["parallel loop"] * (statement.style == "tl.parallel"))
                carried |= known & {each.name for each in tree.statements(statement.body) if isinstance(each, Assign)}
                self._control(statement.body, known, [*around, _CARRIED])

    def _visit(self, node: Expr, role: str) -> None:
        outer = self._place
        if node.op in tree.ACCESSES or (node.op == "where" and role == "value"):
            self._note(_of_index(node, role))
            self._place = _PLACES[node.op]
        self._look_at(node, role)
        self._place = outer

    def _look_at(self, node: Expr, role: str) -> None:
        self._note(of_type(node))
        self.found.update(fact_traits(node, self.facts) if node.op in SITES else ())
        if node.op == "arange" and node.attrs[0]:
            self._note([f"{role}: range start"], only_details=True)
        self._note(["call with two returns"] * (node.form == ("choose", True)))
        if node.op == "var":
            return self._follow(node, role)
        if node.op in tree.ACCESSES:
            return self._access(node, role)
        if node.type.kind in tree.ADDRESSES:
            return self._pointer(node)
        if role == "mask" and node.dtype == "bool":
            return self._mask(node)
        role = role if node.shape else "value"
        if role != "value" and not (self._is_linear(node) if role == "address" else self._is_range(node)):
            self._note([f"{role}: irregular"])
        if role == "value" or node.op not in _LANEWISE:
            self._note(of_op(node, role))
        for place, each in enumerate(node.args):
            is_condition = node.op == "where" and place == 0
            self._visit(each, "mask" if is_condition and each.shape else "value" if each.dtype == "bool" else role)
        return None

    def _follow(self, node: Expr, role: str) -> None:
        if (node.name, role, self._place) not in self._followed:
            self._followed.add((node.name, role, self._place))
            what = "pointer" if node.type.kind != "value" else role if node.shape else "value"
            if what == "mask" and self._set_within.get(node.name):
                self._note(["mask: irregular"])
            what = "range of a mask" if what == "mask" and node.dtype != "bool" else what
            self._note(f"{what}: {how}" for how in self._set_within.get(node.name, ()) if what != "value")
            for each in self.defined[node.name]:
                self._visit(each, role)

    def _is_uniform(self, node: Expr) -> bool:
        """Whether all its lanes are plainly equal."""
        if node.op == "var" and node.shape:
            return len(self.defined[node.name]) == 1 and self._is_uniform(self.defined[node.name][0])
        keeps_uniform = node.op in (*SPREADS, "offset", "+", "*", "cast")
        return not node.shape or (keeps_uniform and all(map(self._is_uniform, node.args)))

    def _is_linear(self, node: Expr) -> bool:
        uniform = list(map(self._is_uniform, node.args))
        if node.op == "*" and node.shape[-1] > 1:
            self._note(name for factor, name in _STRIDES.items() if const(factor) in node.args)
        is_scaled = (node.op == "*" and any(uniform)) or (node.op == "-" and uniform[1])
        return node.op in ("arange", "+", *SPREADS, *tree.HINTS) or is_scaled or _is_widening(node)

    def _is_range(self, node: Expr) -> bool:
        """Whether it is one range, or one number, that is only moved and spread."""
        if node.op == "var" and node.shape:
            return self._is_range(self.defined[node.name][0])
        is_moved = node.op == "+" and any(map(self._is_uniform, node.args))
        is_plain = node.op in ("arange", *SPREADS, *tree.HINTS) or is_moved or _is_widening(node)
        return not node.shape or (is_plain and all(map(self._is_range, node.args)))

    def _mask(self, node: Expr) -> None:
        op, role = node.op, "mask"
        is_bound = op in ("<", "<=", ">=", "==") and "int" in node.args[0].dtype and self._is_uniform(node.args[1])
        if not node.shape:
            self._note(["mask: constant" if op == "const" else "mask: scalar"])
            role = "value"
        elif is_bound and self._is_range(node.args[0]):
            self._note(["mask: lower bound"] * (op == ">="), ["mask: =="] * (op == "=="))
            self._note(["mask: scalar"] * self._is_uniform(node.args[0]))
        elif op in ("&", "and"):
            self._note(["mask: and"])
        elif op not in SPREADS:
            self._note(["mask: irregular"], of_op(node, role) if op not in _LANEWISE else ())
            role = "mask" if op in tree.COMPARISONS else "value"
        for each in node.args:
            self._visit(each, role)

    def _is_reordered(self, block: Expr) -> bool:
        if block.op == "descriptor":
            return False
        if block.op == "block":
            return list(block.attrs[1]) != sorted(block.attrs[1], reverse=True)
        return self._is_reordered(self.defined[block.name][0] if block.op == "var" else block.args[0])

    def _pointer(self, node: Expr) -> None:
        op = node.op
        if op == "buffer" and node.attrs[1] == "output":
            self._outputs.add(node.name)
        if op in ("block", "descriptor"):
            self._note(["block: other order"] * self._is_reordered(node))
            self._note(["block: base has an offset"] * (node.args[0].op != "buffer"))
        if op == "offset" and node.args[1].dtype in tree.UNSIGNED:
            self._note(["address: unsigned"])
        if op == "via_integer":
            self._note(["pointer: with an offset to an integer"] * (node.args[0].op != "buffer"), only_details=True)
        if op in ("where", "choose"):
            self._note(["pointer: chosen"])
        elif op in SPREADS or (op == "offset" and node.args[0].shape not in ((), node.shape)):
            self._note(["pointer: broadcast"])
        else:
            self._note(of_op(node, "pointer"), ["pointer: rearranged"] * (op in REARRANGEMENTS))
        for each in node.args:
            self._visit(each, "address" if op in ("offset", "via_integer") else "value")

    def _access(self, node: Expr, role: str) -> None:
        pointer, *others = node.args
        self._note(of_op(node, role), ["pointer: two buffers"] * (len(bases(pointer, self.defined)) > 1))
        if node.shape and node.type.lanes == 1:
            self._note(["address: one lane"], only_details=True)
        self._note(["address: uniform"] * (node.type.lanes > 1 and self._is_uniform(pointer)))
        if node.op.startswith("block") and node.attrs[0]:
            self._note([f"block: boundary check{' in another order' * self._is_reordered(pointer)}"])
            self._note(["block: unchecked axis"] * (len(node.attrs[0]) < len(node.shape)))
        mask = {"load": 0, "store": 1, "atomic": 1}.get(node.op, len(others))
        if others[mask:]:
            self._note(["masked load" if node.op == "load" else "masked write"])
        if node.form == ("load", "careless"):
            self._note(["other: none"])
        elif node.op == "load" and others and others[1].op != "const":
            self._note(["other: tile" if others[1].shape else "other: computed"])
        self._visit(pointer, "address")
        for place, each in enumerate(others):
            if place == mask and not node.shape:
                self._note(["mask: on a scalar"])
            self._visit(each, "mask" if place == mask and node.shape else "value")


def _of_index(access: Expr, role: str) -> list[str]:
    """What it means that an access's result serves in another's address or mask."""
    if role == "value" or not access.shape:
        return []
    return [f"{role}: irregular", *["address: loaded"] * (role == "address")]


def _names_read(statement: Statement) -> set[str]:
    return {node.name for node in Kernel((statement,)).nodes() if node.op == "var"}


def _is_widening(node: Expr) -> bool:
    return node.op == "cast" and (node.args[0].dtype, node.dtype) == ("int32", "int64")
