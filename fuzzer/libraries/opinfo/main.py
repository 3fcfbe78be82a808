"""Writes the seeds of some operators to a folder, one file for each."""

import json
import os
import re
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fuzzer.libraries.opinfo.calls import Call, rebound
from fuzzer.libraries.opinfo.generalising import Seed, outs_of, plain_call, seeds_of
from fuzzer.libraries.opinfo.recording import backward_of, calls_of, is_composite, spread
from fuzzer.libraries.seeds import is_backward
from fuzzer.targets.model import FORM

_MOST_CALLS, _FEW_CALLS, _MOST_ERRORS = 16, 4, 4  # Of one overload.
_SECONDS = 20  # For one operator.
_AROUND_A_STEM = re.compile(
    r"^(nn\.functional\.|native_|special[._]|linalg[._]|_)+|(_backward.*|_forward|_copy|_out|_impl|_)+$"
)
# A library may take more than torch does, and a card finds a bad index only later.
_NO_CONTRACT = re.compile(r"(?i)type|implemented|support|device|cast|memory location|float|integ|bool|long|complex")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    for operator in sys.argv[2:]:
        calls, part = _calls_for(operator), folder / f"{operator}.part"
        part.write_text("")
        if not (child := os.fork()):  # Trying wrong sizes may crash. What was written by then stands.
            signal.alarm(_SECONDS)
            try:
                with part.open("w", buffering=1) as file:
                    file.writelines(f"{json.dumps(seed)}\n" for seed in _seeds(operator, calls))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        seeds = {seed[FORM]: seed for seed in map(json.loads, part.read_text().splitlines())}
        part.write_text(json.dumps(list(seeds.values())))
        part.rename(part.with_suffix(".json"))


@cache
def _infos() -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return [each for each in op_db if not each.name.startswith(("jiterator", "sparse.", "signal.", "fft."))]


@cache
def _stem(name: str) -> str:
    return _AROUND_A_STEM.sub("", re.sub(r"^__[ir]?(and|or|xor)__$", r"bitwise_\1", name)).replace(".", "_")


@cache
def _recorded(place: int, in_full: bool) -> dict[str, list[Call]]:
    """By the stem of each call's name."""
    found = defaultdict(list)
    for call in calls_of(_infos()[place], in_full):
        found[_stem(call.name)].append(call)
    return found


@cache
def _backward(place: int, in_full: bool) -> dict[str, list[Call]]:
    by_op, found = defaultdict(list), defaultdict[str, list[Call]](list)
    for call in (call for calls in _recorded(place, in_full).values() for call in calls):
        if not (
            call.error
            or call.is_random
            or call.op._schema.is_mutable
            or is_composite(call.op)
            or is_backward(call.name)
        ):
            by_op[call.op].append(call)
    for calls in by_op.values():
        for operator in set().union(*(backward_of(call)[1] for call in spread(calls, 2))):
            found[operator] += calls
    return found


def _calls_for(operator: str) -> list[Call]:
    """From the OpInfos of its name, or else from a few samples of them all."""
    stem, every = _stem(operator), range(len(_infos()))

    def is_named(info: Any) -> bool:
        return stem in map(_stem, [info.name, info.aten_name or "", *(alias.name for alias in info.aliases)])

    def within(places: Sequence[int], in_full: bool) -> list[Call]:
        if is_backward(operator):
            return [call for place in places for call in _backward(place, in_full).get(operator, ())]
        return [call for place in places for call in _recorded(place, in_full).get(stem, ())]

    return within([place for place in every if is_named(_infos()[place])], True) or within(every, False)


def _seeds(operator: str, calls: list[Call]) -> Iterator[Seed]:
    """The overloads take turns, and the calls that must raise come last."""
    valid = [call for call in calls if not call.error]
    strided = {name for call in valid for name, each in call.tensors.items() if not each.is_contiguous()}
    if is_backward(operator):
        chosen = _mostly_plain(_distinct(valid), _MOST_CALLS)
    else:
        packet = getattr(torch.ops.aten, operator)
        overloads = [getattr(packet, name) for name in packet.overloads()]
        usable = [op for op in overloads if torch._C._dispatch_has_kernel(op.name())]
        turns = zip_longest(*(_calls_of_overload(op, valid) for op in usable if torch.Tag.inplace_view not in op.tags))
        errors = [call for call in _distinct(calls) if call.name == operator and _is_contract(call)]
        chosen = [*(call for turn in turns for call in turn if call), *spread(errors, _MOST_ERRORS)]
    for call in chosen:
        with suppress(Exception):
            yield from seeds_of(call, strided, is_backward(operator))


def _calls_of_overload(op: Any, calls: list[Call]) -> list[Call]:
    own = _distinct([call for call in calls if call.op is op and not outs_of(op)])
    if len(own) < _FEW_CALLS:
        others = spread(_distinct([call for call in calls if call.op is not op]), 4 * _MOST_CALLS)
        made = (plain_call(each) for call in others if (each := rebound(call, op)))
        own = _distinct([*own, *(call for call in made if call.is_valid())])
    return _mostly_plain(own, _FEW_CALLS if outs_of(op) else _MOST_CALLS)


def _mostly_plain(calls: list[Call], count: int) -> list[Call]:
    plain, odd = ([call for call in calls if any(_oddness(call)[:2]) is side] for side in (False, True))
    return [*spread(plain, count - count // 4), *spread(odd, count // 4 if plain else count)]


def _is_contract(call: Call) -> bool:
    """Whether torch refuses it for its shapes or options, whatever the values."""
    if not call.error or outs_of(call.op) or _NO_CONTRACT.search(call.error.partition(": ")[2]):
        return False
    return not (_filled(call, 0).is_valid() or _filled(call, 1).is_valid())


def _filled(call: Call, value: int) -> Call:
    return call.mapped(lambda _, each: torch.full_like(each, value) if isinstance(each, Tensor) else each)


def _distinct(calls: list[Call]) -> list[Call]:
    """One of each pattern of shapes and options. Those with no empty or single tensor come first."""
    found: dict[str, Call] = {}
    for call in calls:
        lengths = [0, 1, *(length for each in call.tensors.values() for length in each.shape)]
        pattern = [
            ([lengths.index(length) for length in each.shape], each.dtype) if isinstance(each, Tensor) else each
            for _, each in call.leaves()
        ]
        found.setdefault(f"{call.op} {pattern}", call)
    return sorted(found.values(), key=_oddness)


def _oddness(call: Call) -> tuple[bool, ...]:
    first = next(iter(call.tensors.values()), torch.empty(2, 2))
    is_empty = any(not each.numel() for each in call.tensors.values()) or call.arguments.get("steps") == 0
    return is_empty, first.numel() == 1, sum(length > 1 for length in first.shape) != 2
