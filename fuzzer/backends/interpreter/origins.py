"""Finds the kernel's arguments from which each pointer may stem."""

from collections import defaultdict
from collections.abc import Iterator

from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.backends.emulator.runtime.records import BY_ADDRESS
from fuzzer.backends.interpreter.reading import is_pointer

_FROM_INTEGERS = ("tt.int_to_ptr", "tt.load")


def find_origins(kernel: Op) -> dict[Value, set[int]]:
    """The arguments are numbered among the pointers. `BY_ADDRESS` stands for a pointer that was an integer."""
    origins: dict[Value, set[int]] = defaultdict(set)
    origins.update({each: {number} for number, each in enumerate(filter(is_pointer, kernel.body.arguments))})
    for op in kernel.walk():
        if op.name in _FROM_INTEGERS and is_pointer(op.result):
            origins[op.result] = {BY_ADDRESS}
    links = [(to, source) for op in kernel.walk() for to, source in _links(op) if is_pointer(to) and is_pointer(source)]
    while any(not origins[source] <= origins[to] for to, source in links):
        for to, source in links:
            origins[to] |= origins[source]
    return origins


def _links(op: Op) -> Iterator[tuple[Value, Value]]:
    """Each value, with one that it may be made from."""
    blocks = [block for region in op.regions for block in region]
    if op.name == "scf.for":
        carried = op.body.arguments[1:]
        flows = [(carried, op.operands[3:]), (carried, op.body.ops[-1].operands), (op.results, carried)]
    elif op.name == "scf.while":
        head, body = blocks
        passed = head.ops[-1].operands[1:]
        flows = [(head.arguments, op.operands), (head.arguments, body.ops[-1].operands)]
        flows += [(body.arguments, passed), (op.results, passed)]
    else:
        by_label, ends = {block.label: block for block in blocks}, [block.ops[-1] for block in blocks]
        flows = [(op.results, end.operands) for end in ends if not end.name.startswith("cf.")]
        for jump in (end for end in ends if end.name.startswith("cf.")):
            groups = jump.groups()[1:] if len(jump.successors) > 1 else [jump.operands]
            flows += [(by_label[label].arguments, group) for label, group in zip(jump.successors, groups, strict=True)]
        if op.name not in _FROM_INTEGERS:
            yield from ((result, operand) for result in op.results for operand in op.operands)
    for targets, sources in flows:
        yield from zip(targets, sources, strict=False)
