"""The translations of ATen operators, by family. Importing them fills the allow-list."""

from pliant._torch.operators import (  # noqa: F401
    activations,
    arithmetic,
    creation,
    indexing,
    layers,
    rearranging,
    reductions,
)
