"""A region that runs on a CUDA device, as one of PyTorch's own operators would.

Its work joins the current stream, and its results come from PyTorch's allocator. That allocator
gives freed memory only to later work in the same stream, so no tensor is kept once the work has
been submitted. Model.submit would keep them all until some later call, and is therefore not used.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import onnx
import torch
from torch.fx import GraphModule
from torch.utils.dlpack import to_dlpack

import pliant
from pliant import _core, _cuda
from pliant._torch import cuda_state, faults, onnx_graph, scalars, values
from pliant._torch.executable import Converter, Executable, to_size_carrier
from pliant._torch.values import Value

T = TypeVar("T")

_VALIDITY = "is_valid"
_INVALID = "Pliant: an index is out of range, or a size that divides an integer is zero"


def _with_room(action: Callable[[], T]) -> T:
    """Weights and working memory come from the driver, which PyTorch's cache may have drained."""
    try:
        return action()
    except pliant.ResourceExhaustedError:
        cuda_state.release_cached_memory()
        return action()


@functools.cache
def why_unusable(device: torch.device) -> str | None:
    """Tells a device that Pliant cannot use from a region that it cannot compile."""
    model, graph = onnx_graph.new_model()
    graph.add_output("y", -graph.add_input("x", torch.float32, [1]))  # It must have a kernel.
    try:
        _with_room(lambda: pliant.compile(model, target="cuda", device=device.index, threads=1))
    except pliant.ResourceExhaustedError:
        raise
    except pliant.Error as error:
        return str(error)
    return None


def _shared(tensor: torch.Tensor) -> _core.DeviceArray:
    return _core.device_array_from_dlpack(to_dlpack(tensor), any_order=False)


class CudaExecutable(Executable):
    def __init__(
        self,
        region: GraphModule,
        constants: Mapping[int, torch.Tensor],
        options: dict[str, Any],
        device: torch.device,
    ) -> None:
        self._device = device
        self._waits = False
        settings = {**options, "target": "cuda", "device": device.index}
        if settings.get("allow_tf32") is None:
            settings["allow_tf32"] = cuda_state.allows_tf32()
        super().__init__(region, constants, settings)

    def _compile(
        self, model: onnx.ModelProto, results: Sequence[Value], options: dict[str, Any]
    ) -> pliant.Model:
        self._waits = faults.divides_by_data(results)
        if not self._waits and (validity := faults.validity(results)) is not None:
            self._graph.add_output(_VALIDITY, validity)
        return _with_room(functools.partial(super()._compile, model, results, options))

    def _on_device(self, number: Any, dtype: torch.dtype) -> _core.DeviceArray:
        """A kernel writes the number, since a call must wait for a copy from the host."""
        return _shared(torch.full((), number, dtype=dtype, device=self._device))

    def _reader(self, traced: torch.Tensor, order: Sequence[int] | None) -> Converter:
        dtype = traced.dtype

        def read(tensor: torch.Tensor) -> _core.DeviceArray:
            if tensor.dtype != dtype:
                raise pliant.InvalidTypeError(f"an input has dtype {tensor.dtype}, not {dtype}")
            if not tensor.is_cuda:
                return self._on_device(tensor.item(), dtype)
            if tensor.is_neg() or tensor._is_zerotensor():
                tensor = tensor.clone()
            return _shared((tensor if order is None else tensor.permute(order)).contiguous())

        return read

    def _add_number(self, position: int, traced: Any) -> Value:
        dtype = scalars.dtype_of(traced)
        if dtype != torch.int64:
            return self._add(position, dtype, (), lambda number: self._on_device(number, dtype))

        # A shape may depend on it, so it goes in as the difference of two dims, and not as data.
        def part(name: str, sign: int) -> values.Size:
            dims = (f"{name}_{position}", 0)
            carrier = self._add(
                position, torch.uint8, dims, lambda n: to_size_carrier(max(sign * n, 0))
            )
            return values.size(carrier, 0)

        return values.cast(part("above", 1) - part("below", -1), torch.int64)

    def _allocate_outputs(self, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        shapes = [
            given.dims if isinstance(given, _core.DeviceArray) else list(given.shape)
            for given in inputs.values()
        ]
        output_shapes = self._model._loaded.preview(dict(enumerate(shapes)))[0]
        outputs = {}
        for (name, dtype, _), shape in zip(self._outputs, output_shapes, strict=False):
            if min(shape, default=0) < 0:
                raise pliant.UnimplementedError("the shape of a result depends on data")
            outputs[name] = torch.empty(shape, dtype=dtype, device=self._device)
        if len(output_shapes) > len(self._outputs):
            # It starts as false, because the kernels that follow a fault may be skipped.
            outputs[_VALIDITY] = torch.zeros((), dtype=torch.bool, device=self._device)
        return outputs

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        inputs = self._convert(arguments)
        outputs = self._allocate_outputs(inputs)
        buffers = {name: _shared(tensor) for name, tensor in outputs.items()}
        stream = _cuda.stream_handle(cuda_state.current_stream(self._device))
        submitted = _with_room(lambda: self._model._runner.submit(inputs, buffers, stream))
        assert submitted is not None, "bug: an argument was not converted"
        if self._waits:
            submitted[1].wait()
        if _VALIDITY in outputs:
            torch._assert_async(outputs[_VALIDITY], _INVALID)
        return [
            outputs[name] if axes is None else outputs[name].permute(axes)
            for name, _, axes in self._outputs
        ]
