"""Plants one small fault at a time in a target file's kernels and launchers. See docs/benchmarks.md."""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

_LOOSER = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">"}
_STRIDE_ENDINGS = ("stride", "_row", "_column")  # How the bundled kernels name a stride.


@dataclass(frozen=True)
class Mutant:
    file: Path
    operator: str
    key: str  # Says what changed where, without line numbers.
    targets: tuple[str, ...]  # Those whose launchers can reach the change.
    source: str
    is_in_kernel: bool
    line: int  # Of the change.


@dataclass(frozen=True)
class Spot:
    """A node that may be mutated."""

    node: ast.expr | ast.stmt
    function: ast.FunctionDef

    @property
    def text(self) -> str:
        return ast.unparse(self.node)

    @property
    def callee(self) -> str:
        return ast.unparse(self.node.func) if isinstance(self.node, ast.Call) else ""

    @property
    def in_kernel(self) -> bool:
        return any("triton.jit" in ast.unparse(decorator) for decorator in self.function.decorator_list)

    @property
    def arguments(self) -> list[str]:
        return list(map(ast.unparse, self.node.args)) if isinstance(self.node, ast.Call) else []

    @property
    def keywords(self) -> dict[str | None, str]:
        return {each.arg: ast.unparse(each.value) for each in getattr(self.node, "keywords", ())}

    def call_with(self, *arguments: str, **changes: str | None) -> str:
        """This call with other arguments, or with keywords changed. None takes a keyword out."""
        keywords = [
            f"{name}={value}" if name else f"**{value}" for name, value in (self.keywords | changes).items() if value
        ]
        return f"{self.callee}({', '.join([*(arguments or self.arguments), *keywords])})"


def drop_mask(spot: Spot) -> Iterator[str]:
    if "mask" in spot.keywords:
        yield spot.call_with(mask=None, other=None)
    elif "boundary_check" in spot.keywords:
        yield spot.call_with(boundary_check=None, padding_option=None)
    elif spot.callee == "tl.where":
        yield spot.arguments[1]


def loosen_mask(spot: Spot) -> Iterator[str]:
    match spot.node:
        case ast.BinOp(left, ast.BitAnd(), ast.Compare() as right) if spot.in_kernel:
            yield ast.unparse(left)
            if isinstance(left, ast.Compare):  # In a longer chain, the inner links have their own turn.
                yield ast.unparse(right)
        case ast.AugAssign(op=ast.BitAnd()):
            yield "pass"
        case ast.Call() if "boundary_check" in spot.keywords:
            for axis in ast.literal_eval(spot.keywords["boundary_check"]):
                yield spot.call_with(boundary_check=f"({axis},)")


def shift_bound(spot: Spot) -> Iterator[str]:
    match spot.node:
        case ast.Compare(left, [operator], [right]) if type(operator) in _LOOSER:
            yield f"{ast.unparse(left)} {_LOOSER[type(operator)]} {ast.unparse(right)}"
            if isinstance(operator, ast.Lt):
                yield f"{spot.text} - 1"
        case ast.Call() if spot.callee == "range" and spot.in_kernel:
            start, stop, *step = spot.arguments if len(spot.arguments) > 1 else ["0", *spot.arguments]
            yield spot.call_with(f"({start}) + 1", stop, *step)
            yield spot.call_with(start, f"({stop}) - 1", *step)
            yield spot.call_with(start, f"({stop}) + 1", *step)


def swap_strides(spot: Spot) -> Iterator[str]:
    parameters = [each.arg for each in spot.function.args.args]
    strides = [name for name in parameters if name.endswith(_STRIDE_ENDINGS)]
    match spot.node:
        case ast.Name(name, ast.Load()) if name in strides and spot.in_kernel:
            yield from (other for other in strides if other != name)
        case ast.Call(ast.Attribute(_, "stride"), []):
            yield f"{spot.text}[::-1]"
        case ast.Call(ast.Attribute(tensor, "stride"), [ast.Constant(0)]):
            yield f"{ast.unparse(tensor)}.stride(1)"
            yield f"{ast.unparse(tensor)}.shape[1]"  # Its stride if it were dense.


def change_other(spot: Spot) -> Iterator[str]:
    """Also the other ways to give a lane that holds no element its value."""

    def another(value: str) -> str:
        return "1" if value in ("0", "0.0") else "0"

    if "other" in spot.keywords:
        yield spot.call_with(other=another(spot.keywords["other"]))
    elif "padding_option" in spot.keywords:
        yield spot.call_with(padding_option="'nan'")
    elif spot.callee == "tl.where":
        yield spot.call_with(*spot.arguments[:2], another(spot.arguments[2]))
    elif spot.callee == "tl.full":
        shape, value, dtype = spot.arguments
        yield spot.call_with(shape, another(value), dtype)


def narrow_accumulator(spot: Spot) -> Iterator[str]:
    """Triton refuses a loop variable whose type changes, so each update is rounded to the narrower type and back."""
    match spot.node:
        case ast.AugAssign(ast.Name(name), operator, step) if name in _accumulators(spot.function):
            value: ast.expr = ast.BinOp(ast.Name(name), operator, step)
        case ast.Assign([ast.Name(name)], value) if name in _accumulators(spot.function) & _names(value):
            pass
        case ast.Call() if not spot.in_kernel and spot.keywords.get("dtype") == "torch.float32":
            yield spot.call_with(dtype="torch.float16")
            return
        case _:
            return
    narrow = f"tl.float16 if {name}.dtype.is_floating() else tl.int32 if {name}.dtype.is_int64() else tl.int16"
    yield f"{name} = ({ast.unparse(value)}).to({narrow}).to({name}.dtype)"


def drop_cast(spot: Spot) -> Iterator[str]:
    match spot.node:
        case ast.Call(ast.Attribute(value, "to"), [_]):
            yield ast.unparse(value)


def round_grid_down(spot: Spot) -> Iterator[str]:
    if spot.callee in ("triton.cdiv", "tl.cdiv"):
        yield "({}) // ({})".format(*spot.arguments)


OPERATORS: tuple[Callable[[Spot], Iterator[str]], ...] = (
    drop_mask,
    loosen_mask,
    shift_bound,
    swap_strides,
    change_other,
    narrow_accumulator,
    drop_cast,
    round_grid_down,
)


def mutants_of(file: Path) -> Iterator[Mutant]:
    source = file.read_text()
    for function, targets in _mutable_functions(ast.parse(source)):
        nodes = [node for line in function.body for node in ast.walk(line) if isinstance(node, ast.expr | ast.stmt)]
        seen: Counter[str] = Counter()
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            spot = Spot(node, function)
            for operator in OPERATORS:
                for text in operator(spot):
                    text = ast.unparse(ast.parse(text))
                    key = f"{file.name}::{function.name}: {spot.text} -> {text}"
                    seen[key] += 1
                    key += f" #{seen[key]}" * (seen[key] > 1)
                    name = operator.__name__.replace("_", " ")
                    yield Mutant(file, name, key, targets, _splice(source, node, text), spot.in_kernel, node.lineno)


def with_tolerance(source: str, target: str, twin: str, tolerance: str) -> str:
    """The text of a second target, called `twin`, which differs from the first in its tolerance alone."""
    function = deepcopy(next(each for each in ast.parse(source).body if getattr(each, "name", "") == target))
    assert isinstance(function, ast.FunctionDef)
    function.name, declaration = twin, _declaration(function)
    assert declaration
    kept = [each for each in declaration.keywords if each.arg != "tolerance"]
    declaration.keywords = [*kept, ast.keyword("tolerance", ast.parse(tolerance, mode="eval").body)]
    return ast.unparse(function)


def _mutable_functions(module: ast.Module) -> Iterator[tuple[ast.FunctionDef, tuple[str, ...]]]:
    """What launchers reach, with their names. What a reference or a spec reaches too is left out."""
    functions = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef | ast.ClassDef)}

    def reached_from(roots: Iterable[ast.AST]) -> set[str]:
        reached: set[str] = set()
        waiting = list(roots)
        while waiting:
            new = (_names(waiting.pop()) & functions.keys()) - reached
            reached |= new
            waiting += [line for name in new for line in functions[name].body]
        return reached

    declarations = {name: call for name, function in functions.items() if (call := _declaration(function))}
    shared = reached_from([*declarations.values(), *(each for each in module.body if isinstance(each, ast.Assign))])
    reach = {target: {target} | reached_from(functions[target].body) for target in declarations}
    for name, function in functions.items():
        targets = tuple(target for target in reach if name in reach[target])
        if targets and name not in shared and isinstance(function, ast.FunctionDef):
            yield function, targets


def _declaration(function: ast.FunctionDef | ast.ClassDef) -> ast.Call | None:
    calls = (each for each in function.decorator_list if isinstance(each, ast.Call))
    return next((call for call in calls if ast.unparse(call.func) == "target"), None)


def _accumulators(function: ast.FunctionDef) -> set[str]:
    """The variables that start as a tile of one value, or as a literal float."""
    names = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            pairs = zip(*(getattr(side, "elts", [side]) for side in (node.targets[0], node.value)), strict=False)
            for name, value in pairs:
                is_tile = ast.unparse(value).startswith(("tl.zeros(", "tl.full("))
                if is_tile or isinstance(getattr(value, "value", None), float):
                    names.add(ast.unparse(name))
    return names


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _splice(source: str, node: ast.expr | ast.stmt, text: str) -> str:
    lines = source.encode().splitlines(keepends=True)  # Columns count bytes.
    assert node.end_lineno
    before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    return before.decode() + (f"({text})" if isinstance(node, ast.expr) else text) + after.decode()
