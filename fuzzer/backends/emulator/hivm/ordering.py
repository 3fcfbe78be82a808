"""Which accesses of one block are ordered, by vector clocks.

A core's scalar pipe hands ops to its other pipes in program order, so whatever it has waited for, they have too. An op
is known to have finished only through a flag or a barrier, even to later ops of its own pipe. The exceptions are the
scalar pipe, and the matrix pipe, whose routine has its own barrier.
"""

from collections import defaultdict, deque
from typing import NamedTuple

from fuzzer.backends.emulator.hivm.memory import Ref
from fuzzer.backends.emulator.mlir import Op

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
S, V, M, MTE1, MTE2, MTE3, FIX = range(len(PIPES))
READ, WRITE, ATOMIC = range(3)
_WIDEST_MASK = 2**20  # Views that span more bytes are compared by their first byte alone.

Clock = list[int]


class Access(NamedTuple):
    pipe: int  # Numbered through all cores.
    time: int
    action: int
    ref: Ref
    op: Op


class Ordering:
    def __init__(self, cores: int) -> None:
        count = cores * len(PIPES)
        self._issued = [0] * count
        # [p][q] is how many of q's ops have finished when p's next one starts.
        self._known = [[0] * count for _ in range(count)]
        self._flags: defaultdict[tuple[int, int, int], deque[Clock]] = defaultdict(deque)
        self._early: defaultdict[tuple[int, int, int], deque[Op]] = defaultdict(deque)
        self.is_exact = True  # No wait has come before its flag, which would order ops against program order.

    def clock(self, pipe: int) -> Clock:
        """What has finished once all of the pipe's ops so far have."""
        clock = list(map(max, self._known[pipe], self._known[pipe - pipe % len(PIPES)]))
        clock[pipe] = self._issued[pipe]
        return clock

    def learn(self, pipe: int, clock: Clock) -> None:
        self._known[pipe] = list(map(max, self._known[pipe], clock))

    def order(self, source: int, target: int) -> None:
        self.learn(target, self.clock(source))

    def barrier(self, pipe: int, unfinished: int = 0) -> None:
        self._known[pipe][pipe] = self._issued[pipe] - unfinished

    def full_barrier(self, scalar_pipe: int) -> None:
        pipes = slice(scalar_pipe, scalar_pipe + len(PIPES))
        self._known[scalar_pipe] = list(map(max, *self._known[pipes]))
        self._known[scalar_pipe][pipes] = self._issued[pipes]

    def set_flag(self, source: int, target: int, event: int) -> None:
        if early := self._early.get((source, target, event)):
            early.popleft()
        else:
            self._flags[source, target, event].append(self.clock(source))

    def wait_flag(self, op: Op, source: int, target: int, event: int) -> None:
        if pending := self._flags[source, target, event]:
            self.learn(target, pending.popleft())
        else:
            self._early[source, target, event].append(op)
            self.is_exact = False

    def endless_waits(self) -> list[tuple[Op, int, int]]:
        """At the end of the block: each with the pipes of its flag."""
        return [(ops[0], source, target) for (source, target, _), ops in self._early.items() if ops]

    def issue(self, pipe: int) -> None:
        self._issued[pipe] += 1

    def rival(self, pipe: int, action: int, ref: Ref) -> Access | None:
        """An earlier access to the same bytes that may still be under way."""
        own, scalar = self._known[pipe], self._known[pipe - pipe % len(PIPES)]
        for other, accesses in ref.buffer.space.accesses.items():
            if other == pipe and pipe % len(PIPES) in (S, M):
                continue
            finished = max(own[other], scalar[other])
            for earlier in reversed(accesses.values()):
                if earlier.time <= finished:
                    break
                if (action != earlier.action or action == WRITE) and _intersect(ref, earlier.ref):
                    return earlier  # type: ignore[no-any-return]
        return None

    def note(self, op: Op, pipe: int, action: int, ref: Ref) -> None:
        """Keeps only an op's last access to each buffer, so that a loop does not make the search longer."""
        space = ref.buffer.space
        accesses = space.accesses.setdefault(pipe, {})
        key = op, action, ref.low if space.name == "workspace" else ref.buffer.start
        accesses.pop(key, None)
        accesses[key] = Access(pipe, self._issued[pipe], action, ref, op)


def _intersect(a: Ref, b: Ref) -> bool:
    if a.low >= b.high or b.low >= a.high:
        return False
    if max(a.high - a.low, b.high - b.low) > _WIDEST_MASK:
        return a.low == b.low
    return bool(a.mask >> (b.low - a.low) & b.mask if a.low < b.low else b.mask >> (a.low - b.low) & a.mask)
