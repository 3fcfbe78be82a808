"""Says what one op did in one lane."""

import ast
import functools
from collections.abc import Sequence

import numpy as np

from fuzzer.backends.interpreter.lowering.functions import names_of_symbol
from fuzzer.backends.sites import nodes_around
from fuzzer.dtypes import Array, is_float
from fuzzer.localisation import ops, windows
from fuzzer.localisation.record import DATA, Access, Event, Launch, Node
from fuzzer.localisation.slices import differing, operand_lanes, picks
from fuzzer.wording import counted

SIGNS = {
    "addf": "+", "addi": "+", "subf": "-", "subi": "-", "mulf": "*", "muli": "*", "divf": "/", "divsi": "//",
    "divui": "//", "remsi": "%", "remui": "%", "remf": "%", "andi": "&", "ori": "|", "xori": "^", "shli": "<<",
    "shrsi": ">>", "shrui": ">>",
}  # fmt: skip
# In the order of MLIR's enumerations.
PREDICATES = {
    "cmpi": ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">="),
    "cmpf": ("", "==", ">", ">=", "<", "<=", "!=", "", "==", ">", ">=", "<", "<=", "!=", "", ""),
}
CASTS = ("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "fptoui", "fp_to_fp")
_SILENT = (
    "constant", "poison", "undef", "empty", "make_range", "addptr", "bitcast", "index_cast", "make_tensor_ptr",
    "advance", "get_num_programs",
)  # fmt: skip
_MOST_ARGUMENTS = 8


def number(value: object) -> str:
    found = np.asarray(value)
    if found.dtype.kind == "b":
        return str(bool(found)).lower()
    if is_float(found.dtype) and found.itemsize < 4:
        found = found.astype(np.float32)
    return str(found[()])


def number_like(value: float, other: object) -> str:
    """An integer if the other is one, and else with the digits that tell the two apart."""
    dtype = np.asarray(0.0 if other is None else other).dtype
    if not is_float(dtype) and float(value).is_integer():
        return str(int(value))
    short = number(np.float32(value))
    return short if short != number(other) and np.isfinite(np.float32(value)) else str(value)


def function_name(event: Event) -> str:
    """As the kernel's author knows it."""
    name = (ops.only_op(event.op) or event.name) if event.op.regions else event.name
    if event.op.regions and name.startswith(("add", "mul")):
        return "sum" if name.startswith("add") else "product"
    if event.op.name in windows.NAMES:
        return windows.NAMES[event.op.name]
    if name == "extern_elementwise":
        return names_of_symbol(event.op.string("symbol"))[1]
    if name == "reduce" and event.key.within:
        return _function_at(*event.key.within[-1][:2])
    return name[:3] if name.startswith(("max", "min", "abs", "neg")) else "the reduction" if name == "reduce" else name


@functools.cache
def _function_at(file: str, line: int) -> str:
    return next((each.name for each in nodes_around(file, line) if isinstance(each, ast.FunctionDef)), "the reduction")


def argument(event: Event, at: int) -> str:
    """The name of the argument that an operand is, if it is one."""
    value = event.op.operands[at]
    while value.producer and (ops.is_move(value.producer) or value.producer.name.endswith(CASTS)):
        value = value.producer.operands[0]
    return event.launch.parameters.get(value, "")


def role(event: Event, at: int) -> str:
    if name := argument(event, at):
        return name
    if event.name == "addptr":
        return ("the pointer", "the offset")[at]
    if event.name in ("make_tensor_ptr", "advance"):
        rank = (len(event.operands) - 1) // (3 if event.name == "make_tensor_ptr" else 1)
        part, axis = divmod(len(event.operands) - 1 - at, rank)
        return f"{('offsets', 'strides', 'shape')[part]}[{rank - 1 - axis}]" if at else "the pointer"
    own = SIGNS.get(event.name) or {"select": "where"}.get(event.name) or function_name(event)
    own = "the comparison" if event.name in PREDICATES else "the cast" if event.name in CASTS else own
    return f"the {('first ', 'second ', 'third ')[min(at, 2)] * bool(event.operands[1:])}operand of {own}"


def lanes(numbers: Sequence[int] | Array, shape: tuple[int, ...]) -> str:
    first, last = int(numbers[0]), int(numbers[-1])
    if len(numbers) == 1:
        return f"lane {[int(each) for each in np.unravel_index(first, shape)] if len(shape) > 1 else first}"
    is_run = last - first + 1 == len(numbers) and len(shape) == 1
    return f"lanes {first}..{last}" if is_run else f"{len(numbers):,} lanes"


def index_of(access: Access, lane: int) -> tuple[int, ...]:
    """In the drawn input that holds the address."""
    view = access.region.bounds.readable
    index, rest = [0] * len(view.shape), (int(access.addresses[lane]) - view.address) // view.itemsize
    for stride, axis in sorted(((stride, axis) for axis, stride in enumerate(view.strides) if stride), reverse=True):
        index[axis] = min(rest // stride, view.shape[axis] - 1)
        rest -= index[axis] * stride
    return tuple(index)


def element(node: Node) -> str:
    """An input's by its index, and any other by its distance from the kernel's argument."""
    access = node.event.access
    assert access
    if (name := access.region.bounds.input_name) and access.active[node.lane] and not access.stray[node.lane]:
        return f"{name}{list(index_of(access, node.lane)) or ''}"
    distance = int(access.addresses[node.lane]) - access.region.address
    return f"{access.region.name}[{distance // access.region.bounds.readable.itemsize}]"


def program(event: Event) -> str:
    axes = max((axis + 1 for axis, size in enumerate(event.launch.grid) if size > 1), default=1)
    return f"program {event.program[:axes] if axes > 1 else event.program[0]}"


def launch(launched: Launch) -> str:
    numbers = [f"{name}={each}" for name, each in launched.arguments.items() if isinstance(each, int | float)]
    given = f", with {', '.join(numbers[:_MOST_ARGUMENTS])}{', ...' * (len(numbers) > _MOST_ARGUMENTS)}"
    return f"launched {launched.kernel} on a grid of {launched.grid}{given * bool(numbers)}"


def step(node: Node, fed: Array | None = None) -> str:
    """Empty if the op says nothing worth reading. `fed` is all the lanes of it that matter."""
    event, lane = node
    if event.access:
        return _access(node, np.array([lane]) if fed is None else fed)
    if event.name in _SILENT or ops.is_move(event.op) or not event.results:
        return ""
    if event.op.name.startswith(("scf.", "cf.")):
        said = ", ".join(map(number, event.results))
        if event.is_empty_loop:
            return f"the loop made no trip, over range({said})"
        return f"the loop ran over range({said})" if event.name == "for" else f"the condition was {said}"
    result = event.result(len(event.results) - 1)[lane]
    if event.name == "get_program_id":
        return f"program_id({event.op.integer('axis')}) was {result}"
    if event.name in ("reduce", "scan", "dot"):
        return _fold(node)
    if event.op.name in windows.NAMES:
        return _window(node)
    if event.name in ("gather", "sort", "histogram"):
        return f"{event.name} gave {number(result)} in {lanes([lane], event.shape)}"
    values = [event.operand(at)[its[0]] for at, _, its in operand_lanes(event, np.array([lane]), False)]
    given = list(map(number, values))
    if event.name in CASTS:
        is_same = not differing(*(np.asarray(each).astype(np.float64) for each in (values[0], result)))
        return "" if is_same else f"{given[0]} became {number(result)} as {result.dtype}"
    if event.name == "select":
        taken, other = number(result), given[2 if values[0] else 1]
        return f"where took {taken}{f', not {other}' * (other != taken)}, as its condition was {given[0]}"
    if event.name in PREDICATES:
        return f"{given[0]} {PREDICATES[event.name][event.op.integer('predicate')]} {given[1]} was {number(result)}"
    if event.name in SIGNS:
        return f"{given[0]} {SIGNS[event.name]} {given[1]} = {number(result)}"
    return f"{function_name(event)}({', '.join(given)}) = {number(result)}"


def _fold(node: Node) -> str:
    event, lane = node
    _, _, its = next(operand_lanes(event, np.array([lane]), True))
    result = number(event.result()[lane])
    if event.name == "dot":
        return f"dot summed {counted(len(its), 'product')} to {result}"
    if event.name == "reduce" and picks(event):
        picked = lanes(its[:1], event.op.operands[0].type.shape)
        return f"{function_name(event)} picked {picked}, which held {result}"
    return (
        f"{'the running ' * (event.name == 'scan')}{function_name(event)} of {counted(len(its), 'lane')} gave {result}"
    )


def _window(node: Node) -> str:
    event, lane = node
    name, value, own = function_name(event), number(event.result()[lane]), lanes([lane], event.shape)
    _, _, its = next(operand_lanes(event, np.array([lane]), True))
    if not its.size:
        return f"{name} did not cover {own}, which kept {value}"
    if windows.whole_at(event.op):
        return f"{name} put {value} in {own}"
    return f"{name} took {lanes(its, event.op.operands[0].type.shape)}, which held {value}"


def _access(node: Node, fed: Array) -> str:
    event, lane = node
    assert event.access
    active, data = event.access.active, number(event.operand(DATA)[lane])
    if event.access.stray[lane]:
        return f"{program(event)} {'wrote' if event.writes else 'read'} {element(node)}, which is outside the tensor"
    if not active[lane] and event.writes:
        return f"{program(event)} masked off {lanes([lane], event.shape)}, which points to {element(node)}"
    if not active[lane]:
        masked, value = fed[~active[fed]], number(event.result()[lane])
        every = np.flatnonzero(~active) if len(event.shape) == 1 else masked
        which = f"{lanes(every, event.shape)} {'was' if len(every) == 1 else 'were'}" if event.shape else "the load was"
        return f"{which} masked and took {'other=' * bool(event.origins[DATA])}{value}"
    if event.name.endswith("store"):
        return f"{program(event)} stored {data} to {element(node)}"
    if event.writes:
        return f"{program(event)} updated {element(node)} from {number(event.result()[lane])} with {data}"
    others = int(active[fed].sum()) - 1
    more = f" and {others:,} more element{'s' * (others > 1)}" * (others > 0)
    return f"read {element(node)} = {number(event.result()[lane])}{more}"
