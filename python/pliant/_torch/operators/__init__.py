"""The translations of ATen operators, by family. Importing them fills the allow-list."""

from pliant._torch.operators import (
    activations,
    arithmetic,
    creation,
    indexing,
    layers,
    rearranging,
    reductions,
)

__all__ = [
    "activations",
    "arithmetic",
    "creation",
    "indexing",
    "layers",
    "rearranging",
    "reductions",
]
