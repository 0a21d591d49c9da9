"""What a model carries from one call to the next."""

from collections.abc import Iterator, Mapping
from typing import NoReturn, Self

import numpy as np

from pliant import _arguments, _arrays, _core
from pliant._arrays import Array
from pliant._errors import InvalidArgumentError, InvalidTypeError

_Inputs = Mapping[str, tuple[int, np.dtype[np.generic]]]  # The position and the dtype, by name


class State:
    """The cache of one sequence, or of one padded batch. It comes from Model.state.

    A call that fails leaves it as it was. While a thread runs with it or changes it, any other use
    raises FailedPreconditionError.
    """

    def __init__(self, kept: _core.State, runner: _core.Runner, inputs: _Inputs) -> None:
        if not isinstance(kept, _core.State):
            raise InvalidTypeError("a State comes from Model.state")
        self._kept = kept
        self._runner = runner
        self._inputs = inputs

    @property
    def length(self) -> int:
        """The positions in its cache, or 0 if it has none that grows."""
        return self._kept.length()

    @property
    def nbytes(self) -> int:
        """What the memory limit counts."""
        return self._kept.bytes()

    def copy(self) -> Self:
        return type(self)(self._kept.copy(), self._runner, self._inputs)

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions, without a copy."""
        self._kept.truncate(_arguments.count("the length", length))

    def keys(self) -> list[str]:
        """The names of the inputs that it keeps."""
        return list(self._inputs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs)

    def __getitem__(self, name: str) -> Array:
        """A copy of the tensor that the next call gets as this input."""
        return self._runner.get_tensor(self._kept, self._find(name)[0])

    def __setitem__(self, name: str, value: object) -> None:
        position, dtype = self._find(name)
        array = _arrays.as_input(f"input {name!r}", value, dtype)
        self._runner.set_tensor(self._kept, position, array)

    def _find(self, name: str) -> tuple[int, np.dtype[np.generic]]:
        if name not in self._inputs:
            choices = _arguments.choices(name, self._inputs)
            raise InvalidArgumentError(f"the state does not keep an input {name!r}; {choices}")
        return self._inputs[name]

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("a pliant.State cannot be pickled; send dict(state) to Model.state")


def unwrap(state: object) -> _core.State | None:
    if state is None:
        return None
    if not isinstance(state, State):
        raise _arguments.wrong_type("state", "a pliant.State", state)
    return state._kept
