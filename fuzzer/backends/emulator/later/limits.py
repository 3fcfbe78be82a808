"""Gives each kernel to the later passes, without holding up the search, and says why they refuse one.

Each answer is worked out once and kept on disk, with its last stage.
"""

import contextlib
import functools
import hashlib
import json
import os
import queue
import re
import threading
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fuzzer.backends import releases, socs, toolchain
from fuzzer.backends.emulator.later.locations import site_of, split_locations
from fuzzer.backends.emulator.later.programs import CPU_SECONDS, TOO_SLOW, Output, Programs, Source
from fuzzer.backends.error_texts import BUFFERS, compiler_fault
from fuzzer.backends.interface import Check, checks_are_eager
from fuzzer.faults import Blame, CompileFailure, Fault, Kind, Stage

MOST_ANSWERS_ON_DISK = 20_000  # Of about 4 kB each.
_MOST_ANSWERS_IN_MEMORY = 256
_ATTEMPTS = 3


class Answer(Check):
    packed = b""  # Its `Output`, unless the compiler was stopped from outside.

    @property
    def last_stage(self) -> str:
        return _unpack(self.packed).last_stage if self.packed else ""


class OnDemand(Check):
    def __init__(self, ask: Callable[[], Check]) -> None:
        super().__init__()
        self._ask = ask

    def result(self, timeout: float | None = None) -> Fault | None:
        return self._ask().result(timeout)


class LimitChecker:
    def __init__(self, soc: str, cache_dir: Path, cann: str, cpu_seconds: int = CPU_SECONDS) -> None:
        self.programs = Programs(toolchain.ensure_later_passes(cann, toolchain.to_stderr), cpu_seconds)
        self.soc, self._cann = socs.find(soc), cann
        # Nothing says which library goes with the passes that a front end brings.
        self.has_unchecked_masks = cann in releases.WITH_UNCHECKED_MASKS and not toolchain.bundled_later_passes(cann)
        self._folder = Path(cache_dir) / f"later-{releases.RELEASES[cann]}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.ask = functools.lru_cache(_MOST_ANSWERS_IN_MEMORY)(self._submit)
        # Newest first: an autotuner or a replay waits for the kernel that it has just launched.
        self._waiting: queue.LifoQueue[tuple[Source, Answer]] = queue.LifoQueue()
        # A daemon, since an executor would keep a finished worker alive until its backlog was done.
        threading.Thread(target=self._serve, name="limit-checker", daemon=True).start()

    def check(self, source: Source) -> Check:
        return self.ask(source) if checks_are_eager.get() else OnDemand(functools.partial(self.ask, source))

    def _submit(self, source: Source) -> Answer:
        answer = Answer()
        if packed := self._recall(source):
            self._settle(answer, source, packed)
        else:
            self._waiting.put((source, answer))
        return answer

    def _serve(self) -> None:
        while True:
            source, answer = self._waiting.get()
            if not answer.set_running_or_notify_cancel():
                continue
            try:
                packed = self._recall(source)
                # A compiler that was stopped from outside has said nothing, which must not be taken for a pass at once.
                for _ in range(_ATTEMPTS):
                    if not packed and (output := self.programs.compile(source)):
                        self._remember(source, packed := zlib.compress(json.dumps(output).encode()))
                self._settle(answer, source, packed)
            except Exception as error:
                answer.set_exception(error)

    def _file(self, source: Source) -> Path:
        return self._folder / hashlib.sha256(repr((source.text, source.flags)).encode()).hexdigest()[:32]

    def _recall(self, source: Source) -> bytes:
        try:
            return self._file(source).read_bytes()
        except FileNotFoundError:
            return b""

    def _remember(self, source: Source, packed: bytes) -> None:
        # A full disk, or another worker's tidying, costs only a repeated compile.
        with contextlib.suppress(OSError):
            draft = self._folder / f"draft-{os.getpid()}-{threading.get_ident()}"
            draft.write_bytes(packed)
            draft.replace(self._file(source))
            answers = list(os.scandir(self._folder))
            if len(answers) > MOST_ANSWERS_ON_DISK:
                for old in sorted(answers, key=lambda each: each.stat().st_mtime_ns)[: len(answers) // 2]:
                    Path(old).unlink()

    def _settle(self, answer: Answer, source: Source, packed: bytes) -> None:
        output, answer.packed = _unpack(packed) if packed else Output(""), packed
        if output.retried:
            buffer = BUFFERS.get(output.retried.lower(), output.retried)
            answer.advice = (
                f"{source.kernel} overflows {buffer} on {self.soc.name}, and compiles only because CANN {self._cann} "
                "retries with optimisations turned off. It is then slower, and other releases may refuse it"
            )
        answer.set_result(self._fault(source, output.refusal) if output.refusal else None)

    def _fault(self, source: Source, log: str) -> Fault:
        fault = _slow_compile(self.programs.cpu_seconds) if log == TOO_SLOW else compiler_fault(log)
        fault = replace(fault, summary=re.sub(r'[^"\s]*/(?=kernel\.mlir)', "", fault.summary))  # That folder is gone.
        # Earlier errors only say which pipeline failed.
        line = next((source.lines[int(n) - 1] for n in re.findall(r'mlir":(\d+):\d+\): error', log)[-1:]), "")
        if fault.kind is Kind.LIMIT:
            summary = f"{source.kernel} on {self.soc.name}: {fault.summary}"
            fault = replace(fault, signature=f"{source.kernel}: {fault.signature}", summary=summary)
        elif fault.blame is Blame.UNKNOWN and re.search(r"(?:\b|x)f64\b", line):
            fault = replace(
                fault, blame=Blame.KERNEL, evidence="the refused operation is on float64, which Ascend lacks"
            )
        artifacts = {**fault.artifacts, "ttadapter": source.linalg}
        if line:  # The log names only a line of a file that is gone.
            artifacts["log"] = f"{log.rstrip()}\nThe line is: {split_locations(line)[0].strip()}\n"
        site = site_of(source.linalg, line, source.kernel)
        return replace(fault, site=site, artifacts=artifacts, stage=Stage.LATER_PASSES)


def _unpack(packed: bytes) -> Output:
    return Output(*json.loads(zlib.decompress(packed)))


def _slow_compile(seconds: int) -> Fault:
    return Fault(
        Kind.COMPILE_ERROR,
        CompileFailure.TOO_SLOW,
        f"the compiler was still working after {seconds} s of CPU time",
        blame=Blame.COMPILER,
        evidence="the vendor's later passes did not finish, and triton-ascend would wait for them without limit",
    )
