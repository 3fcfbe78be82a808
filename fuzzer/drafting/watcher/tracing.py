"""Records each call of the user's functions that is given a tensor, or that a test makes itself.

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
from fuzzer.drafting.watcher.comparisons import Listener
from fuzzer.drafting.watcher.kernels import Kernels
from fuzzer.drafting.watcher.origins import is_test_file, is_users, users_frames
from fuzzer.drafting.watcher.outputs import outputs_of
from fuzzer.drafting.watcher.references import RELAY, References
from fuzzer.drafting.watcher.scenes import Finished
from fuzzer.drafting.watcher.set_up import SetUps
from fuzzer.errors import Unsupported
from fuzzer.targets.loading import describe_error

MOST_CALLS = 2000  # Of one function. A training loop's later calls would teach nothing.
_MOST_IDLE_CALLS = 60  # Of one that has never launched a kernel.
_APPLY = torch.autograd.Function.apply.__func__.__code__  # type: ignore[attr-defined]
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Open(threading.local):
    serials: tuple[int, ...] = ()


class Tracer:
    def __init__(self, job: Job, launches: Sized, record: Callable[[object], None], on_host: bool) -> None:
        self.references, self.set_ups = References(job.reference), SetUps()
        self.kernels = Kernels(record, lambda: self._open.serials, on_host)
        self.listener = Listener(self.kernels, self.set_ups, record)
        self.raised: list[tuple[int, BaseException]] = []  # By the serial of the call.
        self._launches, self.record = launches, record
        self._named = {dotted(name).rpartition(".")[2] for name in (job.launcher, job.reference)}
        self._is_watched: dict[CodeType, bool] = {_APPLY: True, RELAY: True}
        self._known: dict[object, callees.Known] = {}
        self._counts: Counter[object] = Counter()
        self._launching: set[Callee] = set()
        self._literals: dict[CodeType, frozenset[int]] = {}
        self._entered: set[CodeType] = set()  # Since the last launcher began.
        self._serials, self._open, self._is_on = itertools.count(job.first_serial), _Open(), False

    @contextmanager
    def tracing(self, test: str) -> Iterator[None]:
        self.seek_reference()
        self.listener.begin(test)
        self.raised.clear()
        threading.settrace(self._on_call)
        self._is_on, self._open.serials = True, ()
        self.pause(False)
        try:
            yield
        finally:
            self._is_on = False
            self.pause(True)
            self.listener.begin("")
            self.set_ups.begin()

    def pause(self, is_paused: bool) -> None:
        """Tracing would double the time of a compile."""
        sys.settrace(self._on_call if self._is_on and not is_paused else None)

    def seek_reference(self, may_import: bool = False) -> None:
        """Often, since the process may not live to the end."""
        if found := self.references.seek(may_import):
            self._known[RELAY, None] = found
            self.record(found.callee)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if (is_watched := self._is_watched.get(code)) is None:
            is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_flags & _RESUMABLE
            is_named = code.co_name == "<lambda>" or code.co_name.isidentifier()
            is_decorator = (
                code.co_flags & inspect.CO_VARARGS and code.co_freevars and code.co_freevars != ("__class__",)
            )
            is_watched = bool(is_function and is_named and not is_decorator and is_users(frame.f_globals))
            self._is_watched[code] = is_watched
        return self._enter(frame) if is_watched else None

    def _enter(self, frame: FrameType) -> Any:
        given, code = frame.f_locals, frame.f_code
        if code not in self._literals:
            numbers = [*code.co_consts, *map(frame.f_globals.get, code.co_names)]
            self._literals[code] = frozenset(each for each in numbers if type(each) is int)
        self._entered.add(code)
        is_relayed = code is _APPLY or code is RELAY  # Its arguments are in `args` and `kwargs`.
        is_named = code.co_name in self._named
        if not (is_relayed or is_named or any(map(values.holds_tensor, given.values())) or _is_called_by_a_test(frame)):
            return None
        # A method is another function for each class that it is called on.
        key = (code, given["cls"] if isinstance(given.get("cls"), type) else None)
        self._counts[key] += 1
        is_idle = key in self._known and self._known[key].callee not in self._launching
        if self._counts[key] > (_MOST_IDLE_CALLS if is_idle and not is_named else MOST_CALLS):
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
        reader, outer, kernels = values.Reader(frame), list(users_frames(frame)), self.kernels
        launches, skipped = len(self._launches) + kernels.count, kernels.skipped
        tops = [each for each in outer if each.f_code.co_name == "<module>" and each.f_code.co_filename.endswith(".py")]
        top_lines = tuple((Path(each.f_code.co_filename).absolute(), each.f_lineno) for each in tops)
        # No target can call a part of an autograd Function.
        reader.is_brief = any(isinstance(each, torch.autograd.function.FunctionCtx) for each in arguments.values())
        seen = {name: reader.read(value) for name, value in arguments.items()}
        place = (self._open.serials, top_lines, self.set_ups.surroundings(each.f_code.co_filename for each in outer))
        call, errors = Call(next(self._serials), callee, seen, defaulted, *place), list[BaseException]()
        self.record(call)
        self._open.serials += (call.serial,)
        entered, self._entered = self._entered, {frame.f_code}

        def on_event(frame: FrameType, event: str, result: Any) -> Any:
            if event == "exception":
                errors[:] = [result[1]]
            elif event == "return":  # Also when it raises.
                literals = kernels.defaults.union(*(self._literals[each] for each in self._entered))
                literals |= {value for name in defaulted if type(value := arguments[name]) is int}
                self._open.serials, self._entered = call.within, entered | self._entered
                launched, compares = len(self._launches) + kernels.count > launches, frame in self.listener.comparing
                ended = replace(call, launched=launched, was_run=kernels.skipped == skipped, compares=compares)
                ended = replace(ended, literals=frozenset(literals if launched else ()))
                has_returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
                self._launching |= {callee} if launched else set()
                self.record(self._returned(ended, reader, result) if has_returned else self._raised(ended, errors))
            return on_event

        frame.f_trace_lines = False
        return on_event

    def _returned(self, call: Call, reader: values.Reader, result: object) -> Call:
        inputs, changed = list(reader.tensors), reader.changed()
        reader.is_brief = True
        call = replace(call, outcome="returned", changed=changed, result=reader.read(result))
        if call.launched and not call.compares:
            outputs = outputs_of(result, [each for each in inputs if each.seen.view in changed])
            self.listener.finished.append(Finished(call, inputs, outputs, self.kernels.count))
        return call

    def _raised(self, call: Call, errors: list[BaseException]) -> Call:
        self.raised += [(call.serial, each) for each in errors]
        error = "".join(describe_error(each) for each in errors)
        is_unsupported = any(isinstance(each, Unsupported) for each in errors)
        return replace(call, outcome="raised", error=error, is_unsupported=is_unsupported)


def _is_called_by_a_test(frame: FrameType) -> bool:
    """A launcher may make its tensors from sizes."""
    code, caller = frame.f_code, (frame.f_back or frame).f_code
    is_plain = code.co_argcount and not code.co_name.startswith("__")
    return bool(is_plain and caller.co_name.startswith("test") and is_test_file(caller.co_filename))
