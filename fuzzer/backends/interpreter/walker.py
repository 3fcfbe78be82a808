"""Evaluates a kernel's source, one program at a time.

Triton's interpreter runs a kernel as Python, where `and`, `max`, loop counters and constants all mean something else
than in compiled code. So expressions are left to Triton's own code generator, which is given a builder that computes
at once, and only control flow is done here.
"""

import ast
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError
from triton.runtime.jit import get_jit_fn_file_line

from fuzzer.backends.interpreter import dialect
from fuzzer.backends.interpreter.builder import Builder
from fuzzer.backends.interpreter.checker import Stop
from fuzzer.backends.interpreter.dialect import number, plain
from fuzzer.backends.interpreter.folds import Divergence, Fold, Lanes
from fuzzer.backends.interpreter.loops import Watch, WhileWatch, has_changed, same
from fuzzer.backends.sites import hang_fault, site_at
from fuzzer.faults import Fault, Site

# The base class of all that is no constant. Upstream has renamed it.
_VALUES = getattr(tl.core, "base_value", None) or tl.core._value


class Waiting(BaseException):
    """A loop can be ended only by another program."""

    def __init__(self, hang: Fault, has_changed: Callable[[], bool]) -> None:
        self.hang, self.has_changed = hang, has_changed


class _Return(BaseException):
    def __init__(self, value: Any) -> None:
        self.value = value


class _Source(NamedTuple):
    body: list[ast.stmt]
    file: str
    line: int  # Of the `def`.
    signature: inspect.Signature
    discarded: set[ast.AST]  # The expressions that are whole statements.


def _source(function: Any) -> _Source:
    if "_interpreted_source" not in vars(function):
        definition = function.parse().body[0]
        discarded: set[ast.AST] = {node.value for node in ast.walk(definition) if isinstance(node, ast.Expr)}
        file, line = get_jit_fn_file_line(function)
        function._interpreted_source = _Source(definition.body, file, line, inspect.signature(function.fn), discarded)
    source: _Source = function._interpreted_source
    return source


def call(builder: Builder, function: Any, arguments: dict[str, Any]) -> Any:
    caller, builder.walker = builder.walker, Walker(builder, function, arguments)
    try:
        builder.walker.visit_compound_statement(_source(function).body)
    except _Return as returned:
        return returned.value
    finally:
        builder.walker = caller
    return None


class Walker(CodeGenerator):  # type: ignore[misc]
    """One call of a kernel function."""

    def __init__(self, builder: Builder, function: Any, arguments: dict[str, Any]) -> None:
        # The base class would start an IR module, so these are what its visitors use.
        self.builder, self.semantic, self.jit_fn = builder, builder.semantic, function
        sees_closure = function.fn.__closure__ and hasattr(function, "get_capture_scope")  # Only upstream's do.
        self.gscope = function.get_capture_scope() if sees_closure else function.__globals__
        self.lscope = dict(arguments)
        self.local_defs: dict[str, Any] = {}
        self.visiting_arg_default_value = False
        self.dereference_name = self._define_name_lookup()
        self.cur_node: Any = None
        self.source = _source(function)
        # Those of the innermost `while` loop that is running, which may be a caller's.
        self._gaps: dict[object, float] | None = builder.walker and builder.walker._gaps
        self.file_name, self.begin_line = self.source.file, self.source.line - 1

    def site(self) -> Site:
        return site_at(self.file_name, self.begin_line + self.cur_node.lineno, self.jit_fn.__name__)

    def uses_result(self) -> bool:
        return self.cur_node not in self.source.discarded

    def visit(self, node: Any) -> Any:
        if node is None:
            return None
        outer = self.cur_node
        if hasattr(node, "lineno"):
            self.cur_node = node
        try:
            return ast.NodeVisitor.visit(self, node)
        except CompilationError:
            raise
        except Exception as error:
            raise CompilationError(self.jit_fn.src, self.cur_node, repr(error)) from error
        finally:
            self.cur_node = outer

    def call_JitFunction(self, function: Any, args: Any, kwargs: Any, caller_context: object = None) -> Any:
        if fold := self.builder.open_fold:
            self.builder.open_fold = None
            self._fold(fold, function, args)
            return args[: len(args) // 2]
        bound = _source(function).signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {
            name: value if isinstance(value, _VALUES) else tl.constexpr(value)
            for name, value in bound.arguments.items()
        }
        try:
            return call(self.builder, function, arguments)
        except CompilationError as error:
            raise CompilationError(self.jit_fn.src, self.cur_node, None) from error

    def _fold(self, fold: Fold, function: Any, scalars: list[Any]) -> None:
        def combine(lanes: Lanes) -> Lanes:
            # Typed as scalars, as the function expects, though each holds many.
            operands = [
                tl.tensor(dialect.handle(data, each.dtype), each.type)
                for data, each in zip(lanes, scalars, strict=True)
            ]
            results = self.call_JitFunction(function, operands, {})
            return [each.handle.data for each in (results if dialect.is_tuple(results) else [results])]

        name = function.__name__ if function.fn.__module__.startswith("triton.") else ""
        fold.compute(name, not scalars[0].dtype.is_int_unsigned(), combine)

    def visit_Return(self, node: ast.Return) -> NoReturn:
        raise _Return(self._returned(self.visit(node.value)))

    def _returned(self, value: Any) -> Any:
        if dialect.is_tuple(value):
            return dialect.language_tuple([self._returned(each) for each in value])
        return self.semantic.to_tensor(value) if isinstance(plain(value), int | float) else value

    def visit_If(self, node: ast.If) -> None:
        self.visit_compound_statement(node.body if self._holds(self.visit(node.test)) else node.orelse)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.visit(node.test)
        value = self.visit(node.body if self._holds(condition) else node.orelse)
        return self._returned(value) if isinstance(condition, tl.tensor) else value

    def _holds(self, condition: Any) -> bool:
        if not isinstance(condition, tl.tensor):
            return bool(plain(condition))
        if plain(condition.numel) > 1:
            raise ValueError("a condition must be a scalar")
        truths = condition.handle.data.astype(bool)
        if truths.size > 1 and truths.any() != truths.all():
            raise Divergence
        return bool(truths.flat[0])

    @contextmanager
    def _trip(self) -> Iterator[None]:
        """What a loop's body defines is gone after each trip."""
        outside = set(self.lscope)
        yield
        for name in self.lscope.keys() - outside:
            del self.lscope[name]

    def visit_For(self, node: Any) -> None:
        kind = self.visit(node.iter.func)
        if kind is tl.static_range:
            super().visit_For(node)
            return
        arguments = [self.visit(each) for each in node.iter.args]
        loop = (tl.range if kind is range else kind)(*arguments, **dict(map(self.visit, node.iter.keywords)))
        bounds = [self.semantic.to_tensor(each) for each in (loop.start, loop.end, loop.step)]
        if not all(each.dtype.is_int() for each in bounds):
            raise TypeError("a loop's bounds and step must be integers")
        dtype = functools.reduce(self.semantic.integer_promote_impl, (each.dtype for each in bounds))
        start, end, step = map(number, bounds)
        # Compiled loops count down only if the step is a constant.
        if step == 0 or (step < 0 and isinstance(loop.step, tl.tensor)):
            if start < end:
                self._hang(None)
            return
        watch = Watch()
        for count in range(start, end, step):
            with self._trip():
                self.lscope[node.target.id] = tl.tensor(dialect.scalar(count, dtype), dtype)
                self.visit_compound_statement(node.body)
            if watch.stalls({node: abs(end - count)}):
                self._hang(watch.trips)
        # The counter outlives the loop, with no defined value.
        self.lscope[node.target.id] = tl.tensor(dialect.scalar(end, dtype), dtype)

    def visit_While(self, node: ast.While) -> None:
        checker = self.builder.checker
        watch, outer_watched = WhileWatch(node, checker, self.lscope), checker.watched
        outer_gaps, self._gaps = self._gaps, {}
        while True:
            before, reads, changes = dict(self.lscope), checker.reads, checker.changes
            if not self._while_trip(node):
                break
            if checker.changes == changes and all(same(value, self.lscope[name]) for name, value in before.items()):
                self._wait(node) if checker.reads > reads else self._hang(None)
            if watch.is_endless(self._gaps):
                self._hang(watch.trips)
        self._gaps, checker.watched = outer_gaps, outer_watched

    def _while_trip(self, node: ast.While) -> bool:
        if not self._holds(self.visit(node.test)):
            return False
        with self._trip():
            self.visit_compound_statement(node.body)
        return True

    def _apply_binary_method(self, *arguments: Any) -> Any:
        """Any comparison of scalars may be the one that ends a loop, through a flag if not in its condition."""
        result, operands = super()._apply_binary_method(*arguments), arguments[-2:]
        is_test = isinstance(self.cur_node, ast.Compare) and isinstance(result, tl.tensor)
        if self._gaps is not None and is_test and not result.type.is_block():
            left, right = (number(each) if isinstance(each, tl.tensor) else plain(each) for each in operands)
            self._gaps[self.cur_node] = abs(left - right)
        return result

    def _wait(self, node: ast.While) -> NoReturn:
        """A trip changed nothing, so one more shows which memory the loop waits for."""
        watched = self.builder.checker.watched = []
        self._while_trip(node)
        self.builder.checker.watched = None
        raise Waiting(hang_fault(self.site(), self.builder.checker.programs[-1], None), lambda: has_changed(watched))

    def _hang(self, trips: int | None) -> NoReturn:
        checker = self.builder.checker
        checker.execution.report(hang_fault(self.site(), checker.programs[-1], trips))
        raise Stop

    def _maybe_set_loc_to_name(self, value: object, name: str) -> None:
        """Upstream names its IR values after variables."""
