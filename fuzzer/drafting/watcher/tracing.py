"""Records each call of the user's functions that is given a tensor.

A trace function sees a call however the function was imported, wrapped or defined, and changes nothing about it. Which
of them is the launcher is settled afterwards, so that a wrong name can be answered with the right ones.
"""

import dis
import inspect
import itertools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from fuzzer.drafting.records import Call, Callee, Job, dotted
from fuzzer.drafting.watcher import callees, values
from fuzzer.drafting.watcher.origins import is_users, users_frames
from fuzzer.drafting.watcher.references import RELAY, References

MOST_CALLS = 2000  # Of one function. A training loop's later calls would teach nothing.
_APPLY = torch.autograd.Function.apply.__func__.__code__  # type: ignore[attr-defined]
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Open(threading.local):
    serials: tuple[int, ...] = ()


class Tracer:
    def __init__(self, job: Job, launches: Sized, record: Callable[[object], None]) -> None:
        self.references = References(job.reference)
        self._launches, self._record = launches, record
        self._named = {dotted(name).rpartition(".")[2] for name in (job.launcher, job.reference)}
        self._is_watched: dict[CodeType, bool] = {_APPLY: True, RELAY: True}
        self._known: dict[object, callees.Known] = {}
        self._counts: Counter[object] = Counter()
        self._serials, self._open = itertools.count(), _Open()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self.seek_reference()
        threading.settrace(self._on_call)
        self.pause(False)
        try:
            yield
        finally:
            self.pause(True)

    def pause(self, is_paused: bool) -> None:
        """Tracing would double the time of a compile."""
        sys.settrace(None if is_paused else self._on_call)

    def seek_reference(self, may_import: bool = False) -> None:
        """Often, since the process may not live to the end."""
        if found := self.references.seek(may_import):
            self._known[RELAY, None] = found
            self._record(found.callee)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if (is_watched := self._is_watched.get(code)) is None:
            is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _RESUMABLE
            is_named = code.co_name == "<lambda>" or code.co_name.isidentifier()
            is_watched = self._is_watched[code] = bool(is_function and is_named and is_users(frame.f_globals))
        return self._enter(frame) if is_watched else None

    def _enter(self, frame: FrameType) -> Any:
        given, code = frame.f_locals, frame.f_code
        is_relayed = code is _APPLY or code is RELAY  # Its arguments are in `args` and `kwargs`.
        if not (is_relayed or code.co_name in self._named or any(map(values.holds_tensor, given.values()))):
            return None
        # A method is another function for each class that it is called on.
        key = (code, given["cls"] if isinstance(given.get("cls"), type) else None)
        self._counts[key] += 1
        if self._counts[key] > MOST_CALLS:
            return None
        if key not in self._known:
            self._known[key] = callees.of_apply(frame) if code is _APPLY else callees.of_frame(frame)
            self.references.namespaces += [each.f_globals for each in users_frames(frame)]
            self.seek_reference()
        callee, signature = self._known[key]
        try:
            bound = signature.bind(*given["args"], **given["kwargs"]) if is_relayed else None
        except TypeError:  # It is about to raise that itself.
            return None
        if bound:
            bound.apply_defaults()
        arguments = {name: (bound.arguments if bound else given)[name] for name in signature.parameters}
        defaulted = [name for name, each in signature.parameters.items() if arguments[name] is each.default]
        return self._begin(frame, callee, arguments, frozenset(defaulted))

    def _begin(self, frame: FrameType, callee: Callee, arguments: dict[str, Any], defaulted: frozenset[str]) -> Any:
        reader, outer, launches = values.Reader(frame), list(users_frames(frame)), len(self._launches)
        tops = [each for each in outer if each.f_code.co_name == "<module>" and each.f_code.co_filename.endswith(".py")]
        top_lines = [(Path(each.f_code.co_filename).absolute(), each.f_lineno) for each in tops]
        seen = {name: reader.read(value) for name, value in arguments.items()}
        call = Call(next(self._serials), callee, seen, defaulted, self._open.serials, tuple(top_lines))
        self._record(call)
        self._open.serials += (call.serial,)

        def on_event(frame: FrameType, event: str, result: object) -> Any:
            if event == "return":  # Also when it raises.
                self._open.serials = call.within
                has_returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
                ended = replace(call, outcome="raised", launched=len(self._launches) > launches)
                if has_returned:
                    ended = replace(ended, outcome="returned", changed=reader.changed(), result=reader.read(result))
                self._record(ended)
            return on_event

        frame.f_trace_lines = False
        return on_event
