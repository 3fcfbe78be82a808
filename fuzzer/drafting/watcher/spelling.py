"""How a test's values and statements are written for a reference, which runs on the host."""

import ast
import copy
import enum
import functools
import inspect
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch

from fuzzer.drafting.records import Device, Dtype, Origin
from fuzzer.drafting.watcher.origins import is_of_tests, is_users, layers, origin_in, own_origin
from fuzzer.drafting.watcher.values import PLAIN, is_device

MOVES = {"cpu", "npu", "cuda", "detach", "numpy", "contiguous", "clone", "requires_grad_"}
CONVERSIONS = {*MOVES, "to", "type", "float", "double", "half", "bfloat16", "long", "int", "astype", "Parameter"}
_MOST_FUNCTIONS = 50


def is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(type(each) in PLAIN or (isinstance(each, tuple | list) and is_plain(each)) for each in value)
    return type(value) in PLAIN or isinstance(value, torch.dtype | torch.device | np.number)


def spelt(value: Any) -> object:
    """As plain data, or None for what is neither plain nor can be imported."""
    if is_device(value):
        return Device()
    if isinstance(value, torch.dtype):
        return Dtype(str(value).removeprefix("torch."))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(spelt, value)) if is_plain(value) else None
    if is_plain(value):
        return value.item() if isinstance(value, np.number) else value
    if isinstance(value, ModuleType):
        return origin_in(vars(value), "") if is_users(vars(value)) else Origin(value.__name__, "")
    if isinstance(value, enum.Enum) and (home := own_origin(type(value))):
        return replace(home, path=f"{home.path}.{value.name}")
    return own_origin(value) if callable(value) else None


class _ToHost(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        is_move = isinstance(node.func, ast.Attribute) and node.func.attr in ("npu", "cuda")
        return node.func.value if isinstance(node.func, ast.Attribute) and is_move else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("cpu") if is_device(node.value) else node


@functools.lru_cache(maxsize=4096)
def on_the_host(node: ast.AST) -> str:
    return ast.unparse(_ToHost().visit(copy.deepcopy(node)))


def reach_of(functions: list[Any]) -> Iterator[object]:
    """The constants, globals and attribute names that the tests' own functions use, and those that they call."""
    pending, met = list(functions), set[int]()
    while pending and len(met) < _MOST_FUNCTIONS:
        if id(value := pending.pop()) in met:
            continue
        met.add(id(value))
        members = vars(value).values() if isinstance(value, type) else layers(value) if callable(value) else ()
        for function in filter(inspect.isfunction, members):
            if is_of_tests(function.__code__.co_filename):
                for code in _codes(function.__code__):
                    used = [function.__globals__.get(name) for name in code.co_names]
                    yield from (*code.co_consts, *code.co_names, *used, *(function.__defaults__ or ()))
                    pending += filter(callable, used)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)
