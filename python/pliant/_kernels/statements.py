"""Translates the body of a kernel's function. A call of another is translated in its place."""

import ast
import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pliant._kernels import arithmetic, control_flow, ssa
from pliant._kernels.arithmetic import described
from pliant._kernels.control_flow import Names, Range
from pliant._kernels.dtypes import I64
from pliant._kernels.expressions import Evaluator, Watch, apply_operator, is_computed
from pliant._kernels.source import MistakeError, Source, is_constexpr, require
from pliant._kernels.ssa import Pointer, Value
from pliant._kernels.variables import Unset

_MOST_NESTED_CALLS = 16
_POSITION = "the position in the range"  # No variable has that name.


@dataclass(frozen=True)
class _Turn:
    """Starts one turn of an unrolled loop."""

    loop: ast.For
    number: int


Statement = ast.stmt | _Turn


def translate_call(
    source: Source, arguments: Sequence[object], watches: dict[object, Watch], depth: int = 0
) -> object:
    """Adds its ops to the current writer, and gives what it returns."""
    require(depth <= _MOST_NESTED_CALLS, f"calls are nested over {_MOST_NESTED_CALLS} deep")
    evaluator = Evaluator(
        source,
        dict(zip(source.names, arguments, strict=True)),
        watches,
        lambda callee, values: translate_call(callee, values, watches, depth + 1),
    )
    return _Body(evaluator).run(source.definition.body)


def _nodes(statements: Iterable[ast.AST]) -> Iterable[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _assigned(loop: ast.AST) -> list[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))


class _Body:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._evaluate = evaluator.evaluate
        self._turns = 0

    def run(self, statements: Sequence[Statement]) -> object:
        """Gives what they return."""
        rest = collections.deque(statements)
        while rest:
            statement = rest.popleft()
            if isinstance(statement, _Turn):
                self._assign(statement.loop.target, statement.number)
                rest.extendleft(reversed(statement.loop.body))
                continue
            with self._evaluator.at(statement):
                if isinstance(statement, ast.Return):
                    return statement.value and self._evaluate(statement.value)
                if isinstance(statement, ast.If):
                    test = self._evaluate(statement.test)
                    if not isinstance(test, Value | Pointer):
                        rest.extendleft(reversed(statement.body if test else statement.orelse))
                    elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                        return self._branch_to_end(statement, test, list(rest))
                    else:
                        self._branch(statement, test)
                else:
                    rest.extendleft(reversed(self._run_plain(statement)))
        return None

    def _run_plain(self, statement: ast.stmt) -> Sequence[Statement]:
        """Gives the statements that take its place, if any do."""
        match statement:
            case ast.Assign(targets, value):
                thing = self._evaluate(value)
                for target in targets:
                    self._assign(target, thing)
            case ast.AnnAssign(target, annotation, value) if value:
                thing = self._evaluate(value)
                is_wrong = is_constexpr(annotation) and is_computed(thing)
                require(not is_wrong, f"a tl.constexpr cannot be {described(thing)}")
                self._assign(target, thing)
            case ast.AugAssign(target, kind, value):
                operands = self._evaluate(target), self._evaluate(value)
                self._assign(target, apply_operator(kind, *operands))
            case ast.Expr(value):
                self._evaluate(value)
            case ast.Assert(test, message):
                holds = self._evaluate(test)
                require(not is_computed(holds), "a kernel can assert only what is constant")
                require(
                    holds, f"this does not hold{f': {self._evaluate(message)}' if message else ''}"
                )
            case ast.For(orelse=[]):
                return self._for(statement)
            case ast.While(orelse=[]):
                self._while(statement)
            case ast.For() | ast.While():
                raise MistakeError("a loop in a kernel cannot have an `else`")
            case ast.Break() | ast.Continue():
                raise MistakeError("a kernel has no `break` or `continue`; use `while` or `if`")
            case ast.Pass():
                pass
            case _:
                name = type(statement).__name__
                raise MistakeError(f"a kernel cannot have this kind of statement ({name})")
        return ()

    def _assign(self, target: ast.expr, thing: object) -> None:
        with self._evaluator.at(target):
            if isinstance(target, ast.Name):
                self._evaluator.names[target.id] = thing
            elif not isinstance(target, ast.Tuple | ast.List):
                raise MistakeError("only a name can be assigned to; tl.store writes to an array")
            elif not isinstance(thing, tuple) or len(thing) != len(target.elts):
                raise MistakeError(
                    f"{described(thing)} does not unpack to {len(target.elts)} names"
                )
            else:
                for item, element in zip(target.elts, thing, strict=True):
                    self._assign(item, element)

    def _condition(self, test: ast.expr, thing: object) -> Value:
        with self._evaluator.at(test):
            return control_flow.as_condition(thing)

    def _run_with(self, names: Names, statements: Sequence[Statement]) -> tuple[Names, object]:
        """Gives the variables at their end, and what they return."""
        self._evaluator.names = dict(names)
        returned = self.run(statements)
        return self._evaluator.names, returned

    def _branch(self, statement: ast.If, test: object) -> None:
        before = self._evaluator.names
        self._evaluator.names = control_flow.branch(
            self._condition(statement.test, test),
            lambda: self._run_with(before, statement.body)[0],
            lambda: self._run_with(before, statement.orelse)[0],
        )

    def _branch_to_end(self, statement: ast.If, test: object, rest: list[Statement]) -> object:
        """A side may return, so each takes the rest of the function with it."""
        before = self._evaluator.names
        returned = control_flow.branch(
            self._condition(statement.test, test),
            lambda: {"": self._run_with(before, [*statement.body, *rest])[1]},
            lambda: {"": self._run_with(before, [*statement.orelse, *rest])[1]},
        )[""]
        if isinstance(returned, Unset):
            raise MistakeError(f"what the function returns {returned.reason}")
        return returned

    def _enter_loop(self, loop: ast.For | ast.While) -> tuple[Names, Names]:
        """The variables around the loop, and those that it carries from turn to turn."""
        for node in _nodes(loop.body):
            if isinstance(node, ast.Return):
                raise self._evaluator.source.error(
                    node, "a kernel cannot return from inside a loop"
                )
        before = self._evaluator.names
        own = _assigned(loop.target) if isinstance(loop, ast.For) else []
        local = Unset("is set only inside a loop; give it a value before that")
        known = {name: before.get(name, local) for name in _assigned(loop) if name not in own}
        carried = {name: thing for name, thing in known.items() if not isinstance(thing, Unset)}
        return before | known | dict.fromkeys(own, Unset("has no value after its loop")), carried

    def _for(self, loop: ast.For) -> Sequence[Statement]:
        numbers = self._evaluate(loop.iter)
        if not isinstance(numbers, Range):
            raise self._evaluator.source.error(loop.iter, "a kernel loops only over a range")
        if numbers.is_unrolled:
            self._turns += len(numbers.numbers()[: ssa.MOST_OPS + 1])
            require(self._turns <= ssa.MOST_OPS, "this unrolls too many turns; use `range`")
            return [_Turn(loop, number) for number in numbers.numbers()]
        around, carried = self._enter_loop(loop)

        def turn(now: Names) -> tuple[Value, Names]:
            position = arithmetic.as_value(now.pop(_POSITION))
            self._evaluator.names = around | now
            self._assign(loop.target, position)
            self.run(loop.body)
            following = arithmetic.combine("add", position, numbers.step, I64)
            return numbers.goes_past(position), self._evaluator.names | {_POSITION: following}

        start = carried | {_POSITION: arithmetic.cast(numbers.start, I64)}
        after = control_flow.loop(numbers.is_entered(), start, turn)
        self._evaluator.names = around | {name: after[name] for name in carried}
        return ()

    def _while(self, loop: ast.While) -> None:
        first = self._evaluate(loop.test)
        around, carried = self._enter_loop(loop)

        def turn(now: Names) -> tuple[Value, Names]:
            end, _ = self._run_with(around | now, loop.body)
            again = self._evaluate(loop.test)
            require(is_computed(again) or not again, "this loop would never end")
            return self._condition(loop.test, again), end

        after = control_flow.loop(self._condition(loop.test, first), carried, turn)
        self._evaluator.names = around | after
