"""pliant.IOBinding, in place of ONNX Runtime's."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pliant import _arguments, _arrays, _ort_value
from pliant._arrays import Array
from pliant._errors import InvalidArgumentError
from pliant._model import Model
from pliant._ort_value import ElementType, OrtValue

if TYPE_CHECKING:
    from pliant._session import InferenceSession

# Runs the model on inputs and on buffers for some outputs, and gives every output by name.
Run = Callable[[Mapping[str, object], Mapping[str, Array]], dict[str, Any]]


class IOBinding:
    """The inputs and outputs of InferenceSession.run_with_iobinding, which stay between calls.

    Memory that is bound is read or written by each call, in place. One thread at a time may use it.
    """

    def __init__(self, session: "InferenceSession") -> None:
        model = getattr(session, "_model", None)
        if not isinstance(model, Model):
            raise _arguments.wrong_type("the session", "a pliant.InferenceSession", session)
        self._model = model
        self._pairs = model.state_pairs
        self._inputs: dict[str, object] = {}
        self._outputs: dict[str, OrtValue] = {}  # In the order in which they were first bound
        self._buffers: dict[str, Array] = {}  # For the outputs whose memory the caller gave

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Takes whatever InferenceSession.run takes."""
        self._model._inputs.position(name)
        self._inputs[name] = arr_on_cpu.numpy() if isinstance(arr_on_cpu, OrtValue) else arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _ort_value.array_of(f"input {name!r}", ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory at `buffer_ptr` must stay alive while calls use it."""
        _ort_value.require_host(device_type)
        self.bind_cpu_input(name, _ort_value.array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each call gives the output new memory on the host."""
        if buffer_ptr is None:
            self._model._outputs.position(name)
            self._outputs[name] = OrtValue(None)
            self._buffers.pop(name, None)
            return
        if element_type is None or shape is None:
            raise InvalidArgumentError(
                f"the buffer of output {name!r} needs element_type and shape"
            )
        _ort_value.require_host(device_type)
        array = _ort_value.array_at(buffer_ptr, element_type, shape)
        self.bind_ortvalue_output(name, OrtValue(array))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        spec = self._model.outputs[self._model._outputs.position(name)]
        what = f"the buffer of output {name!r}"
        array = _ort_value.array_of(what, ortvalue)
        if array.flags.aligned:
            _arrays.as_buffer(what, array, spec.dtype)
        elif array.dtype != spec.dtype or not array.flags.writeable:
            raise InvalidArgumentError(f"{what} must be writeable, and of dtype {spec.dtype}")
        self._outputs[name], self._buffers[name] = ortvalue, array

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect, since the inputs are on the host."""

    def synchronize_outputs(self) -> None:
        """Has no effect, since a call returns only once its outputs are written."""

    def _shared_caches(self, inputs: Mapping[str, Any]) -> set[str]:
        """The inputs whose own memory is the buffer of the output that takes their place."""
        return {
            past
            for past, present in self._pairs.items()
            if past in inputs
            and present in self._buffers
            and inputs[past].ctypes.data == self._buffers[present].ctypes.data
            and inputs[past].nbytes == self._buffers[present].nbytes
        }

    def _run(self, run: Run) -> None:
        if not self._outputs:
            raise InvalidArgumentError("no output is bound; call bind_output for each one wanted")
        inputs = self._model._inputs.convert("input", self._inputs, _arrays.as_input)
        shared = self._shared_caches(inputs)
        try:
            direct = _safe_to_write(
                self._buffers, [x for n, x in inputs.items() if n not in shared]
            )
            results = run(inputs, direct)
        except InvalidArgumentError:
            if not shared:
                raise
            # Only the runtime knows whether the version that takes this call updates in place.
            direct = _safe_to_write(self._buffers, list(inputs.values()))
            results = run(inputs, direct)
        # Model.run also takes a flat buffer that is too long, which the caller would misread.
        for name, buffer in self._buffers.items():
            if results[name].shape != buffer.shape:
                raise InvalidArgumentError(
                    f"output {name!r} has the shape {list(results[name].shape)}, "
                    f"but its buffer was bound with {list(buffer.shape)}"
                )
        for name in self._outputs:
            if name not in self._buffers:
                self._outputs[name] = OrtValue(results[name])
            elif name not in direct:
                self._buffers[name][...] = results[name]


def _safe_to_write(buffers: Mapping[str, Array], inputs: Sequence[Any]) -> dict[str, Array]:
    """The buffers that kernels may write: those that are aligned and overlap no other array.

    Callers bind a recurrent state as both an input and an output. It is then copied after the call.
    """
    named = [*buffers.items(), *((None, array) for array in inputs)]
    ranges = sorted(
        ((array.ctypes.data, array.nbytes, name) for name, array in named if array.size),
        key=lambda entry: entry[0],
    )
    overlapping = set()
    furthest_end, furthest_name = 0, None
    for start, length, name in ranges:
        if start < furthest_end:
            overlapping |= {name, furthest_name}
        if start + length > furthest_end:
            furthest_end, furthest_name = start + length, name
    return {
        name: array
        for name, array in buffers.items()
        if name not in overlapping and array.flags.aligned
    }
