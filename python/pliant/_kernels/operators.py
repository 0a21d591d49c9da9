"""pliant.operator: the custom operators that models compiled in this process may use."""

import inspect
import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pliant import _arguments
from pliant._errors import Error, InvalidArgumentError
from pliant._kernels import definitions, dtypes
from pliant._kernels.definitions import Definition, SymbolicTensor

Function = TypeVar("Function", bound=Callable[..., Any])

# An attribute of this name has a PyTorch operator's other arguments as JSON. ONNX's own attributes
# have no None, no bool and no float of 64 bits.
KEYWORDS = "pliant.keywords"


@dataclass(frozen=True)
class Operator:
    domain: str
    name: str
    function: Callable[..., Any]


_BY_ONNX_NAME: dict[str, Operator] = {}
BY_TORCH_NAME: dict[str, Operator] = {}


def operator(
    domain: str, name: str, *, torch_op: str | None = None
) -> Callable[[Function], Function]:
    """Defines the ONNX operator `name` of `domain`, and PyTorch's "domain::name" or `torch_op`.

    The function is called while a model is compiled, with a SymbolicTensor for each input and the
    attributes as keywords. It makes its outputs with new_zeros, launches kernels, and returns them.
    """
    _arguments.text("the operator's name", name)
    if domain in ("", "ai.onnx") or "." in name:
        raise InvalidArgumentError(
            "a custom operator needs a domain of its own, such as 'com.example', and a name "
            f"without dots, not {domain!r} and {name!r}"
        )
    _arguments.text("the operator's domain", domain)

    def register(function: Function) -> Function:
        known = _BY_ONNX_NAME[f"{domain}.{name}"] = Operator(domain, name, function)
        BY_TORCH_NAME[torch_op or f"{domain}::{name}"] = known
        return function

    return register


def require(condition: object, message: str) -> None:
    """States what a custom operator needs of its dims. The compiler then takes it as a fact.

    A call that breaks it fails, with `message` after the node's name.
    """
    _arguments.text("the message", message)
    (definitions.CURRENT.get() or Definition()).require(condition, message)


def _attribute(described: Any) -> object:  # noqa: ANN401
    if isinstance(described, list):
        return tuple(map(_attribute, described))
    [(kind, value)] = described.items()
    return float.fromhex(value) if kind == "f" else value


def _define(function: Callable[..., Any], node: dict[str, Any]) -> str:
    definition = Definition()
    inputs = []
    for described in node["inputs"]:
        if described and described["dtype"] not in dtypes.BY_IR:
            raise InvalidArgumentError(f"is given {described['dtype']}, which kernels do not have")
        dtype = described and dtypes.BY_IR[described["dtype"]]
        inputs.append(described and definition.add_input(dtype, described["dims"]))
    keywords: dict[str, Any] = {key: _attribute(x) for key, x in node["attributes"].items()}
    for key, value in json.loads(keywords.pop(KEYWORDS, "{}")).items():
        keywords[key] = tuple(value) if isinstance(value, list) else value
    # The inputs go to the parameters that no attribute names.
    signature = inspect.signature(function)
    free = [
        key
        for key, item in signature.parameters.items()
        if key not in keywords and item.kind is item.POSITIONAL_OR_KEYWORD
    ]
    if len(inputs) <= len(free):
        keywords, inputs = keywords | dict(zip(free, inputs, strict=False)), []
    token = definitions.CURRENT.set(definition)
    try:
        returned = function(*inputs, **keywords)
    finally:
        definitions.CURRENT.reset(token)
    outputs = returned if isinstance(returned, tuple | list) else [returned]
    if not outputs or not all(isinstance(output, SymbolicTensor) for output in outputs):
        raise InvalidArgumentError(
            f"is defined by a function that must return its tensors, not {returned!r}"
        )
    return definition.text(outputs)


class Answers:
    """Answers the compiler's questions for one model, with the operators that there are now."""

    def __init__(self) -> None:
        self._operators = dict(_BY_ONNX_NAME)
        self._last_error: BaseException | None = None

    def options(self) -> dict[str, object]:
        """For the extension."""
        names = [name.encode() for name in self._operators]
        return {"operators": names, "define": self._answer} if names else {}

    def explain(self, failure: Error) -> None:
        """Gives a compile's error the traceback of the function that caused it, if one did."""
        if isinstance(self._last_error, Exception):
            failure.__cause__ = self._last_error
        elif self._last_error:  # Such as a KeyboardInterrupt
            raise self._last_error from None

    def _answer(self, question: str) -> tuple[bool, bytes]:
        node = json.loads(question)
        try:
            return True, _define(self._operators[node["operator"]].function, node).encode()
        except BaseException as error:
            self._last_error = error
            cause = (
                str(error)
                if isinstance(error, Error)
                else traceback.format_exception_only(error)[-1]
            )
            return False, f"cannot be compiled: {cause.strip()}".encode(errors="backslashreplace")
