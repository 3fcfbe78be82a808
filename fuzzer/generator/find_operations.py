"""Names each op with the kind of its operands, such as ">> of unsigned". IDs hash these words too."""

from collections.abc import Iterator

from fuzzer.generator import tree
from fuzzer.generator.slicing import Definitions, definitions
from fuzzer.generator.traits import SPREADS
from fuzzer.generator.tree import Assign, Body, Branch, Expr, Kernel, Loop, const

_LOADS = ("load", "block_load")
_UNNAMED = (*SPREADS, *_LOADS, "store", "block_store")
# Unless they work on loaded data, these only make up addresses and masks.
_ADDRESSING = ("+", "-", "*", "&", "cast", *tree.COMPARISONS)
_SYNONYMS = {"and": "&", "or": "|", "choose": "where", "interleave": "join", "cas": "atomic cas"}


def words(kernel: Kernel) -> Iterator[str]:
    defined = definitions(kernel)
    for node in set(kernel.nodes()):
        if node.args and node.op not in _UNNAMED and node.type.kind not in tree.ADDRESSES:
            yield from _of_op(node, defined)
        if node.op == "dot":
            yield from _of_dot(node, defined)
        if node.op in tree.WRITES and any(each.op == "dot" for each in _behind(node.args[1], defined)):
            yield from ["dot stored with a stride"] * (
                node.args[1].shape[-1:] != (1,) and _is_strided(node.args[0], defined)
            )
            yield from ["dot stored under a mask"] * _is_masked(node)
    yield from _of_control(kernel.body, set(), "")


def _kind(dtype: str) -> str:
    return "unsigned" if dtype in tree.UNSIGNED else dtype


def _of_op(node: Expr, defined: Definitions) -> Iterator[str]:
    op, operand = node.op, node.args[node.op in ("where", "choose")]
    is_addressing = operand.dtype in tree.INDICES or (op, operand.dtype) == ("&", "bool")
    is_addressing &= op in _ADDRESSING and node.dtype in (*tree.INDICES, "bool")
    if is_addressing and not any(each.op in _LOADS for each in _behind(node, defined)):
        return
    if op in ("reduce", "scan"):
        op = f"{op} {node.attrs[0].split()[0]}"
    elif op == "atomic":
        op = f"{op} {node.attrs[0]}"
    result = f" to {_kind(node.dtype)}" * (op in ("cast", "saturate", "cast_toward_zero"))
    # The sign alone is no op: the compiler's integers have none.
    if op != "cast" or operand.dtype.removeprefix("u") != node.dtype.removeprefix("u"):
        yield f"{_SYNONYMS.get(op, op)} of {_kind(operand.dtype)}{result}"


def _of_dot(dot: Expr, defined: Definitions) -> Iterator[str]:
    yield from ["dot with an accumulator"] * (len(dot.args) > 2)
    for node in (each for operand in dot.args[:2] for each in _behind(operand, defined)):
        yield from ["dot of a dot"] * (node.op == "dot")
        if node.op in _LOADS and len(node.shape) > 1:
            yield from ["dot of a strided load"] * _is_strided(node.args[0], defined)
            yield from ["dot of a masked load"] * _is_masked(node)
            is_filled = node.op == "load" and node.args[2:] not in ((), (const(0, node.dtype),))
            yield from ["dot of a load whose other is not 0"] * is_filled


def _of_control(body: Body, known: set[str], within: str) -> Iterator[str]:
    for statement in body:
        nodes = (node for root in tree.roots(statement) for node in root.walk())
        if within and any(node.op == "dot" for node in nodes):
            yield f"dot in {'a branch' if within == 'if' else 'a loop'}"
        if isinstance(statement, Assign):
            if within and statement.name in known and statement.value.shape and statement.value.type.kind == "value":
                yield f"tile carried by {within}"
            known.add(statement.name)
        elif isinstance(statement, Branch | Loop):
            style = statement.style if isinstance(statement, Loop) else "if"
            inner = style if style in ("if", "while") else within if style == "tl.static_range" else "for"
            for each in tree.bodies(statement):
                yield from _of_control(each, set(known), inner)


def _behind(node: Expr, defined: Definitions) -> set[Expr]:
    """Itself, and what its lanes are computed from, as far back as the loads."""
    found, pending = set(), [node]
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += defined[each.name] if each.op == "var" else () if each.op in tree.ACCESSES else each.args
    return found


def _is_masked(access: Expr) -> bool:
    if access.op.startswith("block"):
        return bool(access.attrs[0])
    return access.op != "cas" and len(access.args) > 2


def _is_strided(address: Expr, defined: Definitions) -> bool:
    """Whether its text fails to show that the lanes of a row are adjacent."""
    match address.op:
        case "var":
            return _is_strided(defined[address.name][0], defined)
        case "arange" | "descriptor":
            return False
        case "block":
            return address.args[2 * len(address.shape)] != const(1)
        case "offset" | "+":
            return all(_is_strided(each, defined) for each in address.args)
        case "expand" if not address.attrs[0][-1]:
            return True
    keeps_stride = address.op in ("-", "cast", "expand", "broadcast", "advance", *tree.HINTS)
    return not keeps_stride or _is_strided(address.args[0], defined)
