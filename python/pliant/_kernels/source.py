"""A kernel's Python source, and the errors that point into it."""

import ast
import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from pliant._errors import InvalidArgumentError, InvalidTypeError, KernelError


class MistakeError(InvalidArgumentError):
    """What is wrong with an expression. The translator adds where it stands."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise MistakeError(otherwise)


class Source:
    """It is read when the function is defined, since the file may change later."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        try:
            self._lines, self._first_line = inspect.getsourcelines(function.__code__)
            # Inside a block the text parses as it is, so the columns stay right.
            is_indented = self._lines[0][0].isspace()
            [top] = ast.parse("if 1:\n" * is_indented + "".join(self._lines)).body
        except (OSError, SyntaxError):
            raise KernelError(
                f"the source of kernel '{self.name}' cannot be read; define it with `def`, in a "
                "file or a notebook"
            ) from None
        ast.increment_lineno(top, self._first_line - 1 - is_indented)
        definition = top.body[0] if isinstance(top, ast.If) else top
        if not isinstance(definition, ast.FunctionDef):
            raise self.error(definition, "a kernel must be defined with a plain `def`")
        self.definition = definition
        arguments = definition.args
        if variadic := arguments.vararg or arguments.kwarg:
            raise self.error(variadic, "a kernel cannot take *args or **kwargs")
        parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        self.names = tuple(parameter.arg for parameter in parameters)
        self.is_constexpr = tuple(is_constexpr(parameter.annotation) for parameter in parameters)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._positional = len(parameters) - len(arguments.kwonlyargs)
        declared = list(self._signature.parameters.values())
        # By the number of positional arguments, those of the other parameters
        self._defaults = {
            count: {x.name: x.default for x in declared[count:] if x.default is not x.empty}
            for count in range(len(declared))
        }

    def bind(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """The value of each parameter, in order."""
        rest = self.names[len(args) :]
        given = {**self._defaults.get(len(args), {}), **keywords}
        if len(args) <= self._positional and len(given) == len(rest):
            try:  # This takes a tenth of the time.
                return (*args, *map(given.__getitem__, rest))
            except KeyError:
                pass
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            raise InvalidTypeError(f"kernel '{self.name}' is called wrongly: {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def place(self, node: Any) -> tuple[int, int]:  # noqa: ANN401
        """Its line and column, both from 1. Python's parser counts bytes, and editors do not."""
        before = self._line(node.lineno).encode()[: node.col_offset]
        return node.lineno, len(before.decode()) + 1

    def error(self, node: ast.AST, problem: str) -> KernelError:
        line, column = self.place(node)
        text = self._line(line).rstrip()
        indent = min(len(text) - len(text.lstrip()), column - 1)
        caret = " " * (column - 1 - indent) + "^"
        return KernelError(
            f"{self.file}:{line}:{column}: {problem}\n    {text[indent:]}\n    {caret}"
        )

    def _line(self, number: int) -> str:
        return self._lines[number - self._first_line]


def is_constexpr(annotation: ast.expr | None) -> bool:
    return annotation is not None and ast.unparse(annotation).rstrip("'").endswith("constexpr")


class Function:
    """What a kernel can call."""

    def __init__(self, source: Source) -> None:
        self.source = source
