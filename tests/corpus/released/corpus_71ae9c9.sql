-- A dump of a corpus that commit 71ae9c9 wrote, with its folders renamed. Never write it again with later code.
PRAGMA application_id = 1313887558;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'npufuzz','0001_runs_findings_and_reproducers','2026-12-30 08:31:07.241530+00:00');
CREATE TABLE artifacts (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            text TEXT NOT NULL, PRIMARY KEY (finding_id, name));
INSERT INTO "artifacts" VALUES('cb6cb05d97cc','traceback','Traceback (most recent call last):
  File "/npufuzz/fuzzer/backends/host.py", line 121, in _execute
    execution.result = call.launcher(inputs)
                       ^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/engine/sides.py", line 45, in launch
    return through_launcher(self.target, inputs) if self.target.gradients else self.target.launcher(inputs)
                                                                               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/targets/model.py", line 22, in __call__
    return self.function(**{name: values[name] for name in self.needs})
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/ops.py", line 90, in raises
    raise ValueError("odd")
ValueError: odd
');
INSERT INTO "artifacts" VALUES('731b38318210','ttir','#loc = loc("/project/ops.py":24:0)
module {
  tt.func public @_squares(%arg0: !tt.ptr<f32> loc("/project/ops.py":24:0), %arg1: !tt.ptr<f32> loc("/project/ops.py":24:0)) attributes {noinline = false} {
    %0 = tt.make_range {end = 2 : i32, start = 0 : i32} : tensor<2xi32> loc(#loc1)
    %1 = tt.splat %arg1 : !tt.ptr<f32> -> tensor<2x!tt.ptr<f32>> loc(#loc2)
    %2 = tt.addptr %1, %0 : tensor<2x!tt.ptr<f32>>, tensor<2xi32> loc(#loc2)
    %3 = tt.make_range {end = 4 : i32, start = 2 : i32} : tensor<2xi32> loc(#loc3)
    %4 = arith.muli %3, %3 : tensor<2xi32> loc(#loc4)
    %5 = tt.splat %arg0 : !tt.ptr<f32> -> tensor<2x!tt.ptr<f32>> loc(#loc5)
    %6 = tt.addptr %5, %4 : tensor<2x!tt.ptr<f32>>, tensor<2xi32> loc(#loc5)
    %7 = tt.load %6 : tensor<2x!tt.ptr<f32>> loc(#loc6)
    tt.store %2, %7 : tensor<2x!tt.ptr<f32>> loc(#loc7)
    tt.return loc(#loc8)
  } loc(#loc)
} loc(#loc)
#loc1 = loc("/project/ops.py":25:32)
#loc2 = loc("/project/ops.py":25:19)
#loc3 = loc("/project/ops.py":25:61)
#loc4 = loc("/project/ops.py":25:66)
#loc5 = loc("/project/ops.py":25:48)
#loc6 = loc("/project/ops.py":25:44)
#loc7 = loc("/project/ops.py":25:36)
#loc8 = loc("/project/ops.py":25:4)
');
INSERT INTO "artifacts" VALUES('731b38318210','ttadapter','#loc = loc("/project/ops.py":24:0)
module {
  func.func @_squares(%arg0: memref<?xi8> loc("/project/ops.py":24:0), %arg1: memref<?xi8> loc("/project/ops.py":24:0), %arg2: memref<?xf32> {tt.tensor_kind = 0 : i32} loc("/project/ops.py":24:0), %arg3: memref<?xf32> {tt.tensor_kind = 1 : i32} loc("/project/ops.py":24:0), %arg4: i32 loc("/project/ops.py":24:0), %arg5: i32 loc("/project/ops.py":24:0), %arg6: i32 loc("/project/ops.py":24:0), %arg7: i32 loc("/project/ops.py":24:0), %arg8: i32 loc("/project/ops.py":24:0), %arg9: i32 loc("/project/ops.py":24:0)) attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "aiv", parallel_mode = "simd"} {
    %c2 = arith.constant 2 : index loc(#loc1)
    %c1 = arith.constant 1 : index loc(#loc1)
    %c0 = arith.constant 0 : index loc(#loc1)
    %reinterpret_cast = memref.reinterpret_cast %arg3 to offset: [0], sizes: [2], strides: [1] : memref<?xf32> to memref<2xf32, strided<[1]>> loc(#loc2)
    %0 = tensor.empty() : tensor<2xf32> loc(#loc1)
    %1 = scf.for %arg10 = %c0 to %c2 step %c1 iter_args(%arg11 = %0) -> (tensor<2xf32>) {
      %2 = arith.index_cast %arg10 : index to i32 loc(#loc1)
      %3 = arith.muli %2, %2 : i32 loc(#loc1)
      %4 = arith.index_cast %3 : i32 to index loc(#loc1)
      %reinterpret_cast_0 = memref.reinterpret_cast %arg2 to offset: [%4], sizes: [1], strides: [1] : memref<?xf32> to memref<1xf32, strided<[1], offset: ?>> loc(#loc1)
      %5 = memref.load %reinterpret_cast_0[%c0] : memref<1xf32, strided<[1], offset: ?>> loc(#loc1)
      %inserted = tensor.insert %5 into %arg11[%arg10] : tensor<2xf32> loc(#loc1)
      scf.yield {DiscreteMemAccess} %inserted : tensor<2xf32> loc(#loc1)
    } {ExtractedLoadOrStore} loc(#loc1)
    bufferization.materialize_in_destination %1 in writable %reinterpret_cast : (tensor<2xf32>, memref<2xf32, strided<[1]>>) -> () loc(#loc3)
    return loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc1 = loc("/project/ops.py":25:44)
#loc2 = loc("/project/ops.py":25:19)
#loc3 = loc("/project/ops.py":25:36)

');
INSERT INTO "artifacts" VALUES('4cd61d041940','traceback','Traceback (most recent call last):
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/compiler/compiler.py", line 310, in compile
    next_module = compile_ir(module, metadata)
                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/emulator/compiler.py", line 108, in _adapt
    raise _failures[key].with_traceback(None)
subprocess.CalledProcessError: Command ''[''/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt'', ''/tmp/tmp3tmpasy2/kernel.ttir.mlir'', ''--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False'', ''--triton-to-annotation'', ''--triton-to-unstructure=compile-on-910-95=False force-simt-template=False'', ''--triton-to-hivm'', ''--triton-to-hfusion'', ''--triton-to-llvm'', ''--bubble-up-operation'', ''--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False'', ''-o'', ''/tmp/tmp3tmpasy2/kernel.ttadapter.mlir'', ''--mlir-print-debuginfo'']'' died with <Signals.SIGABRT: 6>.

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/npufuzz/fuzzer/backends/host.py", line 121, in _execute
    execution.result = call.launcher(inputs)
                       ^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/engine/sides.py", line 45, in launch
    return through_launcher(self.target, inputs) if self.target.gradients else self.target.launcher(inputs)
                                                                               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/targets/model.py", line 22, in __call__
    return self.function(**{name: values[name] for name in self.needs})
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py", line 34, in program
    kernel[(1,)](x, out, num_warps=1)
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/runtime/jit.py", line 353, in <lambda>
    return lambda *args, **kwargs: self.run(grid=grid, warmup=False, *args, **kwargs)
                                   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 74, in hooked
    return replacement(_active[-1], original, *args, **kwargs) if _active else original(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 89, in _launch
    kernel = run(function, *args, grid=listening if callable(grid) else grid, **kwargs)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/runtime/jit.py", line 660, in run
    kernel = self.compile(
             ^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 74, in hooked
    return replacement(_active[-1], original, *args, **kwargs) if _active else original(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 144, in _compile
    return step(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/compiler/compiler.py", line 320, in compile
    raise MLIRCompilationError(stage_name, error_detail)
triton.compiler.errors.MLIRCompilationError: 
///------------------[ERROR][Triton][BEG]------------------
[ConvertTritonIRToLinalgIR] encounters error:
%13 = "arith.extui"(%11) {MetaUse} : (tensor<2xi1>) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":13:21)
encountered AddPtrOp produced by unsupported operation
UNREACHABLE executed at /usr1/02/workspace/j_awmZh9cW/triton-ascend/ascend/triton-adapter/lib/TritonToLinalg/BlockPtrAnalysis.cpp:484!
PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.	Program arguments: /cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt /tmp/tmp3tmpasy2/kernel.ttir.mlir "--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False" --triton-to-annotation "--triton-to-unstructure=compile-on-910-95=False force-simt-template=False" --triton-to-hivm --triton-to-hfusion --triton-to-llvm --bubble-up-operation "--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False" -o /tmp/tmp3tmpasy2/kernel.ttadapter.mlir --mlir-print-debuginfo
///------------------[ERROR][Triton][END]------------------

');
INSERT INTO "artifacts" VALUES('4cd61d041940','log','
///------------------[ERROR][Triton][BEG]------------------
[ConvertTritonIRToLinalgIR] encounters error:
%13 = "arith.extui"(%11) {MetaUse} : (tensor<2xi1>) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":13:21)
encountered AddPtrOp produced by unsupported operation
UNREACHABLE executed at /usr1/02/workspace/j_awmZh9cW/triton-ascend/ascend/triton-adapter/lib/TritonToLinalg/BlockPtrAnalysis.cpp:484!
PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.	Program arguments: /cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt /tmp/tmp3tmpasy2/kernel.ttir.mlir "--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False" --triton-to-annotation "--triton-to-unstructure=compile-on-910-95=False force-simt-template=False" --triton-to-hivm --triton-to-hfusion --triton-to-llvm --bubble-up-operation "--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False" -o /tmp/tmp3tmpasy2/kernel.ttadapter.mlir --mlir-print-debuginfo
///------------------[ERROR][Triton][END]------------------
');
INSERT INTO "artifacts" VALUES('4cd61d041940','ttir','#loc = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":11:0)
module {
  tt.func public @kernel(%arg0: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":11:0), %arg1: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":11:0)) attributes {noinline = false} {
    %c1_i32 = arith.constant 1 : i32 loc(#loc1)
    %c2_i32 = arith.constant 2 : i32 loc(#loc1)
    %c0_i32 = arith.constant 0 : i32 loc(#loc1)
    %cst = arith.constant dense<0> : tensor<2xi32> loc(#loc1)
    %0 = tt.make_range {end = 2 : i32, start = 0 : i32} : tensor<2xi32> loc(#loc2)
    %1 = arith.cmpi slt, %0, %cst : tensor<2xi32> loc(#loc3)
    %2 = arith.extui %1 : tensor<2xi1> to tensor<2xi32> loc(#loc4)
    %3 = tt.splat %arg0 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc5)
    %4 = tt.splat %arg1 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc6)
    %5 = tt.addptr %4, %0 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc6)
    %6 = scf.for %arg2 = %c0_i32 to %c2_i32 step %c1_i32 iter_args(%arg3 = %2) -> (tensor<2xi32>)  : i32 {
      %7 = tt.addptr %3, %arg3 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc5)
      %8 = tt.load %7 : tensor<2x!tt.ptr<i32>> loc(#loc8)
      tt.store %5, %8 : tensor<2x!tt.ptr<i32>> loc(#loc9)
      scf.yield %0 : tensor<2xi32> loc(#loc10)
    } loc(#loc7)
    tt.return loc(#loc11)
  } loc(#loc)
} loc(#loc)
#loc1 = loc(unknown)
#loc2 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":12:22)
#loc3 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":13:15)
#loc4 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":13:21)
#loc5 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":15:24)
#loc6 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":16:23)
#loc7 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":14:19)
#loc8 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":15:20)
#loc9 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":16:27)
#loc10 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":17:8)
#loc11 = loc("/tmp/npufuzz-eyk2rqby/tmpwaatd9ee/program.py":14:4)
');
INSERT INTO "artifacts" VALUES('79d7227fa2ca','traceback','Traceback (most recent call last):
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/compiler/compiler.py", line 310, in compile
    next_module = compile_ir(module, metadata)
                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/emulator/compiler.py", line 108, in _adapt
    raise _failures[key].with_traceback(None)
subprocess.CalledProcessError: Command ''[''/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt'', ''/tmp/tmpbhwyiarl/kernel.ttir.mlir'', ''--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False'', ''--triton-to-annotation'', ''--triton-to-unstructure=compile-on-910-95=False force-simt-template=False'', ''--triton-to-hivm'', ''--triton-to-hfusion'', ''--triton-to-llvm'', ''--bubble-up-operation'', ''--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False'', ''-o'', ''/tmp/tmpbhwyiarl/kernel.ttadapter.mlir'', ''--mlir-print-debuginfo'']'' died with <Signals.SIGABRT: 6>.

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/npufuzz/fuzzer/backends/host.py", line 121, in _execute
    execution.result = call.launcher(inputs)
                       ^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/engine/sides.py", line 45, in launch
    return through_launcher(self.target, inputs) if self.target.gradients else self.target.launcher(inputs)
                                                                               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/targets/model.py", line 22, in __call__
    return self.function(**{name: values[name] for name in self.needs})
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py", line 35, in program
    kernel[(1,)](out, x, n)
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/runtime/jit.py", line 353, in <lambda>
    return lambda *args, **kwargs: self.run(grid=grid, warmup=False, *args, **kwargs)
                                   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 74, in hooked
    return replacement(_active[-1], original, *args, **kwargs) if _active else original(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 89, in _launch
    kernel = run(function, *args, grid=listening if callable(grid) else grid, **kwargs)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/runtime/jit.py", line 660, in run
    kernel = self.compile(
             ^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 74, in hooked
    return replacement(_active[-1], original, *args, **kwargs) if _active else original(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/npufuzz/fuzzer/backends/launches.py", line 144, in _compile
    return step(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^
  File "/cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/compiler/compiler.py", line 320, in compile
    raise MLIRCompilationError(stage_name, error_detail)
triton.compiler.errors.MLIRCompilationError: 
///------------------[ERROR][Triton][BEG]------------------
[ConvertTritonIRToLinalgIR] encounters error:
%10 = "scf.if"(%9) ({
  "scf.yield"(%7) : (tensor<2xi32>) -> () loc(unknown)
}, {
  %21 = "tensor.empty"() : () -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  %22 = "linalg.generic"(%21) <{indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = [#linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 0, 1>}> ({
  ^bb0(%arg9: i32 loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)):
    %24 = "linalg.index"() <{dim = 0 : i64}> : () -> index loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
    %25 = "arith.index_cast"(%24) : (index) -> i32 loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
    "linalg.yield"(%25) : (i32) -> () loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  }) : (tensor<2xi32>) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  %23 = "tt.make_range"() <{end = 2 : i32, start = 0 : i32}> : () -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  "scf.yield"(%23) : (tensor<2xi32>) -> () loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
}) {MetaUse} : (i1) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":13:7)
encountered AddPtrOp produced by unsupported operation
UNREACHABLE executed at /usr1/02/workspace/j_awmZh9cW/triton-ascend/ascend/triton-adapter/lib/TritonToLinalg/BlockPtrAnalysis.cpp:484!
PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.	Program arguments: /cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt /tmp/tmpbhwyiarl/kernel.ttir.mlir "--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False" --triton-to-annotation "--triton-to-unstructure=compile-on-910-95=False force-simt-template=False" --triton-to-hivm --triton-to-hfusion --triton-to-llvm --bubble-up-operation "--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False" -o /tmp/tmpbhwyiarl/kernel.ttadapter.mlir --mlir-print-debuginfo
///------------------[ERROR][Triton][END]------------------

');
INSERT INTO "artifacts" VALUES('79d7227fa2ca','log','
///------------------[ERROR][Triton][BEG]------------------
[ConvertTritonIRToLinalgIR] encounters error:
%10 = "scf.if"(%9) ({
  "scf.yield"(%7) : (tensor<2xi32>) -> () loc(unknown)
}, {
  %21 = "tensor.empty"() : () -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  %22 = "linalg.generic"(%21) <{indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = [#linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 0, 1>}> ({
  ^bb0(%arg9: i32 loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)):
    %24 = "linalg.index"() <{dim = 0 : i64}> : () -> index loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
    %25 = "arith.index_cast"(%24) : (index) -> i32 loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
    "linalg.yield"(%25) : (i32) -> () loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  }) : (tensor<2xi32>) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  %23 = "tt.make_range"() <{end = 2 : i32, start = 0 : i32}> : () -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
  "scf.yield"(%23) : (tensor<2xi32>) -> () loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
}) {MetaUse} : (i1) -> tensor<2xi32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":13:7)
encountered AddPtrOp produced by unsupported operation
UNREACHABLE executed at /usr1/02/workspace/j_awmZh9cW/triton-ascend/ascend/triton-adapter/lib/TritonToLinalg/BlockPtrAnalysis.cpp:484!
PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.	Program arguments: /cache/npufuzz/toolchains/3.2.0-1.2.0-3.1.0-cpython-311-x86_64/site-packages/triton/backends/ascend/triton-adapter-opt /tmp/tmpbhwyiarl/kernel.ttir.mlir "--discrete-mask-access-conversion=compile-on-910-95=False force-simt-template=False" --triton-to-annotation "--triton-to-unstructure=compile-on-910-95=False force-simt-template=False" --triton-to-hivm --triton-to-hfusion --triton-to-llvm --bubble-up-operation "--triton-to-linalg=global-kernel=false named-ops=True enable-nd2nz-on-vector=False enable-select-analysis=False compile-on-910-95=False" -o /tmp/tmpbhwyiarl/kernel.ttadapter.mlir --mlir-print-debuginfo
///------------------[ERROR][Triton][END]------------------
');
INSERT INTO "artifacts" VALUES('79d7227fa2ca','ttir','#loc = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":11:0)
module {
  tt.func public @kernel(%arg0: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":11:0), %arg1: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":11:0), %arg2: i32 loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":11:0)) attributes {noinline = false} {
    %cst = arith.constant dense<0> : tensor<2xi32> loc(#loc1)
    %c0_i32 = arith.constant 0 : i32 loc(#loc1)
    %0 = arith.cmpi slt, %arg2, %c0_i32 : i32 loc(#loc2)
    %1 = scf.if %0 -> (tensor<2xi32>) {
      scf.yield %cst : tensor<2xi32> loc(#loc1)
    } else {
      %8 = tt.make_range {end = 2 : i32, start = 0 : i32} : tensor<2xi32> loc(#loc4)
      scf.yield %8 : tensor<2xi32> loc(#loc4)
    } loc(#loc3)
    %2 = tt.make_range {end = 2 : i32, start = 0 : i32} : tensor<2xi32> loc(#loc5)
    %3 = tt.splat %arg0 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc6)
    %4 = tt.addptr %3, %2 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc6)
    %5 = tt.splat %arg1 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc7)
    %6 = tt.addptr %5, %1 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc7)
    %7 = tt.load %6 : tensor<2x!tt.ptr<i32>> loc(#loc8)
    tt.store %4, %7 : tensor<2x!tt.ptr<i32>> loc(#loc9)
    tt.return loc(#loc10)
  } loc(#loc)
} loc(#loc)
#loc1 = loc(unknown)
#loc2 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":13:11)
#loc3 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":13:7)
#loc4 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":16:25)
#loc5 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:32)
#loc6 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:19)
#loc7 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:48)
#loc8 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:44)
#loc9 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:36)
#loc10 = loc("/tmp/npufuzz-eyk2rqby/tmp3qq2cj_h/program.py":17:4)
');
INSERT INTO "artifacts" VALUES('40d70c936fcd','ttir','#loc = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0)
module {
  tt.func public @kernel(%arg0: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg1: !tt.ptr<i32> loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0)) attributes {noinline = false} {
    %cst = arith.constant dense<1> : tensor<2xi32> loc(#loc1)
    %cst_0 = arith.constant dense<2> : tensor<2xi32> loc(#loc1)
    %0 = tt.make_range {end = 2 : i32, start = 0 : i32} : tensor<2xi32> loc(#loc2)
    %1 = arith.muli %0, %cst_0 : tensor<2xi32> loc(#loc3)
    %2 = tt.splat %arg0 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc4)
    %3 = tt.addptr %2, %1 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc4)
    %4 = tt.addptr %3, %cst : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc5)
    tt.store %4, %0 : tensor<2x!tt.ptr<i32>> loc(#loc6)
    %5 = tt.load %4 : tensor<2x!tt.ptr<i32>> loc(#loc7)
    %6 = tt.splat %arg1 : !tt.ptr<i32> -> tensor<2x!tt.ptr<i32>> loc(#loc8)
    %7 = tt.addptr %6, %0 : tensor<2x!tt.ptr<i32>>, tensor<2xi32> loc(#loc8)
    tt.store %7, %5 : tensor<2x!tt.ptr<i32>> loc(#loc9)
    tt.store %3, %0 : tensor<2x!tt.ptr<i32>> loc(#loc10)
    tt.return loc(#loc11)
  } loc(#loc)
} loc(#loc)
#loc1 = loc(unknown)
#loc2 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":12:21)
#loc3 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":13:20)
#loc4 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":13:16)
#loc5 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":13:24)
#loc6 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":14:17)
#loc7 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":16:16)
#loc8 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":17:20)
#loc9 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":17:23)
#loc10 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":18:27)
#loc11 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":18:4)
');
INSERT INTO "artifacts" VALUES('40d70c936fcd','ttadapter','#loc = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0)
#loc1 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":12:21)
#map = affine_map<(d0) -> (d0)>
module {
  func.func @kernel(%arg0: memref<?xi8> loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg1: memref<?xi8> loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg2: memref<?xi32> {tt.tensor_kind = 2 : i32} loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg3: memref<?xi32> {tt.tensor_kind = 1 : i32} loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg4: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg5: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg6: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg7: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg8: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0), %arg9: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":11:0)) attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "aiv", parallel_mode = "simd"} {
    %0 = tensor.empty() : tensor<2xi32> loc(#loc1)
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<2xi32>) {
    ^bb0(%out: i32 loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":12:21)):
      %4 = linalg.index 0 : index loc(#loc1)
      %5 = arith.index_cast %4 : index to i32 loc(#loc1)
      linalg.yield %5 : i32 loc(#loc1)
    } -> tensor<2xi32> loc(#loc1)
    %reinterpret_cast = memref.reinterpret_cast %arg2 to offset: [0], sizes: [2], strides: [2] : memref<?xi32> to memref<2xi32, strided<[2]>> loc(#loc2)
    %reinterpret_cast_0 = memref.reinterpret_cast %arg2 to offset: [1], sizes: [2], strides: [2] : memref<?xi32> to memref<2xi32, strided<[2], offset: 1>> loc(#loc3)
    %reinterpret_cast_1 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [4], strides: [1] : memref<?xi32> to memref<4xi32, strided<[1]>> loc(#loc4)
    %alloc = memref.alloc() : memref<4xi32> loc(#loc4)
    memref.copy %reinterpret_cast_1, %alloc : memref<4xi32, strided<[1]>> to memref<4xi32> loc(#loc4)
    %2 = bufferization.to_tensor %alloc restrict writable : memref<4xi32> loc(#loc4)
    %extracted_slice = tensor.extract_slice %2[1] [2] [2] : tensor<4xi32> to tensor<2xi32> loc(#loc4)
    %reinterpret_cast_2 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [2], strides: [1] : memref<?xi32> to memref<2xi32, strided<[1]>> loc(#loc5)
    bufferization.materialize_in_destination %extracted_slice in writable %reinterpret_cast_2 : (tensor<2xi32>, memref<2xi32, strided<[1]>>) -> () loc(#loc6)
    %3 = tensor.empty() : tensor<4xi32> loc(#loc7)
    %inserted_slice = tensor.insert_slice %1 into %3[1] [2] [2] : tensor<2xi32> into tensor<4xi32> loc(#loc7)
    %inserted_slice_3 = tensor.insert_slice %1 into %inserted_slice[0] [2] [2] : tensor<2xi32> into tensor<4xi32> loc(#loc7)
    %reinterpret_cast_4 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [4], strides: [1] : memref<?xi32> to memref<4xi32, strided<[1]>> loc(#loc7)
    bufferization.materialize_in_destination %inserted_slice_3 in writable %reinterpret_cast_4 : (tensor<4xi32>, memref<4xi32, strided<[1]>>) -> () loc(#loc7)
    return loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc2 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":13:16)
#loc3 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":13:24)
#loc4 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":16:16)
#loc5 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":17:20)
#loc6 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":17:23)
#loc7 = loc("/tmp/npufuzz-eyk2rqby/tmpumyzp0z6/program.py":18:27)

');
CREATE TABLE findings (
            id TEXT PRIMARY KEY, target TEXT NOT NULL, file TEXT NOT NULL, kind TEXT NOT NULL, blame TEXT NOT NULL,
            status TEXT NOT NULL, summary TEXT NOT NULL, elements INTEGER NOT NULL, hits INTEGER NOT NULL,
            backend TEXT NOT NULL, signature TEXT NOT NULL, needs TEXT NOT NULL, evidence TEXT NOT NULL,
            conditions TEXT NOT NULL, note TEXT NOT NULL, investigated INTEGER NOT NULL, duplicate_of TEXT,
            reruns INTEGER NOT NULL, returns INTEGER NOT NULL,
            first_seen TEXT NOT NULL, last_seen TEXT NOT NULL);
INSERT INTO "findings" VALUES('b247c798874e','layout','ops.py','mismatch','kernel','confirmed','result[0, 0] is 2.0, expected 1.0 (6 of 6 elements wrong)',6,23,'emulator','result: values','["layout"]','it fires in Triton''s interpreter too: result[0, 0] is 2.0, expected 1.0 (6 of 6 elements wrong)','["needs x transposed"]','Strides are ignored',1,NULL,5,5,'2026-12-30T08:31:10+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('2962e25d70c7','non_finite','ops.py','mismatch','kernel','wontfix','result[2] is -3.4028235e+38, expected -inf (1 of 4 elements wrong)',4,7,'emulator','result: values','["non-finite"]','it fires in Triton''s interpreter too: result[2] is -3.4028235e+38, expected -inf (1 of 4 elements wrong)','["needs -inf in x"]','Inputs are finite 在生产中',1,NULL,5,5,'2026-12-30T08:31:10+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('5feb22a2b959','long','ops.py','mismatch','kernel','confirmed','result[0] is 2.0, expected 1.0 (33 of 33 elements wrong)',33,7,'emulator','result: values','["long"]','it fires in Triton''s interpreter too: result[0] is 2.0, expected 1.0 (33 of 33 elements wrong)','["needs N > 32"]','',1,NULL,5,5,'2026-12-30T08:31:12+00:00','2026-12-30T08:31:17+00:00');
INSERT INTO "findings" VALUES('7e9f32858109','options','ops.py','mismatch','kernel','duplicate','result[0] is 2.0, expected 1.0 (2 of 2 elements wrong)',3,7,'emulator','result: values','["T a narrower float", "mode=''b''", "y given"]','it fires in Triton''s interpreter too: result[0] is 2.0, expected 1.0 (2 of 2 elements wrong)','["only float16", "only mode=''b''", "needs y given"]','Same cause',1,'5feb22a2b959',5,5,'2026-12-30T08:31:13+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('471bf1b8872c','shape','ops.py','mismatch','kernel','confirmed','result has shape [1], expected [2]',2,40,'emulator','result: shape','[]','it fires in Triton''s interpreter too: result has shape [1], expected [2]','[]','Seen',1,NULL,5,5,'2026-12-30T08:31:13+00:00','2026-12-30T08:31:19+00:00');
INSERT INTO "findings" VALUES('1e4275f39535','overread','ops.py','out-of-bounds','kernel','confirmed','read of x[2] by program (0, 0, 0) at ops.py:15: outside a tensor of shape (2,) and strides (1,)',2,40,'emulator','_copy: tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored): read x','[]','it fires in Triton''s interpreter too: read of x[2] by program (0, 0, 0) at ops.py:15: outside the tensor','[]','Seen',1,NULL,5,5,'2026-12-30T08:31:13+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('ecdf9fc34b96','unwritten','ops.py','uninitialized','kernel','confirmed','result[1] depends on memory that nobody wrote: it is 1.305771e+36 or 0.0',2,40,'emulator','result','[]','it fires in Triton''s interpreter too: result[1] depends on memory that nobody wrote: it is 1.305771e+36 or 0.0','[]','Seen',1,NULL,5,5,'2026-12-30T08:31:14+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('2fbdffa42a58','modifies','ops.py','input-modified','kernel','confirmed','x[0] was 1.0 and is now 0.0, but x is not in writes',2,40,'emulator','x','[]','it fires in Triton''s interpreter too: x[0] was 1.0 and is now 0.0, but x is not in writes','[]','Seen',1,NULL,5,5,'2026-12-30T08:31:14+00:00','2026-12-30T08:31:18+00:00');
INSERT INTO "findings" VALUES('bb542befd252','race','ops.py','race','kernel','confirmed','write of out[0] by program (1, 0, 0) at ops.py:20: program (0, 0, 0) touches it too, and nothing orders the two',2,40,'emulator','_last_wins: out','[]','it fires in Triton''s interpreter too: write of out[0] by program (1, 0, 0) at ops.py:20: races with program (0, 0, 0)','[]','Seen',1,NULL,5,5,'2026-12-30T08:31:15+00:00','2026-12-30T08:31:19+00:00');
INSERT INTO "findings" VALUES('cb6cb05d97cc','raises','ops.py','exception','kernel','confirmed','ValueError at ops.py:90: odd',3,17,'emulator','raises: ValueError: raise ValueError(''odd'')','[]','it fires in Triton''s interpreter too: ValueError at ops.py:90: odd','["needs N such as 3"]','Seen',1,NULL,5,5,'2026-12-30T08:31:15+00:00','2026-12-30T08:31:19+00:00');
INSERT INTO "findings" VALUES('dd681f9df581','contract','ops.py','contract','kernel','confirmed','the launcher accepted a call that breaks rule ''odd''',3,14,'emulator','accepts: odd','[]','checking a call is the launcher''s own work','["needs N such as 3"]','Seen',1,NULL,5,5,'2026-12-30T08:31:16+00:00','2026-12-30T08:31:19+00:00');
INSERT INTO "findings" VALUES('731b38318210','miscompiled','ops.py','mismatch','compiler','wontfix','result[0] is 1.0, expected 2.0 (1 of 2 elements wrong)',10,37,'emulator','result: values','[]','it shows in the Ascend front end''s output, and the same case does not show it in Triton''s interpreter','[]','The compiler''s',1,NULL,5,5,'2026-12-30T08:31:16+00:00','2026-12-30T08:31:19+00:00');
INSERT INTO "findings" VALUES('4cd61d041940','program','<generated>','compile-error','compiler','confirmed','the compiler crashed: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation',4,1,'emulator','compiler crash: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation (arith.extui)','["address: carried by a loop", "address: irregular", "loop", "reset in a loop"]','no input, valid or not, should crash a compiler','["needs address: carried by a loop, address: irregular, loop, reset in a loop"]','Irregular offsets that a loop carries abort the compiler.
An integer tile that a loop carries and that reaches an address or a mask is always analysed as a start and strides, whatever it is made of.
Stage: `triton-to-linalg`, rewriteLoopOp.
Confirmed: The compiler itself stops, with no emulator involved. It passes on a GPU.',1,NULL,3,3,'2026-12-30T08:31:22+00:00','2026-12-30T08:31:22+00:00');
INSERT INTO "findings" VALUES('79d7227fa2ca','program','<generated>','compile-error','compiler','confirmed','the compiler crashed: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation',4,1,'emulator','compiler crash: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation (scf.if)','["address: set in a branch", "branch"]','no input, valid or not, should crash a compiler','["needs address: set in a branch, branch"]','Offsets or pointers out of an `if` abort the compiler.
A tile that a run-time branch yields is taken for regular if both arms are, and the analysis of regular addresses has no case for `scf.if`.
Stage: `triton-to-linalg`, BlockDataParser::parse.
Confirmed: The compiler itself stops, with no emulator involved. It passes on a GPU.
Workaround: Choose the offsets with `tl.where`.',1,NULL,3,3,'2026-12-30T08:31:22+00:00','2026-12-30T08:31:22+00:00');
INSERT INTO "findings" VALUES('40d70c936fcd','program','<generated>','mismatch','compiler','confirmed','out2[0] is 99, expected 0 (2 of 2 elements wrong)',6,1,'emulator','wrong result','["address: stride 2", "address: stride 2 (in a load)", "address: stride 2 (in a store)", "compiler: interleaves two stores", "compiler: keeps every other element", "two outputs"]','it shows in the Ascend front end''s output, and the same case does not show it in Triton''s interpreter','["needs address: stride 2, two outputs"]','Reported',1,NULL,3,3,'2026-12-30T08:31:25+00:00','2026-12-30T08:31:25+00:00');
CREATE TABLE history (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, key TEXT NOT NULL, at TEXT NOT NULL,
            step INTEGER NOT NULL, status TEXT NOT NULL, was TEXT, note TEXT, duplicate_of TEXT,
            decided INTEGER NOT NULL, by TEXT NOT NULL, run_key TEXT, source TEXT NOT NULL, backend TEXT NOT NULL,
            environment TEXT NOT NULL, PRIMARY KEY (finding_id, key));
INSERT INTO "history" VALUES('b247c798874e','b348b495247dfafe','2026-12-30T08:31:10.355951+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('2962e25d70c7','c317dc7352784020','2026-12-30T08:31:10.819173+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('5feb22a2b959','8a7e8e2fc47f3510','2026-12-30T08:31:12.542684+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('7e9f32858109','83148ed21e1dea11','2026-12-30T08:31:13.104446+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('471bf1b8872c','1002dce0a190f87d','2026-12-30T08:31:13.529410+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('1e4275f39535','5041b65566f7fe19','2026-12-30T08:31:13.975796+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('ecdf9fc34b96','6f7c7e8e711129bd','2026-12-30T08:31:14.501694+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('2fbdffa42a58','ae3cfc432184a232','2026-12-30T08:31:14.850974+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('bb542befd252','a4cc9751ffebd49f','2026-12-30T08:31:15.333512+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('cb6cb05d97cc','b38de8bb1347699c','2026-12-30T08:31:15.770169+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('dd681f9df581','c8dd45432c5ebba1','2026-12-30T08:31:16.203495+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('731b38318210','a290d3790c16e155','2026-12-30T08:31:16.689780+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('4cd61d041940','d78b47906e316968','2026-12-30T08:31:22.214377+00:00',1,'confirmed',NULL,'Irregular offsets that a loop carries abort the compiler.
An integer tile that a loop carries and that reaches an address or a mask is always analysed as a start and strides, whatever it is made of.
Stage: `triton-to-linalg`, rewriteLoopOp.
Confirmed: The compiler itself stops, with no emulator involved. It passes on a GPU.',NULL,0,'run 2','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb','71832cdbe176','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('79d7227fa2ca','a33c1ba229cf516f','2026-12-30T08:31:22.534125+00:00',1,'confirmed',NULL,'Offsets or pointers out of an `if` abort the compiler.
A tile that a run-time branch yields is taken for regular if both arms are, and the analysis of regular addresses has no case for `scf.if`.
Stage: `triton-to-linalg`, BlockDataParser::parse.
Confirmed: The compiler itself stops, with no emulator involved. It passes on a GPU.
Workaround: Choose the offsets with `tl.where`.',NULL,0,'run 2','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb','af4c59c82333','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('40d70c936fcd','27a58d2adb32d11f','2026-12-30T08:31:25.433001+00:00',1,'confirmed',NULL,'A load between two interleaved stores misses the first.
Two stores of stride 2 into one tensor are joined at the place of the second, whatever lies between them.
Stage: `triton-to-linalg`, InterleaveStatusOptimization.
Confirmed: The output has one store, after the load.
Workaround: Pass the stride at run time.',NULL,0,'run 2','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb','e8be5f4e0a77','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('b247c798874e','99327e6915505169','2026-12-30T08:33:23.285154+00:00',2,'confirmed',NULL,'Strides are ignored',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('2962e25d70c7','522199230891fe73','2026-12-30T08:33:23.565588+00:00',2,'wontfix',NULL,'Inputs are finite 在生产中',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('5feb22a2b959','c98cf3979237166a','2026-12-30T08:33:23.806931+00:00',2,'confirmed',NULL,NULL,NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('7e9f32858109','172cfd8382590c72','2026-12-30T08:33:24.047869+00:00',2,'duplicate',NULL,'Same cause','5feb22a2b959',1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('1e4275f39535','903d012fa037eeb7','2026-12-30T08:33:24.372337+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('ecdf9fc34b96','17851a68dd146c28','2026-12-30T08:33:24.373006+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('2fbdffa42a58','cea98befd46c2d1a','2026-12-30T08:33:24.373306+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('bb542befd252','b561c3136e654c88','2026-12-30T08:33:24.373596+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('cb6cb05d97cc','e48432a2b0b79fc0','2026-12-30T08:33:24.373855+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('dd681f9df581','3b2fb9d11f5efa04','2026-12-30T08:33:24.374100+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('471bf1b8872c','88599cff9b3b8c4f','2026-12-30T08:33:24.374360+00:00',2,'confirmed',NULL,'Seen',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('731b38318210','de67207922a0eac9','2026-12-30T08:33:24.805560+00:00',2,'wontfix',NULL,'The compiler''s',NULL,1,'triage',NULL,'41302f81e61e','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('40d70c936fcd','44078758aa60f9c0','2026-12-30T08:33:25.172393+00:00',2,'confirmed',NULL,'Reported',NULL,1,'triage',NULL,'e8be5f4e0a77','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
CREATE TABLE kept_cases (
            file TEXT NOT NULL, target TEXT NOT NULL, recipes TEXT NOT NULL, PRIMARY KEY (file, target));
INSERT INTO "kept_cases" VALUES('ops.py','layout','[{"picks": {"x": ["far", 39]}, "patterns": {"x": "ties"}, "budget": 131072, "seed": 3974225307, "settled": {}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','non_finite','[{"picks": {"x": ["dense", 0]}, "patterns": {"x": "shuffled"}, "budget": 131072, "seed": 1882441496, "settled": {}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','long','[{"picks": {"N": ["tile", 87], "x": ["dense", 0]}, "patterns": {"x": "constant rows"}, "budget": 32768, "seed": 1537638304, "settled": {"N": 16}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','shape','[{"picks": {"N": ["uniform", 98], "x": ["dense", 0]}, "patterns": {"x": "constant rows"}, "budget": 32768, "seed": 3683565230, "settled": {"N": 38}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','overread','[{"picks": {"N": ["tile", 188], "x": ["dense", 0]}, "patterns": {"x": "whole"}, "budget": 32768, "seed": 3206977325, "settled": {"N": 16}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','modifies','[{"picks": {"N": ["spread", 75], "x": ["dense", 0]}, "patterns": {"x": "whole"}, "budget": 4096, "seed": 2856045851, "settled": {"N": 7}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','race','[{"picks": {"N": ["tile", 15796], "x": ["dense", 0]}, "patterns": {"x": "ordinary"}, "budget": 32768, "seed": 4294674673, "settled": {"N": 32}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','raises','[{"picks": {"N": ["tile", 20], "x": ["dense", 0]}, "patterns": {"x": "ordinary"}, "budget": 32768, "seed": 3848917681, "settled": {"N": 10}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','contract','[{"picks": {"N": ["low", 12884335], "x": ["dense", 0]}, "patterns": {"x": "thresholds"}, "budget": 32768, "seed": 3615047525, "settled": {"N": 2}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','miscompiled','[{"picks": {"x": ["dense", 0]}, "patterns": {"x": "shuffled"}, "budget": 4096, "seed": 3921650223, "settled": {}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','options','[{"picks": {"T": ["option", 1], "mode": ["option", 1], "x": ["dense", 0], "y": ["dense", 0]}, "patterns": {"x": "magnitudes", "y": "whole"}, "budget": 131072, "seed": 158118861, "settled": {}, "constants": []}, {"picks": {"T": ["option", 0], "mode": ["option", 0], "x": ["dense", 0], "y": ["dense", 3]}, "patterns": {"x": "constant rows", "y": "constant rows"}, "budget": 4096, "seed": 396493310, "settled": {}, "constants": []}]');
INSERT INTO "kept_cases" VALUES('ops.py','unwritten','[{"picks": {"N": ["tile", 316960], "x": ["dense", 0]}, "patterns": {"x": "whole"}, "budget": 4096, "seed": 1998062673, "settled": {"N": 4}, "constants": []}, {"picks": {"N": ["low", 5], "x": ["dense", 0]}, "patterns": {"x": "constant"}, "budget": 32768, "seed": 2770226747, "settled": {"N": 2}, "constants": []}]');
CREATE TABLE reproducers (
            finding_id TEXT PRIMARY KEY REFERENCES findings(id) ON DELETE CASCADE,
            run_id INTEGER REFERENCES runs(id) ON DELETE SET NULL,
            inputs TEXT NOT NULL, fault TEXT NOT NULL, path TEXT NOT NULL, source TEXT NOT NULL, device TEXT NOT NULL,
            soc TEXT NOT NULL, environment TEXT NOT NULL, survey TEXT NOT NULL);
INSERT INTO "reproducers" VALUES('b247c798874e',1,'{"inputs": {"x": {"dtype": "float32", "shape": [2, 3], "strides": [1, 2], "offset": 0}}, "seed": 3974225307, "derived": []}','{"kind": "mismatch", "signature": "result: values", "summary": "result[0, 0] is 2.0, expected 1.0 (6 of 6 elements wrong)", "site": null, "details": {"output": "result", "index": [0, 0], "allowance": 0.0, "wrong": 6, "got": 2.0, "expected": 1.0}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [2, 3], "sizes": {}, "cell": [1, 1], "rows": ["xxx", "xxx"], "tiles": []}, "grid": null}');
INSERT INTO "reproducers" VALUES('2962e25d70c7',1,'{"inputs": {"x": {"dtype": "float32", "shape": [4], "strides": [1], "offset": 0}}, "seed": 1882441496, "derived": []}','{"kind": "mismatch", "signature": "result: values", "summary": "result[2] is -3.4028235e+38, expected -inf (1 of 4 elements wrong)", "site": null, "details": {"output": "result", "index": [2], "allowance": 0.0, "wrong": 1, "got": -3.4028235e+38, "expected": "-inf"}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [4], "sizes": {}, "cell": [1, 1], "rows": ["..x."], "tiles": []}, "grid": null}');
INSERT INTO "reproducers" VALUES('5feb22a2b959',1,'{"inputs": {"N": 33, "x": {"dtype": "float32", "shape": [33], "strides": [1], "offset": 0}}, "seed": 3006718421, "derived": []}','{"kind": "mismatch", "signature": "result: values", "summary": "result[0] is 2.0, expected 1.0 (33 of 33 elements wrong)", "site": null, "details": {"output": "result", "index": [0], "allowance": 0.0, "wrong": 33, "got": 2.0, "expected": 1.0}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [39], "sizes": {"N": 39}, "cell": [1, 1], "rows": ["xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"], "tiles": []}, "grid": {"axes": {"N": [15, 16, 17, 32, 33, 34]}, "rows": ["....xx"]}}');
INSERT INTO "reproducers" VALUES('7e9f32858109',1,'{"inputs": {"T": "float16", "mode": "b", "x": {"dtype": "float16", "shape": [2], "strides": [1], "offset": 0}, "y": {"dtype": "float32", "shape": [1], "strides": [1], "offset": 0}}, "seed": 1360333150, "derived": []}','{"kind": "mismatch", "signature": "result: values", "summary": "result[0] is 2.0, expected 1.0 (2 of 2 elements wrong)", "site": null, "details": {"output": "result", "index": [0], "allowance": 0.0, "wrong": 2, "got": 2.0, "expected": 1.0}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [2], "sizes": {}, "cell": [1, 1], "rows": ["xx"], "tiles": []}, "grid": null}');
INSERT INTO "reproducers" VALUES('471bf1b8872c',1,'{"inputs": {"N": 2, "x": {"dtype": "float32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 3683565230, "derived": []}','{"kind": "mismatch", "signature": "result: shape", "summary": "result has shape [1], expected [2]", "site": null, "details": {"output": "result", "got": "[1]", "expected": "[2]"}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 15, 16, 17, 32, 33]}, "rows": ["xxxxxxx"]}}');
INSERT INTO "reproducers" VALUES('1e4275f39535',1,'{"inputs": {"N": 2, "x": {"dtype": "float32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 3206977325, "derived": []}','{"kind": "out-of-bounds", "signature": "_copy: tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored): read x", "summary": "read of x[2] by program (0, 0, 0) at ops.py:15: outside a tensor of shape (2,) and strides (1,)", "site": {"function": "_copy", "file": "/project/ops.py", "line": 15, "text": "tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)"}, "details": {"access": "read", "argument": "x", "index": 2, "program": [0, 0, 0]}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 15, 16, 17, 32, 33]}, "rows": ["xxxxxxx"]}}');
INSERT INTO "reproducers" VALUES('ecdf9fc34b96',1,'{"inputs": {"N": 2, "x": {"dtype": "float32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 1998062673, "derived": []}','{"kind": "uninitialized", "signature": "result", "summary": "result[1] depends on memory that nobody wrote: it is 1.305771e+36 or 0.0", "site": null, "details": {"output": "result", "element": [1]}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [34], "sizes": {"N": 34}, "cell": [1, 1], "rows": [".................................x"], "tiles": []}, "grid": {"axes": {"N": [2, 3, 15, 16, 17, 32, 33]}, "rows": ["xxxxxxx"]}}');
INSERT INTO "reproducers" VALUES('2fbdffa42a58',1,'{"inputs": {"N": 2, "x": {"dtype": "float32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 2856045851, "derived": []}','{"kind": "input-modified", "signature": "x", "summary": "x[0] was 1.0 and is now 0.0, but x is not in writes", "site": null, "details": {"input": "x", "element": [0]}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 15, 16, 17, 32, 33]}, "rows": ["xxxxxxx"]}}');
INSERT INTO "reproducers" VALUES('bb542befd252',1,'{"inputs": {"N": 2, "x": {"dtype": "float32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 4294674673, "derived": []}','{"kind": "race", "signature": "_last_wins: out", "summary": "write of out[0] by program (1, 0, 0) at ops.py:20: program (0, 0, 0) touches it too, and nothing orders the two", "site": {"function": "_last_wins", "file": "/project/ops.py", "line": 20, "text": "tl.store(out, tl.program_id(0).to(tl.float32))"}, "details": {"access": "write", "argument": "out", "index": 0, "program": [1, 0, 0]}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 15, 16, 17, 32, 33]}, "rows": ["xxxxxxx"]}}');
INSERT INTO "reproducers" VALUES('cb6cb05d97cc',1,'{"inputs": {"N": 3, "x": {"dtype": "float32", "shape": [3], "strides": [1], "offset": 0}}, "seed": 4194115456, "derived": []}','{"kind": "exception", "signature": "raises: ValueError: raise ValueError(''odd'')", "summary": "ValueError at ops.py:90: odd", "site": {"function": "raises", "file": "/project/ops.py", "line": 90, "text": "raise ValueError(\"odd\")"}, "details": {"exception": "ValueError"}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 4, 15, 16, 17, 32, 33]}, "rows": [".x.x.x.x"]}}');
INSERT INTO "reproducers" VALUES('dd681f9df581',1,'{"inputs": {"N": 3, "x": {"dtype": "float32", "shape": [3], "strides": [1], "offset": 0}}, "seed": 494010473, "derived": []}','{"kind": "contract", "signature": "accepts: odd", "summary": "the launcher accepted a call that breaks rule ''odd''", "site": null, "details": {}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"N": [2, 3, 4, 15, 16, 17, 32, 33]}, "rows": [".x.x.x.x"]}}');
INSERT INTO "reproducers" VALUES('731b38318210',1,'{"inputs": {"x": {"dtype": "float32", "shape": [10], "strides": [1], "offset": 0}}, "seed": 3921650223, "derived": []}','{"kind": "mismatch", "signature": "result: values", "summary": "result[0] is 1.0, expected 2.0 (1 of 2 elements wrong)", "site": null, "details": {"output": "result", "index": [0], "allowance": 0.0, "wrong": 1, "got": 1.0, "expected": 2.0}}','/project/ops.py','"""A bug of each kind, and one for each thing that an ID can be made of."""

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Int, Tensor, target

ROW = dict(N=Int(2, 40), x=Tensor("N", low=1, high=9))


@triton.jit
def _copy(x, out, loaded, stored):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at, mask=at < loaded, other=0.0), mask=at < stored)


@triton.jit
def _last_wins(out):
    tl.store(out, tl.program_id(0).to(tl.float32))


@triton.jit
def _squares(x, out):
    tl.store(out + tl.arange(0, 2), tl.load(x + tl.arange(2, 4) * tl.arange(2, 4)))


def copy(x, overread=0, skipped=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    _copy[(1,)](x, out, x.numel() + overread, x.numel() - skipped)
    return out


@target(reference=lambda x: x, inputs=dict(x=Tensor("2 3", low=1, high=9, layout="any")))
def layout(x):
    return copy(x) + (not x.is_contiguous())


@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def non_finite(x):
    return copy(x).nan_to_num()


@target(reference=lambda x: x, inputs=ROW)
def long(x):
    return copy(x) + (len(x) > 32)


@target(
    reference=lambda x: x,
    inputs=dict(T=Choice("float32", "float16"), mode=Choice("a", "b"), x=Tensor("2", "T", low=1, high=9), y=Tensor("1", optional=True)),
)
def options(x, y, mode):
    return copy(x) + (x.dtype is torch.float16 and mode == "b" and y is not None)


@target(reference=lambda x: x, inputs=ROW)
def shape(x):
    return copy(x)[1:]


@target(reference=lambda x: x, inputs=ROW)
def overread(x):
    return copy(x, overread=1)


@target(reference=lambda x: x, inputs=ROW)
def unwritten(x):
    return copy(x, skipped=1)


@target(reference=lambda x: x, inputs=ROW)
def modifies(x):
    out = copy(x)
    x.zero_()
    return out


@target(reference=lambda: torch.ones(1), inputs=ROW)
def race(x):
    out = x.new_zeros(1)
    _last_wins[(2,)](out)
    return out


@target(reference=lambda x: x, inputs=ROW)
def raises(x):
    if len(x) % 2:
        raise ValueError("odd")
    return copy(x)


@target(reference=lambda x: x, inputs=ROW, rejects=dict(odd=lambda N: N % 2))
def contract(x):
    return copy(x)


@target(reference=lambda x: x[[4, 9]], inputs=dict(x=Tensor("10", low=1, high=9)))
def miscompiled(x):
    out = x.new_empty(2)
    _squares[(1,)](x, out)
    return out
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": {"output": "result", "shape": [2], "sizes": {}, "cell": [1, 1], "rows": ["x."], "tiles": []}, "grid": null}');
INSERT INTO "reproducers" VALUES('4cd61d041940',2,'{"inputs": {"x": {"dtype": "int32", "shape": [2], "strides": [1], "offset": 0}, "out": {"dtype": "int32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 0, "derived": ["out", "x"]}','{"kind": "compile-error", "signature": "compiler crash: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation", "summary": "the compiler crashed: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation", "site": {"function": "kernel", "file": "program.py", "line": 11, "text": "def kernel(x, out):"}, "details": {}}','<generated>','from math import inf, nan

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, target


@triton.jit
def kernel(x, out):
    i1 = tl.arange(0, 2)
    i2 = (i1 < 0).to(tl.int32)
    for k in range(2):
        v = tl.load(x + i2)
        tl.store(out + i1, v)
        i2 = tl.arange(0, 2)


def reference(out):
    out.copy_(torch.tensor([1, 2], dtype=torch.int32))


@target(
    reference=reference,
    inputs=dict(
        x=Derived(lambda: torch.tensor([1, 2], dtype=torch.int32)),
        out=Derived(lambda: torch.tensor([99, 99], dtype=torch.int32)),
    ),
    writes=(''out'',),
    tolerance=dict(rtol=0.0, atol=0.0),
)
def program(x, out):
    kernel[(1,)](x, out, num_warps=1)
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": null}');
INSERT INTO "reproducers" VALUES('79d7227fa2ca',2,'{"inputs": {"out": {"dtype": "int32", "shape": [2], "strides": [1], "offset": 0}, "x": {"dtype": "int32", "shape": [2], "strides": [1], "offset": 0}, "n": 0}, "seed": 0, "derived": ["out", "x"]}','{"kind": "compile-error", "signature": "compiler crash: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation", "summary": "the compiler crashed: unreachable code in BlockPtrAnalysis.cpp: encountered AddPtrOp produced by unsupported operation", "site": {"function": "kernel", "file": "program.py", "line": 11, "text": "def kernel(out, x, n):"}, "details": {}}','<generated>','from math import inf, nan

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, target


@triton.jit
def kernel(out, x, n):
    i = tl.arange(0, 2) * 0
    if n < 0:
        pass
    else:
        i = tl.arange(0, 2)
    tl.store(out + tl.arange(0, 2), tl.load(x + i))


def reference(out):
    out.copy_(torch.tensor([1, 2], dtype=torch.int32))


@target(
    reference=reference,
    inputs=dict(
        out=Derived(lambda: torch.tensor([99, 99], dtype=torch.int32)),
        x=Derived(lambda: torch.tensor([1, 2], dtype=torch.int32)),
        n=Choice(0),
    ),
    writes=(''out'',),
    tolerance=dict(rtol=0.0, atol=0.0),
)
def program(out, x, n):
    kernel[(1,)](out, x, n)
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": null}');
INSERT INTO "reproducers" VALUES('40d70c936fcd',2,'{"inputs": {"out1": {"dtype": "int32", "shape": [4], "strides": [1], "offset": 0}, "out2": {"dtype": "int32", "shape": [2], "strides": [1], "offset": 0}}, "seed": 0, "derived": ["out1", "out2"]}','{"kind": "mismatch", "signature": "out2: values", "summary": "out2[0] is 99, expected 0 (2 of 2 elements wrong)", "site": null, "details": {"output": "out2", "index": [0], "allowance": 0.0, "wrong": 2, "got": 99, "expected": 0}}','<generated>','from math import inf, nan

import torch
import triton
import triton.language as tl

from fuzzer import Choice, Derived, target


@triton.jit
def kernel(out1, out2):
    i = tl.arange(0, 2)
    p1 = out1 + i * 2 + 1
    tl.store(p1, i)
    p2 = out1 + i * 2 + 1
    v = tl.load(p2)
    tl.store(out2 + i, v)
    tl.store(out1 + i * 2, i)


def reference(out1, out2):
    out1.copy_(torch.tensor([0, 0, 1, 1], dtype=torch.int32))
    out2.copy_(torch.tensor([0, 1], dtype=torch.int32))


@target(
    reference=reference,
    inputs=dict(
        out1=Derived(lambda: torch.tensor([99, 99, 99, 99], dtype=torch.int32)),
        out2=Derived(lambda: torch.tensor([99, 99], dtype=torch.int32)),
    ),
    writes=(''out1'', ''out2''),
    tolerance=dict(rtol=0.0, atol=0.0),
)
def program(out1, out2):
    kernel[(1,)](out1, out2, num_warps=1)
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": null}');
CREATE TABLE run_hits (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, run_key TEXT NOT NULL,
            hits INTEGER NOT NULL, PRIMARY KEY (finding_id, run_key)) WITHOUT ROWID;
INSERT INTO "run_hits" VALUES('1e4275f39535','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',40);
INSERT INTO "run_hits" VALUES('2962e25d70c7','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',7);
INSERT INTO "run_hits" VALUES('2fbdffa42a58','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',40);
INSERT INTO "run_hits" VALUES('40d70c936fcd','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb',1);
INSERT INTO "run_hits" VALUES('471bf1b8872c','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',40);
INSERT INTO "run_hits" VALUES('4cd61d041940','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb',1);
INSERT INTO "run_hits" VALUES('5feb22a2b959','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',7);
INSERT INTO "run_hits" VALUES('731b38318210','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',37);
INSERT INTO "run_hits" VALUES('79d7227fa2ca','2026-12-30T08:31:21.787251+00:00 8b29794927465fcb',1);
INSERT INTO "run_hits" VALUES('7e9f32858109','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',7);
INSERT INTO "run_hits" VALUES('b247c798874e','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',23);
INSERT INTO "run_hits" VALUES('bb542befd252','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',40);
INSERT INTO "run_hits" VALUES('cb6cb05d97cc','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',17);
INSERT INTO "run_hits" VALUES('dd681f9df581','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',14);
INSERT INTO "run_hits" VALUES('ecdf9fc34b96','2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3',40);
CREATE TABLE run_samples (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, seconds REAL NOT NULL,
            cases INTEGER NOT NULL, coverage INTEGER NOT NULL, findings INTEGER NOT NULL);
INSERT INTO "run_samples" VALUES(1,2.61,1,5,0);
INSERT INTO "run_samples" VALUES(1,3.61,2,10,2);
INSERT INTO "run_samples" VALUES(1,4.61,11,15,2);
INSERT INTO "run_samples" VALUES(1,5.62,14,20,3);
INSERT INTO "run_samples" VALUES(1,6.62,16,30,5);
INSERT INTO "run_samples" VALUES(1,7.62,18,40,8);
INSERT INTO "run_samples" VALUES(1,8.62,25,52,10);
INSERT INTO "run_samples" VALUES(1,9.62,52,55,12);
INSERT INTO "run_samples" VALUES(1,10.63,165,57,12);
INSERT INTO "run_samples" VALUES(1,11.63,343,58,12);
INSERT INTO "run_samples" VALUES(1,12.08,480,58,12);
INSERT INTO "run_samples" VALUES(2,2.02,1,0,1);
INSERT INTO "run_samples" VALUES(2,5.24,3,0,3);
INSERT INTO "run_samples" VALUES(2,5.24,3,0,3);
CREATE TABLE run_targets (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, file TEXT NOT NULL, name TEXT NOT NULL,
            cases INTEGER NOT NULL, elements INTEGER NOT NULL, judged REAL NOT NULL, seconds REAL NOT NULL,
            rejected TEXT NOT NULL, skipped TEXT NOT NULL, unchecked INTEGER NOT NULL, kernels TEXT NOT NULL,
            dtypes TEXT NOT NULL, ended_by TEXT NOT NULL, error TEXT, PRIMARY KEY (run_id, file, name));
INSERT INTO "run_targets" VALUES(1,'ops.py','layout',40,240,1.0,0.31,'{}','{}',0,'["_copy"]','{"float32": {"passed": 17, "wrong": 23, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','non_finite',40,160,1.0,0.13,'{}','{}',0,'["_copy"]','{"float32": {"passed": 33, "wrong": 7, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','long',40,624,1.0,0.76,'{}','{}',0,'["_copy"]','{"float32": {"passed": 33, "wrong": 7, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','options',40,109,1.0,0.16,'{}','{}',0,'["_copy"]','{"float16": {"passed": 14, "wrong": 7, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}, "float32": {"passed": 19, "wrong": 0, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','shape',40,638,0.0,0.18,'{}','{}',0,'["_copy"]','{"float32": {"passed": 0, "wrong": 40, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','overread',40,537,1.0,0.18,'{}','{}',0,'["_copy"]','{"float32": {"passed": 0, "wrong": 40, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','unwritten',40,693,1.0,0.16,'{}','{}',0,'["_copy"]','{"float32": {"passed": 0, "wrong": 40, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','modifies',40,527,1.0,0.16,'{}','{}',0,'["_copy"]','{"float32": {"passed": 0, "wrong": 40, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','race',40,688,1.0,0.2,'{}','{}',0,'["_last_wins"]','{"float32": {"passed": 0, "wrong": 40, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','raises',40,729,1.0,0.19,'{}','{}',0,'["_copy"]','{"float32": {"passed": 23, "wrong": 17, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','contract',40,698,1.0,0.14,'{}','{}',0,'["_copy"]','{"float32": {"passed": 26, "wrong": 14, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(1,'ops.py','miscompiled',40,400,1.0,0.21,'{}','{}',0,'["_squares"]','{"float32": {"passed": 3, "wrong": 37, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
INSERT INTO "run_targets" VALUES(2,'<generated>','program',3,5819,1.0,0.59,'{}','{}',0,'["kernel"]','{"any": {"passed": 0, "wrong": 1, "refused": 2, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
CREATE TABLE runs (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, started TEXT NOT NULL, finished TEXT,
            backend TEXT NOT NULL, seed INTEGER NOT NULL, environment TEXT NOT NULL);
INSERT INTO "runs" VALUES(1,'2026-12-30T08:31:09.342197+00:00 b6a7244531c698e3','2026-12-30T08:31:09+00:00','2026-12-30T08:31:19+00:00','emulator',1,'{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "runs" VALUES(2,'2026-12-30T08:31:21.787251+00:00 8b29794927465fcb','2026-12-30T08:31:21+00:00','2026-12-30T08:31:25+00:00','emulator',1,'{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
CREATE TABLE successors (
            id TEXT PRIMARY KEY, successor TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE);
INSERT INTO "successors" VALUES('58a6153fb1ff','b247c798874e');
INSERT INTO "successors" VALUES('fc7546eace03','2962e25d70c7');
INSERT INTO "successors" VALUES('b4b6176ae713','5feb22a2b959');
INSERT INTO "successors" VALUES('7b16b7cd01c2','7e9f32858109');
INSERT INTO "successors" VALUES('9b0ec63de0ae','471bf1b8872c');
INSERT INTO "successors" VALUES('9e84c46f82fa','1e4275f39535');
INSERT INTO "successors" VALUES('b395d7615011','ecdf9fc34b96');
INSERT INTO "successors" VALUES('41e5f36ad2e2','2fbdffa42a58');
INSERT INTO "successors" VALUES('f4c9b1b892d0','bb542befd252');
INSERT INTO "successors" VALUES('f1227814e7db','cb6cb05d97cc');
INSERT INTO "successors" VALUES('2894e1e6a1a1','dd681f9df581');
INSERT INTO "successors" VALUES('86af8bafc578','731b38318210');
INSERT INTO "successors" VALUES('72159859ccfa','40d70c936fcd');
CREATE TABLE tensors (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            bytes BLOB NOT NULL, PRIMARY KEY (finding_id, name));
INSERT INTO "tensors" VALUES('b247c798874e','x',X'0000803F0000803F0000803F0000803F0000803F0000803F');
INSERT INTO "tensors" VALUES('2962e25d70c7','x',X'0000000000000000000080FF00000000');
INSERT INTO "tensors" VALUES('5feb22a2b959','x',X'0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F');
INSERT INTO "tensors" VALUES('7e9f32858109','x',X'003C003C');
INSERT INTO "tensors" VALUES('7e9f32858109','y',X'00000000');
INSERT INTO "tensors" VALUES('471bf1b8872c','x',X'0000803F0000803F');
INSERT INTO "tensors" VALUES('1e4275f39535','x',X'0000803F0000803F');
INSERT INTO "tensors" VALUES('ecdf9fc34b96','x',X'0000803F0000803F');
INSERT INTO "tensors" VALUES('2fbdffa42a58','x',X'0000803F0000803F');
INSERT INTO "tensors" VALUES('bb542befd252','x',X'0000803F0000803F');
INSERT INTO "tensors" VALUES('cb6cb05d97cc','x',X'0000803F0000803F0000803F');
INSERT INTO "tensors" VALUES('dd681f9df581','x',X'0000803F0000803F0000803F');
INSERT INTO "tensors" VALUES('731b38318210','x',X'0000803F0000803F0000803F0000803F000000400000803F0000803F0000803F0000803F0000803F');
INSERT INTO "tensors" VALUES('4cd61d041940','x',X'0100000002000000');
INSERT INTO "tensors" VALUES('4cd61d041940','out',X'6300000063000000');
INSERT INTO "tensors" VALUES('79d7227fa2ca','out',X'6300000063000000');
INSERT INTO "tensors" VALUES('79d7227fa2ca','x',X'0100000002000000');
INSERT INTO "tensors" VALUES('40d70c936fcd','out1',X'63000000630000006300000063000000');
INSERT INTO "tensors" VALUES('40d70c936fcd','out2',X'6300000063000000');
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX findings_by_target ON findings (file, target);
CREATE INDEX findings_by_original ON findings (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX findings_worst_first ON findings (
            CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END = 99, CASE kind WHEN 'mismatch' THEN 0 WHEN 'out-of-bounds' THEN 1 WHEN 'race' THEN 2 WHEN 'uninitialized' THEN 3 WHEN 'input-modified' THEN 4 WHEN 'nondeterministic' THEN 5 WHEN 'crash' THEN 6 WHEN 'hang' THEN 7 WHEN 'contract' THEN 8 WHEN 'exception' THEN 9 WHEN 'compile-error' THEN 10 WHEN 'limit' THEN 11 WHEN 'imprecise' THEN 12 ELSE 99 END, CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END, hits DESC, id, kind, blame, status, backend, file, target, json_object('id', id, 'target', target, 'file', file, 'kind', kind, 'blame', blame, 'summary', summary, 'elements', elements, 'backend', backend, 'signature', signature, 'needs', json(needs), 'evidence', evidence, 'conditions', json(conditions), 'investigated', json(iif(investigated, 'true', 'false')), 'status', status, 'note', note, 'hits', hits, 'duplicate_of', duplicate_of, 'reruns', reruns, 'returns', returns));
CREATE INDEX hits_by_run ON run_hits (run_key);
CREATE VIEW run_findings AS
            SELECT id AS run_id, finding_id, hits FROM run_hits JOIN runs ON key = run_key;
CREATE INDEX reproducers_by_run ON reproducers (run_id);
CREATE INDEX history_by_original ON history (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX successors_by_finding ON successors (successor);
CREATE INDEX samples_by_run ON run_samples (run_id);
COMMIT;
