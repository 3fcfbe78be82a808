"""Lowers a whole kernel to one LLVM function, which runs one program of a grid."""

from fuzzer.backends.emulator import mlir
from fuzzer.backends.emulator.compiled import ENTRY, CompiledKernel
from fuzzer.backends.emulator.lowering import bfloat, elementwise, externals, flow, memory, reductions, scalars, shapes
from fuzzer.backends.emulator.lowering.frame import Dispatch, Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Reg, View, is_float
from fuzzer.backends.emulator.lowering.watch import cost_of
from fuzzer.backends.emulator.native.assembly import Function, Module
from fuzzer.errors import Unsupported

# Hints to the later passes, and barriers between the units of one core, which here are one thread.
_NO_EFFECT = (
    "annotation.mark",
    "gpu.barrier",
    "llvm.intr.assume",
    "hivm.hir.sync_block_set",
    "hivm.hir.sync_block_wait",
)
_HANDLERS: dict[str, Handler] = {
    **elementwise.HANDLERS,
    **externals.HANDLERS,
    **flow.HANDLERS,
    **memory.HANDLERS,
    **reductions.HANDLERS,
    **shapes.HANDLERS,
    **dict.fromkeys(_NO_EFFECT, lambda frame, op: None),
}
# The front end puts a lock and a workspace before a kernel's own arguments, and the grid and the position after them.
_LEADING, _TRAILING = 2, 6


def lower(text: str, library: str) -> tuple[CompiledKernel, str]:
    """The description and LLVM IR of a module in MLIR's generic form. `library` is Triton's own folder."""
    functions = {op.string("sym_name"): op for op in mlir.parse(text).body.ops}
    kernel = kernel_among(functions)
    frame = begin(kernel, _handler, library)
    frame.functions = functions
    bfloat.widen_chains(kernel)
    return finish(frame, kernel, _arguments(frame, kernel.body.arguments))


def kernel_among(functions: dict[str, mlir.Op]) -> mlir.Op:
    return next(op for op in functions.values() if op.regions[0] and op.string("sym_visibility") != "private")


def begin(kernel: mlir.Op, handler: Dispatch, library: str) -> Frame:
    code = Function(Module(), ENTRY, f"void @{ENTRY}(i64 %state, ptr %arena, ptr %arguments, i64 %x, i64 %y, i64 %z)")
    code.do("%fields = inttoptr i64 %state to ptr")
    frame = Frame(code, CompiledKernel(kernel.string("sym_name")), handler, library)
    frame.op = kernel
    return frame


def argument(frame: Frame, element: str | None) -> Reg:
    """The next one. Each has 64 bits: an integer, a double or, with no `element`, an address."""
    code, do, compiled = frame.code, frame.do, frame.compiled
    word = Reg(code.value(f"load i64, ptr {code.offset('%arguments', len(compiled.parameters), 'i64')}"), "i64")
    compiled.parameters += "P" if not element else "d" if is_float(element) else "q"
    if element and is_float(element):
        return do.round_to(do.cast("bitcast", word, "f64"), element)
    return do.resize(word, element or "i64")


def finish(frame: Frame, kernel: mlir.Op, arguments: list[Item]) -> tuple[CompiledKernel, str]:
    code, compiled = frame.code, frame.compiled
    flow.inline(frame, kernel, arguments)
    code.enter("done")
    code.do("ret void")
    code.finish()
    while any(not source <= target for target, source in frame.flows):
        for target, source in frame.flows:
            target |= source
    compiled.written, compiled.cost = sorted(frame.written), cost_of(kernel)
    return compiled, str(code.module)


def _handler(op: mlir.Op) -> Handler:
    if op.name in _HANDLERS:
        return _HANDLERS[op.name]
    if scalars.is_elementwise(op):
        return elementwise.arithmetic
    raise Unsupported(f"the emulator cannot lower {op.name}")


def _arguments(frame: Frame, parameters: list[mlir.Value]) -> list[Item]:
    items: list[Item] = [frame.allocate("i8", (0,)) for _ in range(_LEADING)]
    for parameter in parameters[_LEADING:-_TRAILING]:
        element, region = parameter.type.element, frame.compiled.parameters.count("P")
        if parameter.type.kind == "memref":
            items.append(View(element, argument(frame, None).text, 0, (1,), (1,), region, {region}))
        else:
            items.append(argument(frame, element))
    grid = [frame.state(f"grid_{axis}") for axis in "xyz"]
    return items + [frame.do.resize(Reg(word, "i64"), "i32") for word in (*grid, "%x", "%y", "%z")]
