"""A caller's tensors and streams on a CUDA device."""

import collections
import contextlib
import numbers
import sys
import threading
from typing import Any

import numpy as np

from pliant import _arguments, _arrays, _core
from pliant._errors import Error, InvalidArgumentError

_DLPACK_DEVICE_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged
DEFAULT_STREAM = 1  # The legacy default stream, to DLPack and to the driver alike
_NO_ORDER = -1  # The stream of a DLPack consumer that orders its work by itself


class Event:
    """The end of the work of Model.submit. It keeps that call's tensors alive."""

    def __init__(self, event: _core.Event, stream: int | None, tensors: object) -> None:
        self._event, self._stream, self._tensors = event, stream, tensors

    def wait(self) -> None:
        """Blocks until the work is done, and raises the error that Model.run would have."""
        self._event.wait()

    def done(self) -> bool:
        """Whether wait would return at once. It raises the same error."""
        return self._event.poll()


class Unfinished:
    """Keeps a model's events, and so their tensors, even if the caller drops them too soon."""

    def __init__(self) -> None:
        self._events: collections.deque[Event] = collections.deque()
        self._lock = threading.Lock()

    def add(self, event: Event) -> None:
        """Also lets go of the earlier events that are done."""
        with self._lock:
            while self._events:
                with contextlib.suppress(Error):  # That is for whoever waits for the event.
                    if not self._events[0].done():
                        break
                self._events.popleft()
            self._events.append(event)


class DeviceArray:
    """An output in the caller's memory on a CUDA device. torch.from_dlpack and its like take it."""

    def __init__(self, array: _core.DeviceArray, dtype: np.dtype[Any], event: Event | None) -> None:
        self._array = array
        self._event = event  # None if the call that writes the elements has finished
        self.shape = tuple(array.dims)
        self.dtype = dtype

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.device()

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Waits for Model.submit's work, unless the consumer's stream is the one that has it."""
        if copy or dl_device not in (None, self._array.device()):
            raise BufferError("a pliant.DeviceArray cannot be copied by DLPack, only shared")
        if self._event and (stream or DEFAULT_STREAM) not in (self._event._stream, _NO_ORDER):
            self._event.wait()
        return self._array.to_dlpack()

    def __repr__(self) -> str:
        _, device = self._array.device()
        return f"<pliant.DeviceArray {self.dtype}{list(self.shape)} on cuda:{device}>"


class Call:
    """Converts the arrays of one call to a model on CUDA, and so comes to know its stream."""

    def __init__(self, stream: object) -> None:
        # None is the runtime's own, which no producer could be asked to order its work before.
        self.stream = None if stream is None else stream_handle(stream)

    def as_input(self, what: str, value: object, dtype: np.dtype[Any]) -> object:
        if not is_on_cuda(value):
            return _arrays.as_input(what, value, dtype)
        return self._import(what, _arrays.exportable(value), dtype)

    def as_buffer(self, what: str, value: object, dtype: np.dtype[Any]) -> object:
        if not is_on_cuda(value):
            return _arrays.as_buffer(what, value, dtype)
        array = self._import(what, _arrays.writable(what, value), dtype)
        if not array.writable:
            raise InvalidArgumentError(f"{what} is not writeable")
        return array

    def _import(self, what: str, tensor: object, dtype: np.dtype[Any]) -> _core.DeviceArray:
        self.stream = self.stream or DEFAULT_STREAM
        with made_current(tensor):
            capsule = _arrays.export(what, tensor, dtype, self.stream)
        return device_array(what, capsule)


def device_array(what: str, capsule: object, any_order: bool = False) -> _core.DeviceArray:
    try:
        return _core.device_array_from_dlpack(capsule, any_order)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{what} cannot be used: {error}") from None


def made_current(tensor: Any) -> contextlib.AbstractContextManager[object]:  # noqa: ANN401
    """PyTorch exports a tensor only while the tensor's device is its current one."""
    torch: Any = sys.modules.get("torch")  # If it has not been imported, nothing is its tensor.
    is_torch = isinstance(tensor, getattr(torch, "Tensor", ()))
    if not is_torch:
        return contextlib.nullcontext()
    guard: contextlib.AbstractContextManager[object] = torch.cuda.device(tensor.device)
    return guard


def is_on_cuda(value: Any) -> bool:  # noqa: ANN401
    try:
        return value.__dlpack_device__()[0] in _DLPACK_DEVICE_TYPES
    except (AttributeError, BufferError, RuntimeError, ValueError):
        return False  # Its conversion for the host then says what is wrong, if anything is.


def stream_handle(stream: Any) -> int:  # noqa: ANN401
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:  # PyTorch's attribute, then CuPy's
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral):
        raise _arguments.wrong_type("stream", "a CUDA stream, or its handle as an int", stream)
    return _arguments.count("stream", handle) or DEFAULT_STREAM
