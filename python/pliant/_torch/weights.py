"""Keeps the compilations of the option "freezing", which makes parameters constants.

One graph serves many sets of parameters, and each set needs a compilation of its own. A change that
PyTorch counts makes a new set.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch

T = TypeVar("T")

_PATIENCE = 2  # Compilations that may be thrown away before the weights count as changing
_SETTLED_CALLS = 100  # Calls without a change after which they no longer do
_MOST_SHARING = 4  # Sets that may have a weight in common, as the adapters of one model do


def is_constant(argument: object) -> bool:
    """Whether to compile it in. A tensor made in inference mode does not count its changes."""
    return (
        isinstance(argument, torch.nn.Parameter)
        and not argument.is_inference()
        and argument.numel() > 0
    )


def _versions(weights: Sequence[torch.Tensor]) -> list[int] | None:
    try:
        return [weight._version for weight in weights]
    except RuntimeError:  # One was made in inference mode
        return None


class _Entry(Generic[T]):
    """One state of one set of weights. It keeps none of them alive."""

    def __init__(self, weights: Sequence[torch.Tensor], on_free: Callable[[object], None]) -> None:
        self.compiled: T | None = None
        self.calls = 0
        self.addresses = {weight.data_ptr() for weight in weights}
        self._storages = [weakref.ref(weight.untyped_storage(), on_free) for weight in weights]
        self._versions = _versions(weights)

    def holds_for(self, weights: Sequence[torch.Tensor]) -> bool:
        return _versions(weights) == self._versions


class CompiledWeights(Generic[T]):
    """Keeps a compilation for each set of weights, for as long as they live and are unchanged.

    It needs a lock around it.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[T]] = {}
        self._wasted = 0

    def find(self, weights: Sequence[torch.Tensor], compile_them: Callable[[], T]) -> T | None:
        """None if they change too often, and had better be passed as inputs."""
        key = (*map(id, weights), *map(torch.Tensor.data_ptr, weights))
        entry = self._entries.get(key)
        if entry is None or not entry.holds_for(weights):
            self._drop(key)
            if not all(map(is_constant, weights)):
                return None
            entry = self._watch(key, weights)
        entry.calls += 1
        if entry.compiled is None and (self._wasted < _PATIENCE or entry.calls > _SETTLED_CALLS):
            entry.compiled = compile_them()
        return entry.compiled

    def _watch(self, key: Hashable, weights: Sequence[torch.Tensor]) -> _Entry[T]:
        this = weakref.ref(self)

        def on_free(_: object) -> None:  # Before another tensor can get the same address
            if (alive := this()) is not None:
                alive._drop(key)

        entry: _Entry[T] = _Entry(weights, on_free)
        sharing = [
            other_key
            for other_key, other in self._entries.copy().items()
            if not other.addresses.isdisjoint(entry.addresses)
        ]
        for oldest in sharing[: 1 - _MOST_SHARING]:
            self._drop(oldest)
        self._entries[key] = entry
        return entry

    def _drop(self, key: Hashable) -> None:
        entry = self._entries.pop(key, None)
        if entry is not None and entry.compiled is not None:
            self._wasted += 1
