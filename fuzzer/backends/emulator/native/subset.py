"""Compiles a small subset of Python to LLVM IR, so that the run-time checks are readable and need no C compiler.

Every value is a signed 64-bit integer; a `Record` is the address of its fields. Arithmetic wraps, `//` and `%`
truncate, and `and` and `or` give 0 or 1. There are assignments, `if`, `while`, `for` over `range(n)`, `return`, calls
of other such functions and of `Primitive`s, `min`, `max`, `abs`, and module-level integer constants.
"""

import ast
import ctypes
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from fuzzer.backends.emulator.native.assembly import Function, Module, Word

WORD_BYTES = 8

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "ashr",
}  # fmt: skip
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}


class Record:
    """Consecutive 64-bit fields, one per annotation. A field that is a Record holds its address."""

    @classmethod
    def position(cls, name: str) -> int:
        return list(cls.__annotations__).index(name)

    @classmethod
    def length(cls) -> int:
        return len(cls.__annotations__) * WORD_BYTES

    @classmethod
    def structure(cls) -> Any:
        """The same layout as a ctypes class."""
        fields = [(name, ctypes.c_int64) for name in cls.__annotations__]
        return type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})


@dataclass(frozen=True)
class Primitive:
    """A function written in LLVM IR. Its parameters are %0, %1 and so on, and it returns an i64."""

    name: str
    body: str
    declarations: str = ""

    def __call__(self, *arguments: object) -> int:
        raise TypeError(f"{self.name} runs only as native code")


AnyFunction = TypeVar("AnyFunction", bound=Callable[..., object])
_inlined: set[object] = set()


def inlined(function: AnyFunction) -> AnyFunction:
    """Copies the function into each caller, where constant arguments specialise it."""
    _inlined.add(function)
    return function


def symbol(function: Callable[..., object]) -> str:
    return f"npufuzz.{function.name if isinstance(function, Primitive) else function.__name__}"


def define(module: Module, function: Callable[..., object]) -> None:
    """Adds the function, and all that it calls, to the module."""
    if symbol(function) not in module.definitions:
        module.definitions[symbol(function)] = ""  # Ends recursion.
        _Translator(module, function).translate()


class _Translator:
    def __init__(self, module: Module, function: Callable[..., object]) -> None:
        self.tree = cast(ast.FunctionDef, ast.parse(inspect.getsource(function)).body[0])
        self.globals = function.__globals__
        self.records = dict(function.__annotations__)
        self.parameters = [argument.arg for argument in self.tree.args.args]
        signature = ", ".join(f"i64 %{name}" for name in self.parameters)
        header = f"i64 @{symbol(function)}({signature})"
        self.code = Function(
            module, symbol(function), f"internal {header} alwaysinline" if function in _inlined else header
        )
        self.variables: dict[str, str] = {}

    def translate(self) -> None:
        for name in self.parameters:
            self.code.do(f"store i64 %{name}, ptr {self.place(ast.Name(name))}")
        self.run(self.tree.body[1:] if ast.get_docstring(self.tree) else self.tree.body)
        self.code.do("ret i64 0")
        self.code.finish()

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        code = self.code
        match node:
            case ast.Assign([target], value):
                self.assign(target, value)
            case ast.AnnAssign(ast.Name(name) as target, ast.Name(record), ast.expr() as value):
                self.assign(target, value)
                self.records[name] = self.globals[record]
            case ast.AugAssign(target, operator, value):
                self.assign(target, ast.BinOp(target, operator, value))
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Return(value):
                code.leave(f"ret i64 {self.evaluate(value) if value else 0}")
            case ast.If(test, body, otherwise):
                self.branch(test, lambda: self.run(body), lambda: self.run(otherwise))
            case ast.While(test, body):
                head, after = code.fresh(), code.fresh()
                code.enter(head)
                code.continue_if(self.truth(test), after)
                self.run(body)
                code.jump(head)
                code.start(after)
            case ast.For(target, ast.Call(ast.Name("range"), [count]), body):
                with code.loop(self.evaluate(count)) as loop:
                    code.do(f"store i64 {loop.index}, ptr {self.place(target)}")
                    self.run(body)
            case _:
                raise SyntaxError(f"not in the native subset: {ast.unparse(node)}")

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        self.code.do(f"store i64 {self.evaluate(value)}, ptr {self.place(target)}")
        if isinstance(target, ast.Name):
            self.records[target.id] = self.record_of(value)

    def branch(self, test: ast.expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        other, after = self.code.fresh(), self.code.fresh()
        self.code.continue_if(self.truth(test), other)
        then()
        self.code.jump(after)
        self.code.start(other)
        otherwise()
        self.code.enter(after)

    def place(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            record = self.code.value(f"inttoptr i64 {self.evaluate(node.value)} to ptr")
            return self.code.offset(record, self.record_of(node.value).position(node.attr), "i64")
        name = cast(ast.Name, node).id
        if name not in self.variables:
            self.variables[name] = self.code.variable("i64")
        return self.variables[name]

    def record_of(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.records.get(name)
            case ast.Attribute(owner, name):
                return self.record_of(owner).__annotations__[name]
            case ast.Call(ast.Name(name)) if inspect.isfunction(self.globals.get(name)):
                return self.globals[name].__annotations__["return"]
        return None

    def truth(self, node: ast.expr) -> str:
        return self.code.value(f"icmp ne i64 {self.evaluate(node)}, 0")

    def evaluate(self, node: ast.expr) -> Word:
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Name(name) if name not in self.variables:
                return int(self.globals[name])
            case ast.Name() | ast.Attribute():
                return self.code.value(f"load i64, ptr {self.place(node)}")
            case ast.BinOp(left, operator, right):
                return self.code.value(
                    f"{_OPERATORS[type(operator)]} i64 {self.evaluate(left)}, {self.evaluate(right)}"
                )
            case ast.UnaryOp(ast.USub(), operand):
                return self.code.multiply(self.evaluate(operand), -1)
            case ast.UnaryOp(ast.Not(), operand):
                return self.compare(operand, [ast.Eq()], [ast.Constant(0)])
            case ast.Compare(left, operators, others):
                return self.compare(left, operators, others)
            case ast.BoolOp(operator, [first, *rest]):
                later = ast.BoolOp(operator, rest) if rest else ast.Constant(int(isinstance(operator, ast.And)))
                if isinstance(operator, ast.And):
                    return self.choose(first, later, ast.Constant(0))
                return self.choose(first, ast.Constant(1), later)
            case ast.IfExp(test, then, otherwise):
                return self.choose(test, then, otherwise)
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, arguments)
        raise SyntaxError(f"not in the native subset: {ast.unparse(node)}")

    def compare(self, first: ast.expr, operators: list[ast.cmpop], others: list[ast.expr]) -> str:
        values = [self.evaluate(each) for each in (first, *others)]
        holds = "true"
        for operator, left, right in zip(operators, values, values[1:], strict=False):
            link = self.code.value(f"icmp {_COMPARISONS[type(operator)]} i64 {left}, {right}")
            holds = self.code.value(f"and i1 {holds}, {link}")
        return self.code.value(f"zext i1 {holds} to i64")

    def choose(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> str:
        result = ast.Name(self.code.fresh("%"))
        self.branch(test, lambda: self.assign(result, then), lambda: self.assign(result, otherwise))
        return str(self.evaluate(result))

    def call(self, name: str, nodes: list[ast.expr]) -> Word:
        if name == "cast":
            return self.evaluate(nodes[1])
        arguments = [("i64", self.evaluate(node)) for node in nodes]
        if name in ("min", "max"):
            return self.code.call("i64", f"llvm.s{name}.i64", *arguments)
        if name == "abs":
            return self.code.call("i64", "llvm.abs.i64", *arguments, ("i1", "false"))
        callee, module = self.globals[name], self.code.module
        if isinstance(callee, Primitive):
            header = f"define internal i64 @{symbol(callee)}({', '.join(['i64'] * len(nodes))}) alwaysinline"
            module.definitions[symbol(callee)] = f"{header} {{\nentry:\n{callee.body}\n}}\n{callee.declarations}"
        else:
            define(module, callee)
        return self.code.call("i64", symbol(callee), *arguments)
