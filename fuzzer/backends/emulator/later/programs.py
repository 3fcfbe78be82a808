"""Runs the programs of one ascendnpu-ir release, and takes the IR out of what they print.

`bishengir-compile` plans the chip's buffers and then hands over to `hivmc`, which only CANN has. Getting that far is a
pass, and the IR at that point is the *last stage*.
"""

import contextlib
import functools
import os
import re
import resource
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fuzzer.backends.emulator.later.locations import split_locations

# Ordinary kernels take under a second. It counts CPU time, so that a busy machine makes no finding.
CPU_SECONDS = 60
CPU_SECONDS_IF_GENERATED = 6  # Those kernels are short, and reducing one takes many compiles.
# For a compiler that waits without working. That says nothing about the kernel, and it is asked again another time.
WALL_SECONDS = 600
TOO_SLOW = "too slow"

# Kernel options, and the flags that triton-ascend turns them into when they are not None.
FLAGS = {
    "multibuffer": "enable-auto-multi-buffer",
    "enable_auto_bind_sub_block": "enable-auto-bind-sub-block",
    "enable_hivm_auto_cv_balance": "enable-hivm-auto-cv-balance",
    "sync_solver": "enable-hivm-graph-sync-solver",
    "unit_flag": "enable-hivm-unit-flag-sync",
    "inject_barrier_all": "enable-hivm-inject-barrier-all-sync",
    "inject_block_all": "enable-hivm-inject-block-all-sync",
    "limit_auto_multi_buffer_only_for_local_buffer": "limit-auto-multi-buffer-only-for-local-buffer",
    "limit_auto_multi_buffer_of_local_buffer": "limit-auto-multi-buffer-of-local-buffer",
    "set_workspace_multibuffer": "set-workspace-multibuffer",
    "tile_mix_vector_loop": "tile-mix-vector-loop",
    "tile_mix_cube_loop": "tile-mix-cube-loop",
    "disable_auto_inject_block_sync": "disable-auto-inject-block-sync",
}
_DEFAULT_OPTIONS = {"multibuffer": True, "enable_auto_bind_sub_block": True}
_PIPELINE = ("--enable-hfusion-compile=true", "--enable-hivm-compile=true", "--enable-triton-kernel-compile=true")
_GENERIC = ("--mlir-print-op-generic", "--mlir-print-local-scope", "--mlir-print-debuginfo", "--mlir-disable-threading")
_TO_LIBRARY_CALLS = "convert-hivm-to-std"
# Into a folder, since on standard error each token is a system call, which comes to a quarter of a compile.
_DUMPS = "dumps"
_PRINT_LAST_STAGE = (f"--mlir-print-ir-before={_TO_LIBRARY_CALLS}", f"--mlir-print-ir-tree-dir={_DUMPS}")
_LOOP_FLAG, LOOP_PASS = "--enable-auto-blockify-loop", "auto-blockify-parallel-loop"

_HINT = r"tt\.divisibility = \d+ : i32"
# The vendor takes `mix_mode` out too.
_IGNORED = re.compile(rf' \{{{_HINT}\}}|{_HINT}, |, {_HINT}|, mix_mode = "\w*"')
_PASSED = re.compile(r"External hivmc run fails|\A\s*\[ERROR\] Cannot find hivmc-a5(?s:(?!.*error:))")
# A warning can share its line with a dump.
_DUMP = re.compile(
    r"// -----// IR Dump [^\n]*?\(([\w-]*)\)[^\n]*//----- //\n((?s:.*?)^\}\).*? : \(\) -> \(\)).*\n*", re.M
)


@dataclass(frozen=True)
class Source:
    """The front end's output, and the flags to compile it with."""

    linalg: str
    flags: tuple[str, ...]

    @classmethod
    def of(cls, linalg: str, options: Mapping[str, object], soc: str, loops_over_grid: bool = False) -> "Source":
        options = {**_DEFAULT_OPTIONS, **options}
        flags = [f"--{flag}={options[name]}" for name, flag in FLAGS.items() if options.get(name) is not None]
        return cls(linalg, (f"--target={soc}", *flags, *[_LOOP_FLAG] * loops_over_grid, *_PIPELINE))

    @property
    def loops_over_grid(self) -> bool:
        return _LOOP_FLAG in self.flags

    @functools.cached_property
    def is_vector(self) -> bool:
        """Whether it needs no cube core."""
        return 'mix_mode = "aiv"' in self.linalg

    @functools.cached_property
    def lines(self) -> list[str]:
        """The compiler's locations count these, from 1."""
        return [line for line in self.linalg.splitlines() if not line.startswith("#loc")]

    @functools.cached_property
    def text(self) -> str:
        """`lines` without what differs between copies of one kernel."""
        return _IGNORED.sub("", "\n".join(split_locations(line)[0] for line in self.lines)).rstrip()

    @functools.cached_property
    def kernel(self) -> str:
        return str(re.findall(r"func\.func @(\w+)", self.text)[0])


class Dump(NamedTuple):
    name: str  # Of a pass.
    module: str  # In MLIR's generic form.


class Output(NamedTuple):
    refusal: str  # Its log, or "" if the kernel compiles.
    retried: str = ""  # The buffer that overflowed until the compiler turned an optimisation off.
    last_stage: str = ""


class Programs:
    def __init__(self, folder: Path, cpu_seconds: int = CPU_SECONDS) -> None:
        self._folder, self.cpu_seconds = folder, cpu_seconds
        # The `bishengir-compile` of 1.0.0, which has no sibling for newer chips, prints around only three passes.
        self._can_print = (folder / "bishengir-compile-a5").exists()

    def compile(self, source: Source) -> Output | None:
        """None if the compiler was stopped from outside."""
        how = _PRINT_LAST_STAGE if self._can_print else ["--enable-debug-info=true"]
        status, printed = self._run("bishengir-compile", source.text, [*source.flags, *how, *_GENERIC])
        retried = re.search(r"\[NOTE\] (\w+) overflow detected", printed)
        if status == -signal.SIGXCPU:
            # Its retries add up to more than a short limit, and are no sign that it spins.
            is_busy = retried and self.cpu_seconds < CPU_SECONDS
            return Programs(self._folder).compile(source) if is_busy else Output(TOO_SLOW)
        if -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return None
        dumps, log = _DUMP.findall(printed), _DUMP.sub("", printed)
        if status == 0 or (status > 0 and _PASSED.search(log)):
            return Output("", retried[1] if retried else "", dumps[-1][1] if dumps else "")
        return Output(
            f"{log}\ndied with <Signals.{signal.Signals(-status).name}>" if status < 0 else log or "no output"
        )

    def after_each_pass(self, source: Source) -> list[Dump]:
        """Of each pass that changes the IR, up to the last stage."""
        _, dumps = self._dumps(source, "--mlir-print-ir-after-all", "--mlir-print-ir-after-change")
        names = [each.name for each in dumps]
        return dumps[: names.index(_TO_LIBRARY_CALLS)] if _TO_LIBRARY_CALLS in names else dumps

    def refusing_pass(self, source: Source) -> Dump | None:
        """For a kernel that does not compile: the last pass that starts, and its input."""
        status, dumps = self._dumps(source, "--mlir-print-ir-before-all")
        return dumps[-1] if status and dumps and _TO_LIBRARY_CALLS not in (each.name for each in dumps) else None

    def readable(self, module: str) -> str:
        """In the form that people write, or else as it is, since the IR between two passes need not verify."""
        status, printed = self._run("bishengir-opt", module, ["--mlir-print-local-scope"], output="-")
        return printed if status == 0 else "\n".join(split_locations(line)[0] for line in module.splitlines())

    def _dumps(self, source: Source, *how: str) -> tuple[int, list[Dump]]:
        """The exit status, and the dumps of the compiler's last attempt."""
        program, flags = (
            ("bishengir-compile", source.flags) if self._can_print else ("bishengir-opt", as_pipelines(source))
        )
        status, printed = self._run(program, source.text, [*flags, *how, "--mlir-print-ir-module-scope", *_GENERIC])
        dumps = [Dump(*each) for each in _DUMP.findall(printed)]
        return status, dumps[max((index for index, each in enumerate(dumps) if each == dumps[0]), default=0) :]

    def _run(self, program: str, module: str, flags: Sequence[str], output: str = "kernel") -> tuple[int, str]:
        with tempfile.TemporaryDirectory(prefix="npufuzz-") as folder:
            Path(folder, "kernel.mlir").write_text(module)
            # Its sibling for newer chips must be found, and the `hivmc` of some other release must not.
            path = self._folder if self._can_print else Path(__file__).with_name("stand_in")
            process = subprocess.Popen(
                [self._folder / program, "kernel.mlir", *flags, "-o", output],
                cwd=folder,
                env={"PATH": str(path), "TMPDIR": folder, "LLVM_DISABLE_SYMBOLIZATION": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            _restrain(process.pid, self.cpu_seconds)
            before = os.times()
            try:
                printed = process.communicate(timeout=WALL_SECONDS)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                return process.wait(), ""
            dumps = sorted(Path(folder, _DUMPS).rglob("*.mlir"), key=lambda file: file.stat().st_mtime_ns)
            # A compiler that is killed may leave half of one.
            printed += "".join(each[0] for file in dumps if (each := _DUMP.match(file.read_text(errors="replace"))))
        # The compiler catches SIGXCPU and goes on, so it is SIGKILL that ends it at its limit.
        used = sum(os.times()[2:4]) - sum(before[2:4])
        is_too_slow = process.returncode == -signal.SIGKILL and used > self.cpu_seconds / 2
        return -signal.SIGXCPU if is_too_slow else process.returncode, printed


def as_pipelines(source: Source) -> list[str]:
    """What the `bishengir-compile` of 1.0.0 does, as flags of its `bishengir-opt`."""
    given = {flag.partition("=")[0]: flag.removeprefix("--").lower() for flag in source.flags}
    triton, buffers = given["--enable-triton-kernel-compile"], given.get("--enable-auto-multi-buffer", "")
    cores = " ".join(given[flag] for flag in ("--enable-auto-bind-sub-block", _LOOP_FLAG) if flag in given)
    return [
        "--canonicalize-module",
        f"--hacc-append-device-spec={source.flags[0].removeprefix('--')}",
        f"--lower-hfusion-pipeline={triton} {buffers}",
        f"--convert-to-hivm-pipeline={triton}",
        f"--optimize-hivm-pipeline={triton} {buffers} {cores}",
    ]


def _restrain(pid: int, cpu_seconds: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(pid, resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
