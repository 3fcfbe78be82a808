"""Asks the vendor's later passes whether a kernel would compile for the card, without holding up the search.

`bishengir-compile` plans the chip's buffers and then hands over to `hivmc`, which only CANN has. Getting that far is a
pass. Its answer depends on the kernel and the flags alone, so each is worked out once and kept on disk.
"""

import contextlib
import functools
import hashlib
import os
import queue
import re
import resource
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzer.backends import socs, toolchain
from fuzzer.backends.emulator.locations import site_of, split_locations
from fuzzer.backends.error_texts import compiler_fault
from fuzzer.backends.interface import checks_are_eager
from fuzzer.errors import BackendUnavailable
from fuzzer.faults import Blame, CompileFailure, Fault, Kind, Stage

# Ordinary kernels take under a second. It counts CPU time, so that a busy machine makes no finding.
CPU_SECONDS = 60
# For a compiler that waits without working. That says nothing about the kernel, and it is asked again another time.
WALL_SECONDS = 600
# Nearly all are passes, which are empty files.
MOST_ANSWERS_ON_DISK = 20_000
_MOST_ANSWERS_IN_MEMORY = 256
_ATTEMPTS = 3
_NICENESS = 10

# Kernel options, and the flags that triton-ascend turns them into when they are not None.
_FLAGS = {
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

_HINT = r"tt\.divisibility = \d+ : i32"
# The vendor takes `mix_mode` out too.
_IGNORED = re.compile(rf' \{{{_HINT}\}}|{_HINT}, |, {_HINT}|, mix_mode = "\w*"')
_PASSED = re.compile(r"External hivmc run fails|\A\[ERROR\] Cannot find hivmc-a5(?s:(?!.*error:))")
_TOO_SLOW = "too slow"


class OnDemand(Future[Fault | None]):
    def __init__(self, ask: Callable[[], Future[Fault | None]]) -> None:
        super().__init__()
        self._ask = ask

    def result(self, timeout: float | None = None) -> Fault | None:
        return self._ask().result(timeout)


@dataclass(frozen=True)
class _Question:
    linalg: str
    flags: tuple[str, ...]

    @functools.cached_property
    def lines(self) -> list[str]:
        return [line for line in self.linalg.splitlines() if not line.startswith("#loc")]

    @functools.cached_property
    def text(self) -> str:
        """`lines` without what differs between copies of one kernel."""
        return _IGNORED.sub("", "\n".join(split_locations(line)[0] for line in self.lines)).rstrip()

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((self.text, self.flags)).encode()).hexdigest()[:32]


class LimitChecker:
    def __init__(self, soc: str | socs.Soc, cache_dir: Path) -> None:
        package = toolchain.package_folder("ascendnpuir")
        if package is None:
            raise BackendUnavailable("ascendnpu-ir is not on the path: run `npufuzz doctor`")
        self._tools = package / "bin"
        self._soc = socs.find(soc) if isinstance(soc, str) else soc
        self._folder = Path(cache_dir) / f"limits-{toolchain.version('ascendnpu-ir')}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._ask = functools.lru_cache(_MOST_ANSWERS_IN_MEMORY)(self._submit)
        # Newest first: an autotuner or a replay waits for the kernel that it has just launched.
        self._waiting: queue.LifoQueue[tuple[_Question, Future[Fault | None]]] = queue.LifoQueue()
        # A daemon, since an executor would keep a finished worker alive until its backlog was done.
        threading.Thread(target=self._serve, name="limit-checker", daemon=True).start()

    def check(self, linalg_text: str, options: Mapping[str, object]) -> Future[Fault | None]:
        """Why the front end's output would not compile under these kernel options, or None if it would."""
        options = {**_DEFAULT_OPTIONS, **options}
        flags = [f"--{flag}={options[name]}" for name, flag in _FLAGS.items() if options.get(name) is not None]
        if os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() in ("1", "true"):
            flags.append("--enable-auto-blockify-loop")
        ask = functools.partial(self._ask, linalg_text, (f"--target={self._soc.name}", *flags, *_PIPELINE))
        return ask() if checks_are_eager.get() else OnDemand(ask)

    def _submit(self, linalg: str, flags: tuple[str, ...]) -> Future[Fault | None]:
        question = _Question(linalg, flags)
        answer: Future[Fault | None] = Future()
        log = self._recall(question)
        if log is None:
            self._waiting.put((question, answer))
        else:
            answer.set_result(self._fault(question, log))
        return answer

    def _serve(self) -> None:
        while True:
            question, answer = self._waiting.get()
            if not answer.set_running_or_notify_cancel():
                continue
            try:
                log = self._recall(question)
                # A compiler that was stopped from outside has said nothing, which must not be taken for a pass at once.
                for _ in range(_ATTEMPTS):
                    if log is None and (log := self._compile(question)) is not None:
                        self._remember(question, log)
                answer.set_result(self._fault(question, log))
            except Exception as error:
                answer.set_exception(error)

    def _compile(self, question: _Question) -> str | None:
        """The log of a refusal, "" for a pass, or None if the compiler was stopped from outside."""
        with tempfile.TemporaryDirectory(prefix="npufuzz-") as folder:
            Path(folder, "kernel.mlir").write_text(question.text)
            process = subprocess.Popen(
                [self._tools / "bishengir-compile", "kernel.mlir", *question.flags, "-o", "kernel"],
                cwd=folder,
                # Its sibling for newer chips must be found, and the `hivmc` of some other release must not.
                env={"PATH": str(self._tools), "TMPDIR": folder},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            _restrain(process.pid)
            try:
                log = process.communicate(timeout=WALL_SECONDS)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                return None
        return _outcome(process.returncode, log)

    def _recall(self, question: _Question) -> str | None:
        try:
            return (self._folder / question.key).read_text()
        except FileNotFoundError:
            return None

    def _remember(self, question: _Question, log: str) -> None:
        # A full disk, or another worker's tidying, costs only a repeated compile.
        with contextlib.suppress(OSError):
            draft = self._folder / f"draft-{os.getpid()}-{threading.get_ident()}"
            draft.write_text(log)
            draft.replace(self._folder / question.key)
            answers = list(os.scandir(self._folder))
            if len(answers) > MOST_ANSWERS_ON_DISK:
                for old in sorted(answers, key=lambda each: each.stat().st_mtime_ns)[: len(answers) // 2]:
                    Path(old).unlink()

    def _fault(self, question: _Question, log: str | None) -> Fault | None:
        if not log:
            return None
        fault = _slow_compile() if log == _TOO_SLOW else compiler_fault(log)
        kernel = re.findall(r"func\.func @(\w+)", question.text)[0]
        # Earlier errors only say which pipeline failed.
        line = next((question.lines[int(n) - 1] for n in re.findall(r'mlir":(\d+):\d+\): error', log)[-1:]), "")
        if fault.kind is Kind.LIMIT:
            summary = f"{kernel} on {self._soc.name}: {fault.summary}"
            fault = replace(fault, signature=f"{kernel}: {fault.signature}", summary=summary)
        elif fault.blame is Blame.UNKNOWN and re.search(r"(?:\b|x)f64\b", line):
            fault = replace(
                fault, blame=Blame.KERNEL, evidence="the refused operation is on float64, which Ascend lacks"
            )
        artifacts = {**fault.artifacts, "ttadapter": question.linalg}
        if line:  # The log names only a line of a file that is gone.
            artifacts["log"] = f"{log.rstrip()}\nThe line is: {split_locations(line)[0].strip()}\n"
        return replace(
            fault, site=site_of(question.linalg, line, kernel), artifacts=artifacts, stage=Stage.LATER_PASSES
        )


def _restrain(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.setpriority(os.PRIO_PROCESS, pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))


def _outcome(status: int, log: str) -> str | None:
    if status == -signal.SIGXCPU:
        return _TOO_SLOW
    if -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return None
    if status == 0 or (status > 0 and _PASSED.search(log)):
        return ""
    return f"{log}\ndied with <Signals.{signal.Signals(-status).name}>" if status < 0 else log or "no output"


def _slow_compile() -> Fault:
    return Fault(
        Kind.COMPILE_ERROR,
        CompileFailure.TOO_SLOW,
        f"the compiler was still working after {CPU_SECONDS} s of CPU time",
        blame=Blame.COMPILER,
        evidence="the vendor's later passes did not finish, and triton-ascend would wait for them without limit",
    )
