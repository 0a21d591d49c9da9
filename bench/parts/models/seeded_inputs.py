"""Inputs for any model, made from what `pliant inspect --json` reports of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parts.harness.pliant_cli import Inputs

# Generated ids stay below this, so that they fit even a test model's vocabulary.
ID_LIMIT = 32


def required_inputs(report: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [spec for spec in report["inputs"] if not spec.get("has_default")]


def dims_for(report: Mapping[str, Any], shape: str) -> dict[str, int]:
    """Names the sizes in `shape`, such as 1x32, given the report of `pliant inspect --json`."""
    dims = (dim for spec in required_inputs(report) for dim in spec["dims"])
    names = list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))
    sizes = shape.split("x")
    if len(sizes) != len(names) or not all(size.isdecimal() for size in sizes):
        raise SystemExit(f"error: the shape {shape} must give one size for each of {names}")
    return dict(zip(names, map(int, sizes), strict=True))


def make_inputs(report: Mapping[str, Any], dims: Mapping[str, int]) -> Inputs:
    """Seeded inputs without padding. An input's name tells whether it is a mask or a type id."""
    random = np.random.default_rng(0)
    inputs: Inputs = {}
    for spec in required_inputs(report):
        name, dtype = spec["name"], np.dtype(spec["dtype"])
        shape = [dims.get(dim, dim) for dim in spec["dims"]]
        if "mask" in name or dtype.kind == "b":
            inputs[name] = np.ones(shape, dtype)
        elif dtype.kind == "f":
            inputs[name] = random.uniform(-1, 1, shape).astype(dtype)
        elif "type" in name:
            inputs[name] = np.zeros(shape, dtype)
        else:
            inputs[name] = random.integers(0, ID_LIMIT, shape).astype(dtype)
    return inputs
