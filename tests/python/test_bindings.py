"""OrtValue, IOBinding and run_async. A test marked `both` also proves ONNX Runtime's behaviour."""

import multiprocessing
import queue
import sys
import threading

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant

both = pytest.mark.parametrize("ort", [onnxruntime, pliant], ids=lambda module: module.__name__)

# z reverses x, so it goes wrong if it is written over x while x is read.
MODEL = graphs.model(
    [
        graphs.node("Neg", ["x"], ["y"]),
        graphs.node("Slice", ["x", "back", "end", "zero", "back"], ["z"]),
    ],
    [graphs.value("x", ["n"])],
    [graphs.value("y", ["n"]), graphs.value("z", ["n"])],
    back=np.int64([-1]),
    end=np.int64([-(2**62)]),
    zero=np.int64([0]),
).SerializeToString()


@pytest.fixture(scope="module")
def sessions():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2  # Its run_async needs a thread besides the caller.
    return {
        onnxruntime: onnxruntime.InferenceSession(MODEL, options),
        pliant: pliant.InferenceSession(MODEL),
    }


@pytest.fixture
def x():
    return np.float32([1, 2, 3])


def describe(value):
    return [
        getattr(value, name)()
        for name in (
            *("shape", "data_type", "element_type", "tensor_size_in_bytes", "device_name"),
            *("has_value", "is_tensor", "is_sparse_tensor", "is_tensor_sequence"),
        )
    ]


@pytest.mark.parametrize("shape", [[], [0], [3, 1]])
@pytest.mark.parametrize("element_type", [np.float32, np.float64, bool, np.uint16, 7, 10, 16, 22])
def test_new_values_describe_themselves_alike(shape, element_type):
    theirs, ours = (
        ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)
        for ort in (onnxruntime, pliant)
    )
    assert describe(ours) == describe(theirs)


@both
def test_a_value_shares_its_memory(ort, x):
    value = ort.OrtValue.ortvalue_from_numpy(x)
    shared = [value.numpy(), np.asarray(value), np.from_dlpack(value)]
    assert {array.ctypes.data for array in shared} == {value.data_ptr()} == {x.ctypes.data}
    assert ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data
    assert ort.OrtValue.from_dlpack(x.__dlpack__()).data_ptr() == x.ctypes.data
    assert ort.OrtValue.from_dlpack(value).data_ptr() == x.ctypes.data
    value.update_inplace(np.float32([[4, 5, 6]]))
    assert x.tolist() == [4, 5, 6]
    with pytest.raises(RuntimeError):
        value.update_inplace(x[:2])
    assert ort.OrtValue.ortvalue_from_numpy(x[::2]).numpy().tolist() == [4, 6]


def test_bfloat16_as_bits():
    bits = np.float32([1, -2]).astype(ml_dtypes.bfloat16).view(np.uint16)
    value = pliant.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    model = graphs.unary("Neg", ["n"], ml_dtypes.bfloat16).SerializeToString()
    [output] = pliant.InferenceSession(model).run_with_ort_values(None, {"x": value})
    assert output.data_type() == "tensor(bfloat16)"
    assert pliant.OrtValue.from_dlpack(output).numpy().tolist() == [-1, 2]


def test_bad_values(x):
    value = pliant.OrtValue
    for attempt, message in (
        (lambda: value.ortvalue_from_numpy([1.0]), "NumPy array"),
        (lambda: value.ortvalue_from_numpy(np.array(["a"])), "element type"),
        (lambda: value.ortvalue_from_numpy(x, "cuda", 0), "session.model.run"),
        (lambda: value.ortvalue_from_numpy_with_onnx_type(x, 16), "width"),
        (lambda: value.ortvalue_from_shape_and_type([-1], np.float32), "size"),
        (lambda: value.ortvalue_from_shape_and_type([1], 8), "element type"),
        (lambda: value.ortvalue_from_shape_and_type([2], 22).data_ptr(), "two int4"),
        (lambda: value.ortvalue_from_numpy(x).update_inplace(np.int32([1, 2, 3])), "int32"),
        (lambda: value.from_dlpack(3), "DLPack"),
    ):
        with pytest.raises(pliant.Error, match=message):
            attempt()


@both
def test_running_with_values(ort, sessions, x):
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(x)}
    [z] = sessions[ort].run_with_ort_values(["z"], feed)
    assert z.numpy().tolist() == [3, 2, 1]
    assert_array_equal(sessions[ort].run(None, {"x": z}), [[-3, -2, -1], [1, 2, 3]])


@both
def test_outputs_come_in_the_order_of_their_binding(ort, sessions, x):
    binding = sessions[ort].io_binding()
    binding.bind_cpu_input("x", x)
    for name in "zyz":
        binding.bind_output(name)
    assert [value.has_value() for value in binding.get_outputs()] == [False, False]
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        sessions[ort].run_with_iobinding(binding)
        binding.synchronize_outputs()
        copies = binding.copy_outputs_to_cpu()
        assert_array_equal(copies, [x[::-1], -x])
        assert copies[0].ctypes.data != binding.get_outputs()[0].data_ptr()
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="output"):
        sessions[ort].run_with_iobinding(binding)
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError, match="x"):
        sessions[ort].run_with_iobinding(binding)


@both
@pytest.mark.parametrize("element_type", [np.float32, 1])
@pytest.mark.parametrize("length", [0, 3])
def test_binding_addresses(ort, sessions, x, element_type, length):
    y, z = np.zeros(4, np.float32), ort.OrtValue.ortvalue_from_shape_and_type([length], np.float32)
    binding = ort.IOBinding(sessions[ort])
    binding.bind_input("x", "cpu", 0, element_type, (length,), x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element_type, [length], y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    sessions[ort].run_with_iobinding(binding)
    assert y.tolist() == [-1, -2, -3][:length] + [0] * (4 - length)
    assert z.numpy().tolist() == [3, 2, 1][:length]
    assert [value.shape() for value in binding.get_outputs()] == [[length]] * 2


@both
@pytest.mark.parametrize("shape", [[2], [4], [1, 3]])
def test_a_buffer_must_have_the_outputs_shape(ort, sessions, x, shape):
    binding = sessions[ort].io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type(shape, np.float32))
    with pytest.raises(RuntimeError, match=r"shape|rank|dim|'y'"):
        sessions[ort].run_with_iobinding(binding)


@pytest.mark.parametrize("offset", [0, 40, 4001], ids=["same", "overlapping", "misaligned"])
def test_an_output_may_be_bound_over_an_input(sessions, offset):
    memory = np.arange(3000, dtype=np.float32)
    binding = sessions[pliant].io_binding()
    binding.bind_ortvalue_input("x", pliant.OrtValue.ortvalue_from_numpy(memory[:1000]))
    binding.bind_output("z", "cpu", 0, np.float32, [1000], memory.ctypes.data + offset)
    binding.bind_output("y")
    sessions[pliant].run_with_iobinding(binding)
    written = memory.view(np.uint8)[offset : offset + 4000].view(np.float32)
    assert_array_equal(written, np.arange(1000)[::-1])
    assert_array_equal(binding.get_outputs()[1].numpy(), -np.arange(1000))


def test_an_output_without_a_buffer_is_new_in_each_call(sessions, x):
    binding = sessions[pliant].io_binding()
    binding.bind_output("y")
    results = []
    for length in (3, 2):
        binding.bind_cpu_input("x", x[-length:])
        sessions[pliant].run_with_iobinding(binding)
        results += binding.get_outputs()
    assert [value.numpy().tolist() for value in results] == [[-1, -2, -3], [-2, -3]]


def test_bad_bindings(sessions, x):
    session = sessions[pliant]
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    stopped = pliant.RunOptions()
    stopped.terminate = True
    for attempt, message in (
        (lambda: binding.bind_cpu_input("w", x), "no input 'w'"),
        (lambda: binding.bind_output("w"), "no output 'w'"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [1], 0), "null"),
        (lambda: binding.bind_input("x", "cuda", 0, np.float32, [1], 16), "'cuda'"),
        (lambda: binding.bind_output("y", buffer_ptr=x.ctypes.data), "element_type"),
        (lambda: binding.bind_output("y", "cpu", 0, np.int32, [3], x.ctypes.data), "int32"),
        (lambda: binding.bind_ortvalue_input("x", x), "OrtValue"),
        (binding.copy_outputs_to_cpu, "no value"),
        (lambda: session.run_with_iobinding(binding, stopped), "cancel"),
        (lambda: pliant.InferenceSession(MODEL).run_with_iobinding(binding), "another session"),
        (lambda: pliant.IOBinding(sessions[onnxruntime]), "pliant.InferenceSession"),
    ):
        with pytest.raises(pliant.Error, match=message):
            attempt()


def run_async(session, names, feed, *options):
    """The callback's arguments, and its thread."""
    results = queue.Queue()
    session.run_async(
        names, feed, lambda *given: results.put((*given, threading.get_ident())), "mine", *options
    )
    return results.get(timeout=30)


@both
def test_run_async(ort, sessions, x):
    outputs, user_data, error, thread = run_async(sessions[ort], ["z"], {"x": x})
    assert ([output.tolist() for output in outputs], user_data, error) == ([[3, 2, 1]], "mine", "")
    assert thread != threading.get_ident()
    outputs, user_data, error, _ = run_async(sessions[ort], ["absent"], {"x": x})
    assert (outputs, user_data) == ([], "mine")
    assert "absent" in error
    with pytest.raises(ValueError, match="'x'"):
        run_async(sessions[ort], None, {})


def test_run_async_returns_before_the_call_ends():
    session = pliant.InferenceSession(graphs.counting_loop().SerializeToString())
    options, errors = pliant.RunOptions(), queue.Queue()
    session.run_async(None, graphs.FOREVER, lambda _, __, error: errors.put(error), None, options)
    options.terminate = True
    assert "cancel" in errors.get(timeout=30)


def test_a_failing_callback_is_reported(sessions, x, monkeypatch):
    reported = queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: reported.put(kind))
    sessions[pliant].run_async(None, {"x": x}, lambda *_: 1 / 0, None)
    assert reported.get(timeout=30) is ZeroDivisionError


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_run_async_after_a_fork(sessions, x):
    def succeeds():
        assert run_async(sessions[pliant], None, {"x": x})[2] == ""

    succeeds()
    child = multiprocessing.get_context("fork").Process(target=succeeds)
    child.start()
    child.join()
    assert child.exitcode == 0
