"""The small changes to one op that are tried on a failure. They come from the op's form alone."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fuzzer.backends.emulator.mlir import Value
from fuzzer.dtypes import Array, finite_range, is_float
from fuzzer.localisation import ops, windows, words
from fuzzer.localisation.record import DATA, MASK, POINTERS, Change, Event, Key, Run, Scene
from fuzzer.localisation.slices import source_of

# Costs. Changing what is there is likelier to be meant than adding to it.
EDIT, OTHER_OP, WIDER, ADDITION, OTHER_VALUE, OTHER_TERM = 1, 2, 3, 5, 7, 8
_SWAPS = (
    ("addf", "subf", "mulf", "divf"), ("addi", "subi", "muli"), ("divsi", "remsi"), ("divsi", "ceildivsi"),
    ("divsi", "floordivsi"), ("andi", "ori", "xori"), ("maxnumf", "minnumf"), ("maximumf", "minimumf"),
    ("maxsi", "minsi"), ("maxnumf", "maximumf"), ("minnumf", "minimumf"), ("shli", "shrsi", "shrui"), ("exp", "exp2"),
    ("log", "log2"), ("sqrt", "rsqrt"), ("sin", "cos"), ("floor", "ceil", "roundeven", "trunc"),
)  # fmt: skip
_NAMES = words.SIGNS | {
    "ceildivsi": "cdiv", "floordivsi": "a division that rounds down", "shrui": "an unsigned shift",
    "maximumf": "a max that keeps NaN", "minimumf": "a min that keeps NaN", "roundeven": "rounding to nearest",
    **dict.fromkeys(("maxnumf", "maxsi"), "max"), **dict.fromkeys(("minnumf", "minsi"), "min"),
}  # fmt: skip
_COMPARISONS: dict[str, Run] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
}  # fmt: skip
_MOVES: list[tuple[str, Run]] = [
    ("0 in place of {}", lambda offset, size: 0),
    ("{} + 1", lambda offset, size: offset + 1),
    ("{} - 1", lambda offset, size: offset - 1),
    ("{} + the slice's size", lambda offset, size: offset + size),
    ("{} - the slice's size", lambda offset, size: offset - size),
    ("{} * the slice's size", lambda offset, size: offset * size),
]
_INDEXING = ("addptr", "make_tensor_ptr", "advance", "select")
_LOOPS = ("scf.for", "scf.condition")
_MOST_IN_LIBRARY = 12  # A longer function of Triton's own, such as its generator, is taken as it is.
_LOOKED_BACK = 120


def of_ops(events: Sequence[Event], first: Sequence[Event]) -> list[Change]:
    """For each op that ran, with those of `first` first."""
    chosen: dict[Key, Event] = {}
    for event in (*first, *events):
        chosen.setdefault(event.key, event)
    calls = [(key.line, key.column) for key in chosen if key.within]
    found: list[Change] = []
    for key, event in chosen.items():
        if not key.within or calls.count((key.line, key.column)) <= _MOST_IN_LIBRARY:
            earlier = events[max(event.number - _LOOKED_BACK, 0) : event.number]
            scope = (event.launch, event.program, event.line.file)
            earlier = [each for each in earlier if (each.launch, each.program, each.line.file) == scope]
            found += _Changes(event, earlier).every()
    return found + list(_clipped(list(chosen.values())))


def widening(event: Event, lateness: float) -> Change:
    """Widening any op before the one that loses the digits helps too, so the latest is the cheapest."""
    return Change(frozenset([event.key]), event.line, "64 bits from here on", WIDER - lateness, widens=True)


def other_constant(event: Event, value: float, cost: float) -> Change:
    old = event.results[0]
    what = f"{words.number(np.asarray(value).astype(old.dtype))} in place of {words.number(old)}"
    return Change(frozenset([event.key]), event.line, what, cost, lambda *_: np.asarray(value))


class _Changes:
    def __init__(self, event: Event, earlier: list[Event]) -> None:
        self.event, self.earlier, self.name = event, earlier, event.name
        self.dtype = event.results[0].dtype

    def every(self) -> Iterator[Change]:
        event, name = self.event, self.name
        if event.access:
            yield from self._of_access()
        elif name == "constant":
            yield from self._of_constant()
        elif name == "get_program_id":
            yield from self._of_axis()
        elif name == "trans":
            yield self._new("no transposition", OTHER_OP, lambda _, run, given: given[0])
        elif name == "expand_dims" and len(event.shape) == 2:
            yield self._new("None on the other axis", OTHER_OP, lambda _, run, given: run(*given).T)
        elif name == "fptosi":
            for what, rounded in (("rounding to nearest", np.rint), ("floor", np.floor), ("ceil", np.ceil)):
                yield self._operand(0, f"{what} before the cast", ADDITION, lambda _, old, to=rounded: to(old))
        elif name == "sitofp":
            yield from self._of_integers()
        elif name in ("reduce", "scan"):
            yield from self._of_fold()
        elif event.op.name in windows.NAMES:
            yield from self._of_window()
        elif name in ("for", "make_tensor_ptr", "advance", "addptr"):
            yield from self._of_integers()
        elif event.operands and event.op.results and not ops.is_move(event.op) and name not in words.CASTS:
            yield from self._of_computation()
            yield from self._of_integers()
        if event.op.results and event.operands and not ops.is_move(event.op):
            yield from self._with_other_values()
            yield from self._with_missing_terms()
            yield from self._accumulating()
            yield from self._of_float_result() if is_float(self.dtype) and name not in words.CASTS else ()

    def _new(self, what: str, cost: float, apply: Run, borrows: tuple[Key, int] | None = None) -> Change:
        return Change(frozenset([self.event.key]), self.event.line, what, cost, apply, borrows=borrows)

    def _operand(self, at: int, what: str, cost: float, new: Run, **more: Any) -> Change:
        def apply(scene: Scene, run: Run, given: list[Array]) -> Any:
            given[at] = np.asarray(new(scene, given[at])).astype(given[at].dtype)
            return run(*given)

        return self._new(what, cost, apply, **more)

    def _of_access(self) -> Iterator[Change]:
        event = self.event
        assert event.access
        if not event.writes and not event.access.active.all():
            for value in _special_values(self.dtype, event.operands[DATA]):
                what = f"other={value}" + f" in place of {words.number(event.operand(DATA)[0])}" * bool(
                    event.origins[DATA]
                )
                yield self._operand(DATA, what, EDIT - 0.5, _always(value))
        if event.name == "store":
            yield self._new("an atomic addition", OTHER_OP, lambda _, run, given: run(*given, adds=True))
        for key, line in self._in_scope(np.dtype(bool), event.shape).items():
            what = f"the mask of line {line} here too"
            yield self._operand(MASK, what, ADDITION - 0.5, lambda scene, mask: mask & scene.borrowed, borrows=key)
        for step in (1, -1):
            size = step * event.operands[DATA].itemsize
            yield self._operand(POINTERS, f"{step:+} on the address", ADDITION, lambda _, old, size=size: old + size)

    def _of_constant(self) -> Iterator[Change]:
        old = self.event.results[0]
        if old.ndim or self.dtype.kind == "b":
            return
        more = [-old, old * 2, old / 2] if is_float(self.dtype) else [old + 1, old - 1]
        for value in dict.fromkeys([*_special_values(self.dtype, old), *(each.item() for each in more if each != old)]):
            yield other_constant(self.event, value, EDIT)
        if is_float(self.dtype) and old and np.isfinite(old):  # Integers get these where they are used.
            for name in (name for name, each in _numbers(self.event, int, float).items() if each != old):
                what = f"{name} in place of {words.number(old)}"
                yield self._new(what, OTHER_OP + 2, lambda scene, *_, name=name: np.asarray(scene.arguments[name]))

    def _of_axis(self) -> Iterator[Change]:
        for axis in {0, 1} - {self.event.op.integer("axis")}:
            yield self._new(f"program_id({axis})", EDIT, lambda _, run, given, axis=axis: run(axis=axis))

    def _of_fold(self) -> Iterator[Change]:
        op, name = self.event.op, ops.only_op(self.event.op)
        group = ("addf", "maxnumf", "minnumf") if is_float(self.dtype) else ("addi", "maxsi", "minsi")
        for other in (each for each in group if name and each != name):
            what = f"{_NAMES[other].replace('+', 'sum')} in place of {words.function_name(self.event)}"
            yield self._new(what, OTHER_OP, lambda _, run, given, other=other: run(*given, name=other))
        shape, axis = op.operands[0].type.shape, op.integer("axis")
        for other_axis in (each for each, size in enumerate(shape) if each != axis and size == shape[axis]):
            yield self._new(f"axis={other_axis}", EDIT, lambda _, run, given, at=other_axis: run(*given, axis=at))

    def _of_window(self) -> Iterator[Change]:
        op = self.event.op
        for axis, (what, new) in itertools.product(range(len(op.operands[windows.whole_at(op)].type.shape)), _MOVES):

            def move(at: int, offset: int, size: int, axis: int = axis, new: Run = new) -> Any:
                return new(offset, size) if at == axis else offset

            yield self._new(what.format(f"offsets[{axis}]"), EDIT, lambda _, run, given, to=move: run(*given, move=to))

    def _of_computation(self) -> Iterator[Change]:
        event, name = self.event, self.name
        own = _NAMES.get(name) or words.function_name(event)
        if name in words.PREDICATES:
            own = words.PREDICATES[name][event.op.integer("predicate")]
            for sign in _COMPARISONS.keys() - {own}:
                yield self._new(
                    f"{sign} in place of {own}", EDIT - 0.5 * (sign[0] == own[:1]), _instead(_COMPARISONS[sign])
                )
            return
        if name == "select":
            yield self._new("the two values exchanged", OTHER_OP, lambda _, run, given: run(given[0], *given[:0:-1]))
        for other in dict.fromkeys(each for group in _SWAPS if name in group for each in group if each != name):
            yield self._new(f"{_NAMES.get(other, other)} in place of {own}", OTHER_OP, _instead(ops.function(other)))
        if name.startswith(("sub", "div", "rem", "dot")):
            what = f"the operands of {own} exchanged"
            yield self._new(what, OTHER_OP, lambda _, run, given: run(given[1], given[0], *given[2:]))
        for at, operand in enumerate(event.op.operands):
            if operand.type == event.op.result.type and name != "dot":
                side = ("first", "second", "third")[at - (name == "select")]
                what = (
                    f"only the {side} operand of {own.replace('select', 'where')}"
                    if event.operands[1:]
                    else f"no {own}"
                )
                yield self._new(what, OTHER_OP + 1, lambda _, run, given, at=at: given[at])
        if name == "dot":
            yield self._operand(2, "nothing added to the dot", OTHER_OP, _always(0))

    def _of_integers(self) -> Iterator[Change]:
        """A bound, a stride or an offset is off by one, or is another argument."""
        event, arguments = self.event, _numbers(self.event, int)
        for at, old in enumerate(event.operands):
            if old.dtype.kind != "i" or (at == 0 and self.name in ("make_tensor_ptr", "advance", "addptr")):
                continue
            name = words.argument(event, at)
            role = f"the loop's {('start', 'end', 'step')[at]}" if self.name == "for" else words.role(event, at)
            for step in (1, -1) if self.name != "addptr" else ():
                cost: float = EDIT if self.name in ("for", "cmpi") else ADDITION - 1
                yield self._operand(at, f"{role} {'+-'[step < 0]} 1", cost, lambda _, old, step=step: old + step)
            origin = source_of(event, at)
            if old.ndim == 0 and (not origin or origin.name == "constant" or self.name == "for"):
                is_only_use = any(len(each.users) == 1 for each, its in event.launch.parameters.items() if its == name)
                cost = OTHER_OP + 1 if is_only_use else EDIT + 0.5  # More likely, the launch passes the wrong one.
                for other in (each for each, value in arguments.items() if value != old):
                    what = f"{other} in place of {role if name or self.name == 'for' else old}"
                    yield self._operand(at, what, cost, lambda scene, _, other=other: scene.arguments[other])

    def _of_float_result(self) -> Iterator[Change]:
        """Something was left out."""
        event = self.event

        def after(what: str, cost: float, new: Run, **more: Any) -> Change:
            return self._new(what, cost, lambda scene, run, given: new(scene, np.asarray(run(*given))), **more)

        for (key, line), fill in itertools.product(self._in_scope(np.dtype(bool), event.shape).items(), (0, -math.inf)):
            what = f"its result set to {fill} outside the mask of line {line}"
            cost = ADDITION + 0.3 / (1 + len(self.earlier))  # The last place that works is the plainest.
            yield after(what, cost, lambda scene, x, fill=fill: np.where(scene.borrowed, x, fill), borrows=key)
        yield after("its result negated", OTHER_TERM, lambda _, x: -x)
        yield after("the absolute value of its result", OTHER_TERM, lambda _, x: abs(x))
        terms = [(name, sign) for name in _numbers(event, float) for sign in ("addf", "mulf", "divf")]
        for name, sign in [*terms, *((name, "divf") for name, value in _numbers(event, int).items() if value > 1)]:
            run = ops.function(sign)
            what = f"its result {words.SIGNS[sign]} {name}"
            yield after(
                what, OTHER_TERM, lambda scene, x, run=run, name=name: run(x, np.asarray(scene.arguments[name]))
            )
        for (key, line), sign in itertools.product(
            self._in_scope(self.dtype, event.shape).items(), ("addf", "mulf", "subf")
        ):
            run, what = ops.function(sign), f"its result {words.SIGNS[sign]} a value of line {line}"
            yield after(what, OTHER_TERM + 1, lambda scene, x, run=run: run(x, scene.borrowed), borrows=key)

    def _with_other_values(self) -> Iterator[Change]:
        event = self.event
        for at, value in enumerate(event.op.operands if not event.access else ()):
            if not event.op.regions and _is_variable(value, event):
                for key, line in self._in_scope(event.operands[at].dtype, value.type.shape, value).items():
                    what = f"a value of line {line} in place of {words.role(event, at)}"
                    yield self._operand(at, what, OTHER_VALUE, lambda scene, _: scene.borrowed, borrows=key)

    def _with_missing_terms(self) -> Iterator[Change]:
        """An index lacks its stride, or the start of its tile. A pointer is another argument's."""
        event, parameters = self.event, self.event.launch.parameters
        places = range(1, len(event.operands)) if self.name in _INDEXING else ()
        for at in (each for each in places if event.operands[each].dtype.kind == "i"):
            role, dtype = words.role(event, at), event.operands[at].dtype
            for name in (name for name, value in _numbers(event, int).items() if value > 1):
                what = f"{role} * {name}"
                yield self._operand(at, what, OTHER_TERM, lambda scene, old, name=name: old * scene.arguments[name])
            for key, line in self._in_scope(dtype, (), event.op.operands[at]).items():
                what = f"{role} + a value of line {line}"
                yield self._operand(at, what, OTHER_TERM, lambda scene, old: old + scene.borrowed, borrows=key)
        if self.name == "addptr" and (own := words.argument(event, 0)):
            spelling = next(each.spelling for each, name in parameters.items() if name == own)
            for name in (name for each, name in parameters.items() if each.spelling == spelling and name != own):
                what = f"{name} in place of {own}"
                yield self._operand(0, what, OTHER_OP + 1, lambda scene, _, name=name: scene.parameters[name])

    def _accumulating(self) -> Iterator[Change]:
        """In a loop, `=` stands where `+=` was meant, or a total is not rescaled."""
        event = self.event
        if self.name == "addptr" or not any(each.op.name.endswith(_LOOPS) for each in _around(event)):
            return
        for at in (0, 1) if self.name == "addf" else ():
            if not event.op.operands[at].producer:  # The running total, which an online softmax must rescale.
                for key, line in self._in_scope(self.dtype, event.shape, event.op.operands[at]).items():
                    what = f"the running total times a value of line {line}"
                    yield self._operand(at, what, ADDITION + 1, lambda scene, old: old * scene.borrowed, borrows=key)
        own = words.function_name(event) if event.name == "reduce" else "sum"
        join = {"max": np.maximum, "min": np.minimum}.get(own, np.add)

        def apply(scene: Scene, run: Run, given: list[Array]) -> Any:
            return run(*given) if scene.borrowed is None else join(run(*given), scene.borrowed)

        what = f"the {'sum' if join is np.add else own} of its results over the loop's trips"
        if len(event.results) == 1:
            is_carried = any(user.name == "scf.yield" for user in event.op.result.users)
            yield self._new(what, ADDITION + 1 - 0.5 * is_carried, apply, (event.key, -1))

    def _in_scope(self, dtype: np.dtype[Any], shape: tuple[int, ...], but: Value | None = None) -> dict[Any, int]:
        """Earlier values that would fit, as `Change.borrows` names them, each with its line."""
        found: dict[Value, tuple[tuple[Key, int], int]] = {}
        for event in (each for each in self.earlier if not each.key.within and not ops.is_move(each.op)):
            made = [(event.op.result, -1, event.results[0])] if event.op.results and not event.op.regions[1:] else []
            carried = [] if event.access or event.op.regions else enumerate(event.op.operands[: len(event.operands)])
            made += [(each, at, event.operands[at]) for at, each in carried if not each.producer]
            for value, at, tile in made:
                fits = tile.ndim in (0, len(shape)) and all(map(lambda own, size: own in (1, size), tile.shape, shape))
                is_named = dtype.kind == "b" or any(_is_variable(value, user) for user in value.users)
                if fits and is_named and tile.dtype == dtype and value is not but and "!" not in value.spelling:
                    found.setdefault(value, ((event.key, at), event.line.number))
        for event in (each for each in self.earlier if each.name == "splat" and each.operands[0].dtype == dtype):
            if (origin := event.origins[0]) and origin.name == "for":  # A loop's counter.
                found.setdefault(event.op.operands[0], ((event.key, 0), origin.line.number))
        for event in (each for each in self.earlier if each.name == "reduce" and not shape[1:]):
            if event.results[0].dtype == dtype and event.shape in ((), shape):
                found.setdefault(event.op.result, ((event.key, -1), event.line.number))
        return dict(found.values())


def _clipped(events: list[Event]) -> Iterator[Change]:
    """Masks off what is outside the tensor: at one access, or at all that share a mask."""
    groups: dict[object, list[Event]] = {}
    for event in (each for each in events if each.access):
        mask = source_of(event, MASK)
        groups.setdefault(mask.key if mask and mask.line != event.line else event, []).append(event)

    def clip(scene: Scene, run: Run, given: list[Array]) -> Any:
        given[MASK] = given[MASK] & scene.inside(given[POINTERS])
        return run(*given)

    for key, group in groups.items():
        strays = [each for each in group if each.access and each.access.stray.any()]
        if strays and isinstance(key, Key):
            keys, what = frozenset(each.key for each in group), "this mask narrowed to the lanes inside the tensor"
            are_all_stray = {each.line for each in strays} == {each.line for each in group}
            yield Change(keys, key.line, what, ADDITION - (1.5 if are_all_stray else 0.7), clip)
        for event in strays:
            what = "a mask for the lanes outside the tensor"
            yield Change(frozenset([event.key]), event.line, what, ADDITION - 1, clip)


def _special_values(dtype: np.dtype[Any], old: Array) -> list[float]:
    values = [*([-math.inf, math.inf] if is_float(dtype) else []), 0, *finite_range(dtype), 1, -1]
    return [float(each) if is_float(dtype) else each for each in values if (old.astype(np.float64) != each).any()]


def _always(value: float) -> Callable[[Scene, Array], float]:
    return lambda scene, old: value


def _instead(other: Run) -> Run:
    return lambda scene, run, given: other(*given)


def _numbers(event: Event, *kinds: type) -> dict[str, Any]:
    return {name: each for name, each in event.launch.arguments.items() if type(each) in kinds}


def _is_variable(value: Value, user: Any) -> bool:
    """Whether the source has a name for it: it comes from another line."""
    stack = user.op.stack if isinstance(user, Event) else user.stack
    while value.producer and ops.is_move(value.producer) and value.producer.stack[:1] == stack[:1]:
        value = value.producer.operands[0]
    return not value.producer or [each[:2] for each in value.producer.stack[:1]] != [each[:2] for each in stack[:1]]


def _around(event: Event) -> Iterator[Event]:
    """The loops and branches that it is in."""
    while event.controls and event.controls[0].op.name.startswith(("scf.", "cf.")):
        yield (event := event.controls[0])
