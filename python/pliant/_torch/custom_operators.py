"""The torch.library operators that pliant.operator has given kernels."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from pliant._kernels import operators
from pliant._torch.values import ALL, Operation, Value, require


def is_defined(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target.name() in operators.BY_TORCH_NAME


def translate(
    target: Any, arguments: Mapping[str, Any], result_dtypes: Sequence[torch.dtype]
) -> list[Value | None]:
    """A node with the tensors as its inputs, and the other arguments as keywords."""
    tensors = [x for x in arguments.values() if isinstance(x, Value) and not x.is_number]
    others = {name: x for name, x in arguments.items() if not any(x is t for t in tensors)}
    for name, argument in others.items():
        is_plain = all(isinstance(x, int | float | str | None) for x in tree_leaves(argument))
        require(is_plain, f"takes as '{name}' what is neither one tensor nor a constant")
    for dtype in (*(tensor.dtype for tensor in tensors), *result_dtypes):
        require(dtype in ALL, f"is not admitted for {dtype}")
    require(bool(result_dtypes), "gives no tensor")
    operator = operators.BY_TORCH_NAME[target.name()]
    attributes = {"domain": operator.domain, operators.KEYWORDS: json.dumps(others)}
    call = Operation(operator.name, tensors, attributes, len(result_dtypes))
    return [Value(call, dtype, index) for index, dtype in enumerate(result_dtypes)]
