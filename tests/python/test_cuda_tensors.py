"""A caller's tensors and streams on a CUDA device."""

import contextlib
import gc
import sys
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
import standin
from standin import Stream, Tensor, download

pytestmark = pytest.mark.usefixtures("leaves_the_device_clean")

X = np.arange(60, dtype=np.float32).reshape(3, 20)
DEFAULT_STREAM = 1


def negation(dtype=np.float32, target="cuda", **options):
    return pliant.compile(graphs.unary("Neg", dtype=dtype), target=target, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_tensors_on_the_device_are_used_in_place(dtype):
    model = negation(dtype)
    model.run({"x": X[:0].astype(dtype)})  # Makes the context.
    x, out = Tensor(X.astype(dtype)), Tensor(np.zeros(X.shape, dtype))
    with standin.counting("allocations", "bytes_uploaded", "bytes_downloaded") as call:
        y = model.run({"x": x}, out={"y": out})["y"]
    assert call.pop("bytes_downloaded") < X.size
    assert call == {"allocations": 0, "bytes_uploaded": 0}
    assert (type(y), y.shape, y.dtype) == (pliant.DeviceArray, X.shape, dtype)
    assert y.__dlpack_device__() == (2, 0)
    assert_array_equal(download(y), -X)
    assert_array_equal(download(out), -X)


def test_either_side_may_be_on_the_host():
    model = negation()
    assert_array_equal(model.run({"x": Tensor(X)})["y"], -X)
    assert_array_equal(download(model.run({"x": X}, out={"y": Tensor(X)})["y"]), -X)
    out = np.zeros_like(X)
    assert model.run({"x": Tensor(X)}, out={"y": out})["y"] is out
    assert_array_equal(out, -X)


@pytest.mark.parametrize("x", [X, X[:0], X[:1, :1]], ids=["whole", "empty", "one"])
def test_tensors_need_only_the_alignment_of_their_elements(x):
    y = negation().run({"x": Tensor(x.copy(), offset=4)}, out={"y": Tensor(x.copy(), offset=12)})
    assert_array_equal(download(y["y"]), -x)


def test_a_flat_buffer_serves_any_shape_and_its_result_is_the_next_input():
    model, space = negation(), Tensor(np.full(100, 7, np.float32))
    y = model.run({"x": X}, out={"y": space})["y"]
    assert repr(y) == "<pliant.DeviceArray float32[3, 20] on cuda:0>"
    assert_array_equal(download(space), [*-X.flatten(), *[7] * 40])
    assert_array_equal(model.run({"x": y})["y"], X)


def test_a_result_and_its_capsules_keep_the_callers_memory_alive():
    out = Tensor(X)
    alive = weakref.ref(out)
    y = negation().run({"x": X}, out={"y": out})["y"]
    with pytest.raises(BufferError, match="cannot be copied"):
        y.__dlpack__(dl_device=(1, 0))
    capsule = y.__dlpack__(stream=DEFAULT_STREAM, max_version=(1, 0))
    del out, y
    gc.collect()
    assert standin.described_by(capsule).data == alive().address
    del capsule
    assert alive() is None


@pytest.mark.parametrize(
    "spell",
    [
        lambda stream: stream,
        lambda stream: stream.handle,
        lambda stream: types.SimpleNamespace(cuda_stream=stream.handle),
        lambda stream: types.SimpleNamespace(ptr=stream.handle),
    ],
    ids=["protocol", "handle", "torch", "cupy"],
)
def test_a_call_follows_the_work_in_the_callers_stream(spell):
    model, stream, x = negation(), Stream(), Tensor(X)
    x.upload(X + 1, stream.handle)
    assert_array_equal(download(x), X)
    assert_array_equal(model.run({"x": x}, stream=spell(stream))["y"], -(X + 1))
    assert x.exported_for[-1] == stream.handle
    del stream
    assert_array_equal(model.run({"x": X})["y"], -X)


@pytest.mark.parametrize("stream", [None, 0])
def test_without_a_stream_a_call_on_device_tensors_follows_the_default_one(stream):
    model, x = negation(), Tensor(X)
    x.upload(X + 1, None)
    assert_array_equal(model.run({"x": x}, stream=stream)["y"], -(X + 1))
    assert x.exported_for == [DEFAULT_STREAM]


def test_a_call_on_host_arrays_waits_for_no_stream_of_the_callers():
    model, other, stream = negation(), Tensor(X), Stream()
    model.run({"x": X})
    other.upload(X + 1, stream.handle)
    assert_array_equal(model.run({"x": X})["y"], -X)
    assert_array_equal(download(other), X)
    standin.synchronize()


def claiming(**attributes):
    tensor = Tensor(X)
    vars(tensor).update(attributes)
    return tensor


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {"inputs": {"x": Tensor(X.astype(np.int32))}}, "'x' has dtype int32"),
        (lambda: {"inputs": {"x": Tensor(X.T)}}, "'x' cannot be used: it is not contiguous"),
        (lambda: {"inputs": {"x": claiming(address=X.ctypes.data)}}, "'x' .* not in CUDA device"),
        (lambda: {"inputs": {"x": claiming(shape=(4, 20))}}, "'x' .* 240 bytes left .* 320"),
        (lambda: {"inputs": {"x": Tensor(X, offset=2)}}, "'x' is misaligned"),
        (lambda: {"out": {"y": claiming(address=X.ctypes.data + X.nbytes)}}, "'y' .* not in CUDA"),
        (lambda: {"out": {"y": Tensor(X[0])}}, "'y' takes 240 bytes, but its buffer has only 80"),
        (lambda: {"out": {"y": Tensor(X.reshape(6, 10))}}, r"'y' has shape \[3, 20\]"),
        (lambda: {"inputs": {"x": (x := Tensor(X))}, "out": {"y": x}}, "overlaps input 'x'"),
        (lambda: {"stream": "main"}, "stream must be a CUDA stream"),
        (lambda: {"stream": -1}, "stream"),
    ],
)
def test_mistakes_are_named_and_leave_the_model_usable(arguments, message):
    model = negation()
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        model.run(**{"inputs": {"x": X}, **arguments()})
    assert_array_equal(model.run({"x": Tensor(X)})["y"], -X)


def test_tensors_and_streams_must_be_of_the_models_device():
    with standin.setting("devices", 2):
        model = negation(device=1)
        with pytest.raises(pliant.InvalidArgumentError, match="on CUDA device 0, not on device 1"):
            model.run({"x": Tensor(X)})
        stream = Stream()
        with pytest.raises(pliant.InvalidArgumentError, match=r"stream is not .* CUDA device 1"):
            model.run({"x": X}, stream=stream)
        y = model.run({"x": Tensor(X, device=1)}, out={"y": Tensor(X, device=1)})["y"]
        assert_array_equal(download(y), -X)
        del model, y
        gc.collect()


class Torch:
    """What PyTorch does about the current device, which its own build for the CPU cannot show."""

    def __init__(self):
        torch = self
        self.current = 0
        self.cuda = types.SimpleNamespace(device=self.using)

        class TorchTensor(Tensor):
            def __dlpack__(self, stream=None):
                if self.device != torch.current:
                    raise BufferError("Can't export tensors on a different CUDA device index.")
                return super().__dlpack__(stream)

        self.Tensor = TorchTensor

    @contextlib.contextmanager
    def using(self, device):
        before, self.current = self.current, device
        try:
            yield
        finally:
            self.current = before


def test_pytorchs_tensors_need_not_be_on_its_current_device(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", torch := Torch())
    with standin.setting("devices", 2):
        model = negation(device=1)
        y = model.run({"x": torch.Tensor(X, device=1)}, out={"y": torch.Tensor(X, device=1)})["y"]
        assert_array_equal(download(y), -X)
        with pytest.raises(pliant.InvalidTypeError, match="has dtype int32"):
            model.run({"x": torch.Tensor(X.astype(np.int32), device=1)})
        assert torch.current == 0
        del model, y
        gc.collect()


def test_a_model_for_the_cpu_takes_neither():
    model = negation(target="cpu")
    with pytest.raises(pliant.InvalidArgumentError, match=r"'x' .* compile with target='cuda'"):
        model.run({"x": Tensor(X)})
    with pytest.raises(pliant.InvalidArgumentError, match="not compiled for CUDA"):
        model.run({"x": X}, stream=0)
