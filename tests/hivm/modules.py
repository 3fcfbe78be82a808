"""Small modules for the executor's tests, read and compiled by the vendor's own programs."""

import functools
import re
import subprocess

from fuzzer.backends import socs, toolchain
from fuzzer.backends.emulator.faults import Pointer
from fuzzer.backends.emulator.hivm.program import Conditions, Program
from fuzzer.backends.emulator.later.programs import Programs, Source
from fuzzer.backends.host import Bounds, View
from fuzzer.faults import Site

SOC = socs.find(socs.DEFAULT)
ELEMENTS = {"float32": "f32", "float16": "f16", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"}
_GENERIC = ["--mlir-print-op-generic", "--mlir-print-local-scope", "--mlir-print-debuginfo", "--mlir-disable-threading"]


def _folder(cann):
    return toolchain.ensure_later_passes(cann, print)


@functools.cache
def generic(parameters, body, is_mixed=False):
    """A kernel in generic form. `ub<8xf32>` and `gm<8xf32>` are memrefs, and `%c0` to `%c512` are addresses."""
    addresses = "".join(f"%c{address} = arith.constant {address} : i64\n" for address in range(0, 513, 32))
    text = f"""func.func @kernel(%lock: gm<?xi8>, %work: gm<?xi8>, {parameters}, %gx: i32, %gy: i32, %gz: i32) {{
        {addresses}{body}
        return
    }}"""
    if is_mixed:
        head = text.partition("{")[0].replace("@kernel", "@cube")
        text += f"{head} attributes {{hivm.func_core_type = #hivm.func_core_type<AIC>}} {{"
        text += "hivm.hir.pipe_barrier[<PIPE_ALL>] return }"
    text = re.sub(r"\b(ub|gm)<((?:[^<>]|<[^<>]*>)*)>", r"memref<\2, #hivm.address_space<\1>>", text)
    done = subprocess.run([_folder("9.1") / "bishengir-opt", *_GENERIC], input=text, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


@functools.cache
def last_stage(linalg, cann):
    output = Programs(_folder(cann)).compile(Source.of(linalg, {}, SOC.name))
    assert output.last_stage, output.refusal
    return output.last_stage


def after_each_pass(linalg, cann):
    return Programs(_folder(cann)).after_each_pass(Source.of(linalg, {}, SOC.name))


def pointer(name, array):
    strides = tuple(stride // array.itemsize for stride in array.strides)
    view = View(array.ctypes.data, array.itemsize, array.shape, strides)
    return Pointer(name, view.address, Bounds(view, view, name, False))


def launch(module, grid=1, guesses=None, most_steps=100_000, others=(), **arguments):
    """Arrays are passed as pointers, under the names that they are given here."""
    program = Program(module, SOC, lambda line: Site("kernel", "kernel.py", line, f"line {line}"))
    values = [each if isinstance(each, int | float) else pointer(name, each) for name, each in arguments.items()]
    return program.launch((grid, 1, 1), values, others, Conditions(0x7F, guesses or {}, most_steps))


def _linalg(name, parameters, body):
    position = ", ".join(f"%{axis}: i32" for axis in ("gx", "gy", "gz", "px", "py", "pz"))
    return f"""module {{
  func.func @{name}(%lock: memref<?xi8>, %work: memref<?xi8>, {parameters}, {position}) attributes {{
    SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", parallel_mode = "simd"}} {{
    {body}
    return
  }}
}}"""


def _load(name, pointer, offset):
    kind = "memref<16x16xf32, strided<[16, 1], offset: ?>>"
    return f"""
    %{name}_at = memref.reinterpret_cast {pointer} to offset: [{offset}], sizes: [16, 16], strides: [16, 1]
        : memref<?xf32> to {kind}
    %{name}_in = memref.alloc() : memref<16x16xf32>
    memref.copy %{name}_at, %{name}_in : {kind} to memref<16x16xf32>
    %{name} = bufferization.to_tensor %{name}_in restrict writable : memref<16x16xf32>"""


def _over_tiles(name, trip):
    """Each program makes its tile of `out` from `n` tiles of `a` and `b`. `trip` makes %next of %total, %x and %y."""
    kind = "memref<16x16xf32, strided<[16, 1], offset: ?>>"
    body = f"""
    %zero = arith.constant 0.0 : f32
    %first = arith.constant 0 : index
    %size = arith.constant 256 : index
    %empty = tensor.empty() : tensor<16x16xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x16xf32>) -> tensor<16x16xf32>
    %count = arith.index_cast %n : i32 to index
    %end = arith.muli %count, %size : index
    %sum = scf.for %offset = %first to %end step %size iter_args(%total = %zeros) -> tensor<16x16xf32> {{
      {_load("x", "%a", "%offset")}
      {_load("y", "%b", "%offset")}
      {trip}
      scf.yield %next : tensor<16x16xf32>
    }}
    %result = math.absf %sum : tensor<16x16xf32>
    %program = arith.index_cast %px : i32 to index
    %start = arith.muli %program, %size : index
    %to = memref.reinterpret_cast %out to offset: [%start], sizes: [16, 16], strides: [16, 1] : memref<?xf32> to {kind}
    bufferization.materialize_in_destination %result in writable %to : (tensor<16x16xf32>, {kind}) -> ()"""
    return _linalg(name, "%a: memref<?xf32>, %b: memref<?xf32>, %out: memref<?xf32>, %n: i32", body)


# As the front end writes them: abs(sum of a * b), and abs(sum of a @ b), which needs both kinds of core.
VECTOR_KERNEL = _over_tiles(
    "products",
    """%product = arith.mulf %x, %y : tensor<16x16xf32>
    %next = arith.addf %total, %product : tensor<16x16xf32>""",
)
MIXED_KERNEL = _over_tiles(
    "dots",
    """%next = linalg.matmul {input_precison = "ieee"} ins(%x, %y : tensor<16x16xf32>, tensor<16x16xf32>)
        outs(%total : tensor<16x16xf32>) -> tensor<16x16xf32>""",
)
# abs(sum of abs(a @ b)). Both kinds of core work in each trip, so the loop is pipelined.
PIPELINED_KERNEL = _over_tiles(
    "pipelined",
    """%dot = linalg.matmul {input_precison = "ieee"} ins(%x, %y : tensor<16x16xf32>, tensor<16x16xf32>)
        outs(%zeros : tensor<16x16xf32>) -> tensor<16x16xf32>
    %magnitude = math.absf %dot : tensor<16x16xf32>
    %next = arith.addf %total, %magnitude : tensor<16x16xf32>""",
)

_SQUARE, _ROW = "20x20xf32", "20xf32"
# a @ a + a row, in a size that is no multiple of the cube's 16.
BIASED_KERNEL = _linalg(
    "biased",
    "%a: memref<?xf32>, %row: memref<?xf32>, %out: memref<?xf32>",
    f"""
    %from = memref.reinterpret_cast %a to offset: [0], sizes: [20, 20], strides: [20, 1]
        : memref<?xf32> to memref<{_SQUARE}>
    %in = memref.alloc() : memref<{_SQUARE}>
    memref.copy %from, %in : memref<{_SQUARE}> to memref<{_SQUARE}>
    %x = bufferization.to_tensor %in restrict writable : memref<{_SQUARE}>
    %row_at = memref.reinterpret_cast %row to offset: [0], sizes: [20], strides: [1] : memref<?xf32> to memref<{_ROW}>
    %row_in = memref.alloc() : memref<{_ROW}>
    memref.copy %row_at, %row_in : memref<{_ROW}> to memref<{_ROW}>
    %bias = bufferization.to_tensor %row_in restrict writable : memref<{_ROW}>
    %empty = tensor.empty() : tensor<{_SQUARE}>
    %start = linalg.broadcast ins(%bias : tensor<{_ROW}>) outs(%empty : tensor<{_SQUARE}>) dimensions = [0]
    %result = linalg.matmul {{input_precison = "ieee"}} ins(%x, %x : tensor<{_SQUARE}>, tensor<{_SQUARE}>)
        outs(%start : tensor<{_SQUARE}>) -> tensor<{_SQUARE}>
    %to = memref.reinterpret_cast %out to offset: [0], sizes: [20, 20], strides: [20, 1]
        : memref<?xf32> to memref<{_SQUARE}>
    bufferization.materialize_in_destination %result in writable %to : (tensor<{_SQUARE}>, memref<{_SQUARE}>) -> ()""",
)
