"""Sizes that only a call of the model knows, as expressions of shape_analysis/parse.h."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, SupportsIndex

from pliant._errors import InvalidTypeError


def _binary(pattern: str) -> Callable[["Dim", "int | Dim"], "Dim"]:
    return lambda self, other: formula(pattern, self, other)


def _comparison(symbol: str) -> Callable[["Dim", "int | Dim"], "Condition"]:
    return lambda self, other: Condition(f"({self} {symbol} {text_of(other)})", self.require)


def _division(symbol: str, divisor: int) -> Callable[["Dim", "int | Dim"], "Dim"]:
    def divide(self: "Dim", other: "int | Dim") -> "Dim":
        sides = (self, other) if divisor else (other, self)
        self.require(sides[1] != 0, "divides by zero")
        return formula(f"({{0}} {symbol} {{1}})", *sides)

    return divide


@dataclass(frozen=True, eq=False)
class Dim:
    """A dim of a custom operator's input, or what is computed from such dims.

    It has +, -, *, // and %. Its comparisons, joined by & and |, are for pliant.require.
    """

    text: str
    require: Callable[[object, str], None]  # That of the operator's definition

    __add__, __radd__ = _binary("({0} + {1})"), _binary("({1} + {0})")
    __sub__, __rsub__ = _binary("({0} - {1})"), _binary("({1} - {0})")
    __mul__, __rmul__ = _binary("({0} * {1})"), _binary("({1} * {0})")
    __floordiv__, __rfloordiv__ = _division("//", divisor=1), _division("//", divisor=0)
    __mod__, __rmod__ = _division("%", divisor=1), _division("%", divisor=0)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])

    def __eq__(self, other: "int | Dim") -> "bool | Dim":  # type: ignore[override]
        return text_of(other) == self.text or _comparison("==")(self, other)

    def __ne__(self, other: "int | Dim") -> "bool | Dim":  # type: ignore[override]
        return text_of(other) != self.text and _comparison("!=")(self, other)

    def __neg__(self) -> "Dim":
        return 0 - self

    def __repr__(self) -> str:
        return self.text

    def _refuse(self, *_: object) -> NoReturn:
        raise InvalidTypeError(
            f"{self} is known only when the model runs, so Python cannot use its value. Pass it to "
            "a kernel, test it with pliant.require, or fix the dim with the option `dims`"
        )

    __bool__ = __index__ = __float__ = __truediv__ = __rtruediv__ = __pow__ = _refuse


class Condition(Dim):
    """It has no ~, which for a Python bool, as a fixed dim's comparison is, does not negate."""

    def _join(self, symbol: str, other: object) -> "Condition":
        if not isinstance(other, bool | Condition):
            raise InvalidTypeError(f"& and | join the comparisons of dims, and {other} is not one")
        return _comparison(symbol)(self, other)

    __and__ = __rand__ = functools.partialmethod(_join, "&&")
    __or__ = __ror__ = functools.partialmethod(_join, "||")


class Shape(tuple[int | Dim, ...]):
    """A tuple whose comparison may be a Condition."""

    def __eq__(self, other: object) -> Any:  # noqa: ANN401
        if not isinstance(other, tuple) or len(other) != len(self):
            return False
        equal = list(map(operator.eq, self, other))
        known = all(x for x in equal if not isinstance(x, Dim))
        unknown = [x for x in equal if isinstance(x, Dim)]
        return functools.reduce(operator.and_, unknown) if known and unknown else known

    __hash__ = tuple.__hash__

    def __getitem__(self, index: Any) -> Any:  # noqa: ANN401
        found = super().__getitem__(index)
        return Shape(found) if isinstance(index, slice) else found


def text_of(size: object) -> str:
    if isinstance(size, Dim):
        return size.text
    if not isinstance(size, SupportsIndex):
        raise InvalidTypeError(f"a size is an integer or a dim, not {type(size).__name__}")
    return str(int(operator.index(size)))


def formula(pattern: str, *sizes: object) -> Dim:
    """At least one of the sizes is a Dim."""
    dim = next(size for size in sizes if isinstance(size, Dim))
    return Dim(pattern.format(*map(text_of, sizes)), dim.require)
