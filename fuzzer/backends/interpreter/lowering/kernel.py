"""Lowers a whole kernel to one LLVM function, which runs one program of a grid."""

from fuzzer.backends.emulator.compiled import CompiledKernel
from fuzzer.backends.emulator.lowering import elementwise, flow, scalars, shapes
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.kernel import argument, begin, finish, kernel_among
from fuzzer.backends.emulator.lowering.values import Item, Reg
from fuzzer.backends.emulator.mlir import Op, Value
from fuzzer.backends.emulator.runtime.lanes import TAG_SHIFT
from fuzzer.backends.emulator.runtime.records import BY_ADDRESS
from fuzzer.backends.interpreter import inlining, reading
from fuzzer.backends.interpreter.lowering import accesses, blocks, folds, functions, tiles
from fuzzer.backends.interpreter.lowering.float8 import WithFloat8
from fuzzer.backends.interpreter.origins import find_origins
from fuzzer.errors import Unsupported

_NO_EFFECT = ("annotation.mark", "gpu.barrier", "ttg.barrier", "ttg.local_barrier", "llvm.intr.assume")


def _position(frame: Frame, op: Op) -> Reg:
    axis = "xyz"[op.integer("axis")]
    word = f"%{axis}" if op.name == "tt.get_program_id" else frame.state(f"grid_{axis}")
    return frame.do.resize(Reg(word, "i64"), "i32")


def _synchronise(frame: Frame, op: Op) -> None:
    """The others are between the units of one core."""
    frame.compiled.has_barrier |= op.string("op_name") == "sync_block_all"


_HANDLERS: dict[str, Handler] = {
    **{
        name: handler
        for name, handler in (shapes.HANDLERS | elementwise.HANDLERS).items()
        if name.startswith("tensor.")
    },
    **flow.HANDLERS,
    **accesses.HANDLERS,
    **blocks.HANDLERS,
    **folds.HANDLERS,
    **functions.HANDLERS,
    **tiles.HANDLERS,
    **dict.fromkeys(_NO_EFFECT, lambda frame, op: None),
    **dict.fromkeys(("hivm.hir.sync_block_set", "hivm.hir.sync_block_wait"), lambda frame, op: None),
    **dict.fromkeys(("ub.poison", "llvm.mlir.undef"), elementwise.HANDLERS["tensor.empty"]),
    **dict.fromkeys(("tt.get_program_id", "tt.get_num_programs"), _position),
    "arith.constant": elementwise.HANDLERS["arith.constant"],
    "tt.custom": _synchronise,
    inlining.INLINED: lambda frame, op: flow.inline(frame, op, (), op.results),
}


def lower(text: str, library: str, pads_with_poison: bool) -> tuple[CompiledKernel, str]:
    """The description and LLVM IR of a module in MLIR's generic form. `library` is Triton's own folder."""
    by_name = reading.read(text)
    kernel = inlining.flatten(kernel_among(by_name), by_name)
    frame, origins = begin(kernel, _handler, library), find_origins(kernel)
    frame.do, frame.pads_with_poison = WithFloat8(frame.code), pads_with_poison
    frame.touched = {op: origins[op.operands[0]] for op in kernel.walk() if op.name in accesses.NAMES}
    frame.compiled.makes_pointers = any(BY_ADDRESS in each for each in frame.touched.values())
    return finish(frame, kernel, _arguments(frame, kernel.body.arguments))


def _handler(op: Op) -> Handler:
    if op.name in _HANDLERS:
        return _HANDLERS[op.name]
    if scalars.is_elementwise(op):
        return elementwise.arithmetic
    raise Unsupported(f"the interpreter cannot run {op.name}")


def _arguments(frame: Frame, parameters: list[Value]) -> list[Item]:
    """A descriptor comes as its base and its padding. Its shape and strides are the parameters after it."""
    items: list[Item] = []
    descriptors = {}
    for number, parameter in enumerate(parameters):
        if not reading.is_pointer(parameter):
            items.append(argument(frame, parameter.type.element))
            continue
        address = argument(frame, None)
        items.append(tagged := frame.do.binary("add", address, frame.compiled.parameters.count("P") << TAG_SHIFT))
        if tile := reading.tile_of(parameter):
            descriptors[number] = (tagged, argument(frame, "i64"), 2 * len(tile.shape))
    for number, (base, padding, count) in descriptors.items():
        axes = [each for each in items[number + 1 : number + 1 + count] if isinstance(each, Reg)]
        items[number] = blocks.row(frame, parameters[number].type, [base, padding, *axes])
    return items
