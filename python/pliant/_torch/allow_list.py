"""The ATen operators that may run in Pliant, each with its dtypes, arguments and translation.

The modules in `operators` fill the list. tests/python/torch/test_opinfo.py fails unless all that
an entry admits occurs in PyTorch's OpInfo samples and gives PyTorch's results.
"""

import enum
import inspect
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves

from pliant._torch.values import ALL, FLOATS, Value, cast, convert, require, rounded, wide_type

Function = TypeVar("Function", bound=Callable[..., Any])

# They decide where a result lies or what its dtype is, both of which tracing has settled.
SETTLED = frozenset(["device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"])


class Operands(enum.Enum):
    """What is done to the operands before a translation gets them."""

    KEPT = enum.auto()  # Nothing. The entry's dtypes are those of the first.
    AS_RESULT = enum.auto()  # They take the result's dtype.
    COMPUTED = enum.auto()  # The same, and then 16-bit floats and bools are widened.
    COMPARED = enum.auto()  # They take their common dtype, and are then widened.


@dataclass(frozen=True)
class Entry:
    """An operator is admitted only with the default for each argument that is not listed here."""

    translation: Callable[..., Any]
    dtypes: Collection[torch.dtype]
    treatment: Operands
    operands: Sequence[str]  # The arguments that the translation takes by position
    keywords: Sequence[str]  # Those that it takes by name, as they are
    choices: Mapping[str, Collection[Any]]  # The only values admitted for some arguments
    # The COMPUTED operands that PyTorch does not round to a result's 16 bits, such as the number in
    # `halves * 1e5`, or a norm's f32 statistics
    unrounded: Collection[str]

    def dtype_of(self, arguments: Mapping[str, Any], result: torch.dtype) -> torch.dtype:
        """The dtype by which a call is admitted."""
        operands = [arguments[name] for name in self.operands]
        if self.treatment is Operands.COMPARED:
            return torch.result_type(*map(_stand_in, operands))
        if self.treatment is Operands.KEPT and operands:
            return tree_leaves(operands)[0].dtype
        return result


ENTRIES: dict[Any, Entry] = {}


def admit(
    names: str,
    dtypes: Collection[torch.dtype],
    treatment: Operands = Operands.KEPT,
    *,
    unrounded: Collection[str] = (),
    **choices: Collection[Any],
) -> Callable[[Function], Function]:
    """Makes a function the translation of the overloads in `names`, such as "t add.Tensor".

    Its keyword-only parameters get the arguments of those names, or `result_dtype` and
    `result_count`. Its other parameters get the first of the remaining arguments, in order.
    It returns a Value, or a list of them with None for a result that may not be read. They are
    cast to the dtypes that PyTorch gives. It calls `require` to refuse a form that it gets wrong.
    """

    def add(translation: Function) -> Function:
        parameters = inspect.signature(translation).parameters.values()
        keywords = [item.name for item in parameters if item.kind is item.KEYWORD_ONLY]
        for name in names.split():
            qualified = name.replace("::", ".") if "::" in name else f"aten.{name}"
            target = operator.attrgetter(qualified + ".default" * ("." not in name))(torch.ops)
            others = [item.name for item in target._schema.arguments if item.name not in keywords]
            operands = others[: len(parameters) - len(keywords)]
            ENTRIES[target] = Entry(
                translation, dtypes, treatment, operands, keywords, choices, unrounded
            )
        return translation

    return add


def by_name(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """All the arguments of a call, those left to their defaults included."""
    return {
        item.name: args[place] if place < len(args) else kwargs.get(item.name, item.default_value)
        for place, item in enumerate(target._schema.arguments)
    }


def _stand_in(operand: Any) -> Any:
    """Something that counts as the operand does in PyTorch's rules of promotion."""
    if not isinstance(operand, Value):
        return operand
    if operand.is_number:
        return {torch.bool: False, torch.int64: 0, torch.float64: 0.0}[operand.dtype]
    return torch.empty([1] * min(operand.rank, 1), dtype=operand.dtype, device="meta")


def _treated(operand: Any, treatment: Operands, dtype: torch.dtype, is_rounded: bool) -> Any:
    if operand is None or treatment is Operands.KEPT:
        return operand
    if isinstance(operand, list | tuple):
        return [_treated(item, treatment, dtype, is_rounded) for item in operand]
    if treatment is Operands.AS_RESULT:
        return convert(operand, dtype)
    if treatment is Operands.COMPUTED and dtype in FLOATS:
        is_integer_array = (
            isinstance(operand, Value) and operand.dtype not in FLOATS and operand.rank
        )
        held = rounded(operand, dtype) if is_rounded or is_integer_array else operand
        return cast(held, wide_type(dtype))
    return cast(convert(operand, dtype), wide_type(dtype))


def translate_call(
    target: Any, arguments: Mapping[str, Any], result_dtypes: Sequence[torch.dtype]
) -> list[Value | None]:
    """The results of an operator on the list. Its tensors are Values. Raises NotAdmittedError."""
    require(bool(result_dtypes), "gives no tensor")
    entry = ENTRIES[target]
    tensors = [item for item in tree_leaves(dict(arguments)) if isinstance(item, Value)]
    for dtype in (*(tensor.dtype for tensor in tensors), *result_dtypes):
        require(dtype in ALL, f"is not admitted for {dtype}")
    dtype = entry.dtype_of(arguments, result_dtypes[0])
    require(dtype in entry.dtypes, f"is not admitted for {dtype}")
    for item in target._schema.arguments:
        is_free = item.name in SETTLED or item.name in (*entry.operands, *entry.keywords)
        if item.name in entry.choices or not is_free:
            given = arguments[item.name]
            shown = "" if isinstance(given, Value) else f"={given!r}"
            require(
                given in entry.choices.get(item.name, [item.default_value]),
                f"is not admitted with {item.name}{shown}",
            )
    known = {**arguments, "result_dtype": result_dtypes[0], "result_count": len(result_dtypes)}
    results = entry.translation(
        *(
            _treated(arguments[name], entry.treatment, dtype, name not in entry.unrounded)
            for name in entry.operands
        ),
        **{name: known[name] for name in entry.keywords},
    )
    return [
        None if result is None else cast(result, result_dtype)
        for result, result_dtype in zip(
            [results] if isinstance(results, Value) else results, result_dtypes, strict=True
        )
    ]
