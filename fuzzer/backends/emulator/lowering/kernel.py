"""Lowers a whole kernel to one LLVM function, which runs one program of a grid."""

from fuzzer.backends.emulator import mlir
from fuzzer.backends.emulator.compiled import ENTRY, CompiledKernel
from fuzzer.backends.emulator.lowering import bfloat, elementwise, externals, flow, memory, reductions, scalars, shapes
from fuzzer.backends.emulator.lowering.frame import Frame, Handler
from fuzzer.backends.emulator.lowering.values import Item, Reg, View, is_float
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
    kernel = next(op for op in functions.values() if op.regions[0] and op.string("sym_visibility") != "private")
    compiled, module = CompiledKernel(kernel.string("sym_name")), Module()
    code = Function(module, ENTRY, f"void @{ENTRY}(i64 %state, ptr %arena, ptr %arguments, i64 %x, i64 %y, i64 %z)")
    code.do("%fields = inttoptr i64 %state to ptr")
    frame = Frame(code, compiled, _handler, library)
    frame.op, frame.functions = kernel, functions
    bfloat.widen_chains(kernel)
    flow.inline(frame, kernel, _arguments(frame, kernel.body.arguments))
    code.enter("done")
    code.do("ret void")
    code.finish()
    while any(not source <= target for target, source in frame.flows):
        for target, source in frame.flows:
            target |= source
    compiled.written = sorted(frame.written)
    return compiled, str(module)


def _handler(op: mlir.Op) -> Handler:
    if op.name in _HANDLERS:
        return _HANDLERS[op.name]
    if scalars.is_elementwise(op):
        return elementwise.arithmetic
    raise Unsupported(f"the emulator cannot lower {op.name}")


def _arguments(frame: Frame, parameters: list[mlir.Value]) -> list[Item]:
    """Each of the kernel's own arguments has 64 bits: an address, an integer or a double."""
    code, do, compiled = frame.code, frame.do, frame.compiled
    items: list[Item] = [frame.allocate("i8", (0,)) for _ in range(_LEADING)]
    for position, parameter in enumerate(parameters[_LEADING:-_TRAILING]):
        element = parameter.type.element
        word = code.value(f"load i64, ptr {code.offset('%arguments', position, 'i64')}")
        if parameter.type.kind == "memref":
            region = compiled.parameters.count("P")
            items.append(View(element, word, 0, (1,), (1,), region, {region}))
        elif is_float(element):
            items.append(do.round_to(do.cast("bitcast", Reg(word, "i64"), "f64"), element))
        else:
            items.append(do.resize(Reg(word, "i64"), element))
        compiled.parameters += "P" if parameter.type.kind == "memref" else "d" if is_float(element) else "q"
    grid = [frame.state(f"grid_{axis}") for axis in "xyz"]
    return items + [do.resize(Reg(word, "i64"), "i32") for word in (*grid, "%x", "%y", "%z")]
