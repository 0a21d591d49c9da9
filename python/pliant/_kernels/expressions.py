"""Evaluates a kernel's expressions. Constants are computed by Python, and the rest becomes ops."""

import ast
import builtins
import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from pliant import _arguments, language
from pliant._errors import KernelError
from pliant._kernels import arithmetic, blocks, control_flow, dtypes, ssa
from pliant._kernels.arithmetic import described
from pliant._kernels.control_flow import Names
from pliant._kernels.dtypes import BOOL, DType, PointerType
from pliant._kernels.source import Function, MistakeError, Source, require
from pliant._kernels.ssa import Pointer, Value
from pliant._kernels.variables import Unset

# What a translation has read outside the kernel: a function that reads it again, and its value.
Watch = tuple[Callable[[], object], object]

_OPERATORS: dict[type, tuple[str, Callable[..., object]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.MatMult: ("@", operator.matmul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda item, items: item in items),
    ast.NotIn: ("not in", lambda item, items: item not in items),
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
    ast.Invert: ("~", operator.invert),
    ast.Not: ("not", operator.not_),
}
_LANGUAGE = [getattr(language, name) for name in language.__all__]
# What Python's own functions mean for values that the kernel computes
_BUILTINS: dict[object, Callable[..., object]] = {
    min: lambda *items: functools.reduce(language.minimum, items),
    max: lambda *items: functools.reduce(language.maximum, items),
    abs: language.abs,
}
_FOR_CONSTANTS = (min, max, abs, len, int, float, bool, round)


def is_computed(thing: object) -> bool:
    if isinstance(thing, tuple):
        return any(map(is_computed, thing))
    return isinstance(thing, Value | Pointer)


def as_constant(thing: object) -> object:
    """What a constexpr argument, or a name outside the kernel, is inside it."""
    if isinstance(thing, np.number | np.bool_):
        return thing.item()
    if isinstance(thing, tuple):
        return tuple(map(as_constant, thing))
    if isinstance(thing, int | float | str | None | DType | Function | ModuleType):
        return thing
    with contextlib.suppress(MistakeError):
        return dtypes.as_dtype(thing)
    require(
        callable(thing) or thing is language.math,
        f"a kernel cannot use {described(thing)} as a constant; pass it as an ordinary argument",
    )
    return thing


def _in_python(function: Callable[..., object], *operands: object, **keywords: object) -> object:
    try:
        return function(*operands, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise MistakeError(str(error)) from None


def apply_operator(node: ast.AST, *operands: object) -> object:
    symbol, function = _OPERATORS[type(node)]
    is_identity = isinstance(node, ast.Is | ast.IsNot) and any(x is None for x in operands)
    if is_identity or not any(isinstance(x, Value | Pointer) for x in operands):
        is_joining = isinstance(node, ast.Add)
        require(is_joining or is_identity or not is_computed(operands), "a tuple is not a block")
        return _in_python(function, *operands)
    if len(operands) == 1:
        return arithmetic.unary(symbol, *operands)
    return arithmetic.binary(symbol, *operands)


class Evaluator:
    """For one call of one function."""

    def __init__(
        self,
        source: Source,
        names: Names,
        watches: dict[object, Watch],
        call: Callable[[Source, tuple[object, ...]], object],
    ) -> None:
        self.source = source
        self.names = names
        self._watches = watches
        self._call = call

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Gives its place to the ops and the mistakes that arise."""
        writer = ssa.writer()
        outer, writer.place = writer.place, (self.source.file, *self.source.place(node))
        try:
            yield
        except MistakeError as mistake:
            raise self.source.error(node, str(mistake)) from None
        finally:
            writer.place = outer

    def evaluate(self, node: ast.expr) -> Any:  # noqa: ANN401
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> object:
        match node:
            case ast.Constant(value) if isinstance(value, int | float | str | None):
                return value
            case ast.Name(name):
                return self._name(name)
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.evaluate, items))
            case ast.Slice(None, None, None):
                return slice(None)
            case ast.Slice():
                raise MistakeError("a block can be indexed only by `:` and `None`")
            case ast.UnaryOp(kind, operand):
                return apply_operator(kind, self.evaluate(operand))
            case ast.BinOp(left, kind, right):
                return apply_operator(kind, self.evaluate(left), self.evaluate(right))
            case ast.Compare(left, kinds, rights):
                return self._compare(self.evaluate(left), kinds, rights)
            case ast.BoolOp(kind, [first, *rest]):
                later = (
                    rest[0]
                    if len(rest) == 1
                    else ast.copy_location(ast.BoolOp(kind, rest), rest[0])
                )
                is_or = isinstance(kind, ast.Or)
                return self._logic(is_or, self.evaluate(first), lambda: self.evaluate(later))
            case ast.IfExp(test, then, otherwise):
                return self._choose(self.evaluate(test), then, otherwise)
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                return self._subscript(self.evaluate(owner), self.evaluate(index))
            case ast.Call():
                return self._call_any(node)
        raise MistakeError(f"a kernel cannot have this kind of expression ({type(node).__name__})")

    def _watched(self, key: object, read: Callable[[], object]) -> object:
        _, thing = self._watches.setdefault(key, (read, read()))
        return as_constant(thing)

    def _name(self, name: str) -> object:
        function = self.source.function
        code = function.__code__
        if name in self.names:
            if isinstance(thing := self.names[name], Unset):
                raise MistakeError(f"'{name}' {thing.reason}")
            return thing
        require(name not in code.co_varnames, f"'{name}' is used before it is set")
        if name in code.co_freevars and function.__closure__:
            cell = function.__closure__[code.co_freevars.index(name)]
            return _in_python(self._watched, id(cell), lambda: cell.cell_contents)
        if name in (outside := function.__globals__):
            return self._watched((id(outside), name), functools.partial(outside.get, name))
        require(hasattr(builtins, name), f"the name '{name}' is not defined")
        return getattr(builtins, name)

    def _compare(self, left: object, kinds: list[ast.cmpop], rights: list[ast.expr]) -> object:
        right = self.evaluate(rights[0])
        holds = apply_operator(kinds[0], left, right)
        if len(kinds) == 1:
            return holds
        return self._logic(False, holds, lambda: self._compare(right, kinds[1:], rights[1:]))

    def _logic(self, is_or: bool, left: object, right: Callable[[], object]) -> object:
        """After a scalar the right side runs only if it counts, since it may load."""
        if not isinstance(left, Value | Pointer):
            return left if bool(left) == is_or else right()

        def truth(thing: object) -> Value:
            return arithmetic.cast(arithmetic.as_operand(thing), BOOL)

        first = truth(left)
        if first.shape:
            return arithmetic.combine("or" if is_or else "and", first, truth(right()))
        found: list[Value] = []

        def open_question() -> Names:
            found.append(truth(right()))
            return {"": found[0]}

        def decided() -> Names:
            return {"": arithmetic.broadcast(truth(is_or), found[0].shape)}

        is_open = arithmetic.unary("not", first) if is_or else first
        return control_flow.branch(is_open, open_question, decided)[""]

    def _choose(self, test: object, then: ast.expr, otherwise: ast.expr) -> object:
        if not isinstance(test, Value | Pointer):
            return self.evaluate(then if test else otherwise)
        chosen = control_flow.branch(
            control_flow.as_condition(test),
            lambda: {"": self.evaluate(then)},
            lambda: {"": self.evaluate(otherwise)},
        )[""]
        if isinstance(chosen, Unset):
            raise MistakeError(f"this {chosen.reason}")
        return chosen

    def _attribute(self, owner: object, name: str) -> object:
        known: dict[str, Any] = {}
        if owner is language or owner is language.math:
            known = {key: getattr(owner, key) for key in language.__all__ if hasattr(owner, key)}
        elif isinstance(owner, ModuleType) and hasattr(owner, name):
            return self._watched((id(owner), name), functools.partial(getattr, owner, name, None))
        elif isinstance(owner, Value | Pointer):
            if name == "T":
                return language.trans(owner)
            dtype = owner.dtype if isinstance(owner, Value) else PointerType(owner.arrays[0].dtype)
            known = {"shape": owner.shape, "dtype": dtype, "type": dtype}
            for key in ("to", *language.METHODS):
                known[key] = functools.partial(getattr(language, key, language.cast), owner)
        elif isinstance(owner, PointerType):
            known = {"element_ty": owner.element_ty}
        elif isinstance(owner, DType):
            known = {"is_floating": owner.is_floating, "is_int": owner.is_int}
        if name not in known:
            is_language = owner is language or owner is language.math
            what = "pliant.language" if is_language else described(owner)
            close = f"; {_arguments.choices(name, known)}" if known else ""
            raise MistakeError(f"{what} has no '{name}'{close}")
        return known[name]

    def _subscript(self, owner: object, index: object) -> object:
        if isinstance(owner, Value | Pointer):
            items = index if isinstance(index, tuple) else (index,)
            return blocks.rearranged(owner, lambda x: blocks.with_new_axes(x, items))
        require(isinstance(owner, tuple), f"{described(owner)} cannot be indexed")
        return _in_python(operator.getitem, owner, blocks.constant_integer("the index", index))

    def _call_any(self, node: ast.Call) -> object:
        callee = self.evaluate(node.func)
        args = tuple(map(self.evaluate, node.args))
        require(all(keyword.arg for keyword in node.keywords), "a kernel cannot use `**` in a call")
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(callee, Function):
            return self._call_function(callee.source, args, keywords)
        if callee is range:
            callee = language.range
        if isinstance(callee, functools.partial) and callee.func in _LANGUAGE:
            args, callee = (*callee.args, *args), callee.func
        shown = ast.unparse(node.func)
        if isinstance(callee, FunctionType) and callee in _LANGUAGE:
            try:
                inspect.signature(callee).bind(*args, **keywords)
            except TypeError as error:
                raise MistakeError(f"{shown} is called wrongly: {error}") from None
            if callee in (language.cdiv, language.next_power_of_2):  # Python computes constants.
                return _in_python(callee, *args, **keywords)
            return callee(*args, **keywords)
        is_pure = callee in (*_FOR_CONSTANTS, language.constexpr) or getattr(
            callee, "__self__", None
        ) in (math, *dtypes.ALL)
        if is_pure and (callee is len or not is_computed((*args, *keywords.values()))):
            return _in_python(callee, *args, **keywords)
        if is_pure and callee in _BUILTINS and len(args) > (callee is not abs):
            return _in_python(_BUILTINS[callee], *args, **keywords)
        require(not is_pure, f"{shown} takes only constants here; use pliant.language, or .to()")
        raise MistakeError(
            f"a kernel cannot call {shown}, but only pliant.language and other kernels"
        )

    def _call_function(self, callee: Source, args: tuple[object, ...], keywords: Names) -> object:
        values: Any = _in_python(callee.bind, args, keywords)
        for name, is_constexpr, thing in zip(
            callee.names, callee.is_constexpr, values, strict=True
        ):
            require(
                not (is_constexpr and is_computed(thing)),
                f"'{name}' is a tl.constexpr, but is given {described(thing)}",
            )
        try:
            return self._call(callee, values)
        except KernelError as error:
            place = ":".join(map(str, ssa.writer().place))
            raise KernelError(f"{error}\n  called from {place}") from None
