"""Rewrites bfloat16 arithmetic as the card does it.

The vector unit has no bfloat16. The vendor's later passes widen each op on tensors to float32, and then drop the casts
between two such ops, so a chain of them rounds only once. Stores, selects, products of matrices and scalar arithmetic
see the rounded value. So do loops here, although the vendor's may not: an accumulator that narrow is a fault anyway.
"""

from fuzzer.backends.emulator.mlir import Block, Op, Value

_EXACT_ON_BITS = ("arith.constant", "arith.select", "arith.bitcast")
_ROUNDED = ("arith.truncf", "arith.sitofp", "arith.uitofp")  # The kernel's own casts stay.
_CARRIERS = (
    "tensor.reshape", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract",
    "linalg.broadcast", "linalg.fill",
)  # fmt: skip


def widen_chains(function: Op) -> None:
    unrounded: set[Value] = set()
    for block in function.regions[0]:
        _rewrite(block, unrounded)


def _rewrite(block: Block, unrounded: set[Value]) -> None:
    for op in list(block.ops):
        computes = op.name.startswith(("arith.", "math.")) and op.name not in _EXACT_ON_BITS + _ROUNDED
        carries = op.name in _CARRIERS and op.operands[0] in unrounded
        if (computes and op.result.type.kind == "tensor") or (carries and op.results):
            _leave_unrounded(op, unrounded)
        elif _is_plain_reduction(op):
            for position in range(len(op.operands)):
                _cast(op, position, "arith.extf", "f32")
            for each in (op, op.body.ops[0]):
                _leave_unrounded(each, unrounded)
        else:
            for position, operand in enumerate(op.operands):
                if operand in unrounded:
                    _cast(op, position, "arith.truncf", "bf16")
            for region in op.regions if op.name.startswith("scf.") else ():
                for inner in region:
                    _rewrite(inner, unrounded)


def _is_plain_reduction(op: Op) -> bool:
    """A sum, product, maximum or minimum in bfloat16: one op, and a seed that is filled in."""
    if op.name != "linalg.reduce" or [result.type.element for result in op.results] != ["bf16"]:
        return False
    seed = op.operands[1].producer
    return len(op.body.ops) == 2 and seed is not None and seed.name == "linalg.fill"


def _leave_unrounded(op: Op, unrounded: set[Value]) -> None:
    if op.result.type.element == "bf16":
        op.result.type = op.result.type._replace(element="f32")
        unrounded.add(op.result)


def _cast(user: Op, position: int, name: str, element: str) -> None:
    """Puts a cast between an op and one of its operands."""
    source, block = user.operands[position], user.block
    cast = Op(name, block, [source], [], user.strings, stack=user.stack)
    cast.results = [Value(source.type._replace(element=element), block, cast, [user])]
    block.ops.insert(block.ops.index(user), cast)
    source.users[source.users.index(user)] = cast
    user.operands[position] = cast.result
