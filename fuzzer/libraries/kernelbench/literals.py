"""The sizes that a KernelBench file spells out, and its inputs under other values of them."""

import ast
import copy
import dis
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import torch

_MAKERS = ("get_init_inputs", "get_inputs")
_SIZES = "__sizes__"
_NO_SIZE = ("dim", "axis", "low")  # Keywords.


class Literals(ast.NodeTransformer):
    """Each number is a size of its own, known by the name that it is assigned to."""

    def __init__(self, module: ModuleType) -> None:
        self._module, self._name = module, ""
        self.seen: dict[str, int] = {}
        body = ast.parse(Path(str(module.__file__)).read_bytes()).body
        makers = [node for node in body if isinstance(node, ast.FunctionDef) and node.name in _MAKERS]
        assignments = [node for node in body if isinstance(node, ast.Assign | ast.AnnAssign)]
        # What the modules or their kernels read themselves cannot be passed another value.
        self._fixed = _read_by_the_modules(body)
        needed = _names(makers, ast.Load)
        kept: list[ast.stmt] = []
        for node in reversed(assignments):
            if _names([node], ast.Store) & self._fixed:
                self._fixed |= _names([node], ast.Load)
            if _names([node], ast.Store) & needed:
                kept.insert(0, node)
                needed |= _names([node], ast.Load)
        self.fixed = sorted(name for name in needed & self._fixed if type(vars(module).get(name)) in (int, tuple))
        tree = ast.fix_missing_locations(self.visit(ast.Module(copy.deepcopy([*kept, *makers]), [])))
        self._code = compile(tree, str(module.__file__), "exec")

    def arguments(self, sizes: Mapping[str, int], device: str = "meta") -> tuple[list[Any], list[Any]]:
        """Of the constructor and of `forward`. On the meta device, gigabytes cost nothing."""
        scope = {**vars(self._module), _SIZES: {**self.seen, **sizes}}
        with torch.device(device), _Elsewhere(device):
            exec(self._code, scope)
            return list(scope[_MAKERS[0]]()), list(scope[_MAKERS[1]]())

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, value = node.targets[0], node.value
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            value.elts = [self._named(*pair) for pair in zip(target.elts, value.elts, strict=True)]
        else:
            node.value = self._named(target, value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value:
            node.value = self._named(node.target, node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """In `2 * dim` the 2 is a relation, and `64 * 1024` is one number."""
        if _names([node], ast.Load):
            for side in ("left", "right"):
                part = getattr(node, side)
                setattr(node, side, part if isinstance(part, ast.Constant) else self.visit(part))
            return node
        return self._lifted(node, eval(compile(ast.Expression(node), "", "eval")))

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return self._lifted(node, node.value)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        return node if node.arg in _NO_SIZE else self.generic_visit(node)

    def _named(self, target: ast.expr, value: ast.expr) -> Any:
        if _names([target], ast.Store) & self._fixed:
            return value
        is_one_number = not any(isinstance(each, ast.Name | ast.Tuple | ast.List) for each in ast.walk(value))
        self._name = target.id if isinstance(target, ast.Name) and is_one_number else ""
        lifted, self._name = self.visit(value), ""
        return lifted

    def _lifted(self, node: ast.expr, value: object) -> ast.AST:
        if type(value) is not int or value < 2:
            return node
        stem = self._name or f"size_{value}"
        name = next(
            each for each in (stem, *(f"{stem}_{n}" for n in range(2, len(self.seen) + 3))) if each not in self.seen
        )
        self.seen[name] = value
        return ast.Subscript(ast.Name(_SIZES, ast.Load()), ast.Constant(name), ast.Load())


class _Elsewhere(torch.overrides.TorchFunctionMode):
    """A file may make its inputs on the card."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        def placed(value: object) -> object:
            is_card = isinstance(value, str | torch.device) and str(value).startswith(("npu", "cuda"))
            return self._device if is_card else value

        if getattr(func, "__name__", "") in ("npu", "cuda"):
            return args[0]
        return func(*map(placed, args), **{name: placed(each) for name, each in (kwargs or {}).items()})


def _read_by_the_modules(body: list[ast.stmt]) -> set[str]:
    definitions = {node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    read, waiting = set[str](), {"Model", "ModelNew"}
    while waiting:
        read |= waiting
        reached: list[ast.stmt] = [definitions[name] for name in waiting if name in definitions]
        waiting = set(_globals_read(compile(ast.Module(reached, []), "", "exec"))) - read
    return read


def _names(nodes: Any, context: type) -> set[str]:
    every = (each for node in nodes for each in ast.walk(node))
    return {each.id for each in every if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        yield from _globals_read(inner) if isinstance(inner, CodeType) else ()
