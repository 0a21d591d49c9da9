"""The signature, previews, limits, stopping, tracing and threads."""

import copy
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant

X = np.ones((3, 4, 2), np.float32)


@pytest.fixture(scope="module")
def mixed():
    return pliant.compile(graphs.mixed())


@pytest.fixture(scope="module")
def loop():
    return pliant.compile(graphs.counting_loop())


def test_signature(mixed):
    assert mixed.inputs == (
        pliant.TensorSpec("x", np.dtype("float32"), ("n", "x[1]", 2), False),
        pliant.TensorSpec("bias", np.dtype("float32"), (2,), True),
        pliant.TensorSpec("number", np.dtype("int64"), (), False),
    )
    assert mixed.outputs[0].shape == ("n", "x[1]", 2)
    assert "x: float32[n, x[1], 2]" in repr(mixed)


def test_outputs_come_in_order_and_defaults_can_be_replaced(mixed):
    outputs = mixed.run({"number": 5, "x": X})
    assert list(outputs) == ["sum", "doubled", "negated", "positions"]
    assert outputs["sum"][0, 0].tolist() == [2, 3]
    assert mixed.run({"number": 5, "x": X, "bias": [5, 5]})["sum"][0, 0].tolist() == [6, 6]
    assert mixed.run({"number": 5, "x": X})["sum"][0, 0].tolist() == [2, 3]


def test_only_some_outputs_have_buffers(mixed):
    space = np.zeros(1000, np.int64)
    outputs = mixed.run({"number": 5, "x": X}, out={"positions": space})
    assert_array_equal(outputs["positions"], np.nonzero(X))
    assert np.shares_memory(outputs["positions"], space)
    assert outputs["negated"] == -5


@pytest.mark.parametrize(
    ("inputs", "keywords", "message"),
    [
        ({"x": X}, {}, "'number'"),
        ({"x": X, "number": 1, "z": X}, {}, "no input 'z'; the choices are 'x', 'bias', 'number'"),
        ({"x": X[0], "number": 1}, {}, "rank 2"),
        ({0: X}, {}, "no input 0"),
        ([X], {}, "must be a dict"),
        (None, {}, "must be a dict"),
        ({"x": X, "number": 1}, {"out": {"z": X}}, "no output 'z'"),
        ({"x": X, "number": 1}, {"out": X}, "must be a dict"),
        ({"x": X, "number": 1}, {"timeout": "1"}, "timeout"),
        ({"x": X, "number": 1}, {"timeout": float("nan")}, "timeout"),
        ({"x": X, "number": 1}, {"cancellation": threading.Event()}, "pliant.Cancellation"),
        ({"x": X, "number": 1}, {"trace": True}, "pliant.Trace"),
    ],
)
def test_a_bad_call_leaves_the_model_usable(mixed, inputs, keywords, message):
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        mixed.run(inputs, **keywords)
    assert mixed.run({"x": X, "number": 1})["negated"] == -1


def test_preview(mixed):
    preview = mixed.preview({"x": X.shape, "number": ()})
    shapes = {"sum": (3, 4, 2), "doubled": (6, 4, 2), "negated": (), "positions": (3, None)}
    assert preview.output_shapes == shapes
    assert not preview.complete
    for bad in ({"x": (3, 4, 5), "number": ()}, {"x": (-1, 4, 2)}, {"x": 3}, {"z": ()}, {}, None):
        with pytest.raises(pliant.InvalidArgumentError):
            mixed.preview(bad)


def test_the_previewed_peak_is_what_the_limit_counts():
    x = np.ones((100, 100), np.float32)
    preview = pliant.compile(graphs.unary("Neg")).preview({"x": x.shape})
    assert preview.complete
    pliant.compile(graphs.unary("Neg"), memory_limit=preview.peak_bytes).run({"x": x})
    tight = pliant.compile(graphs.unary("Neg"), memory_limit=preview.peak_bytes - 1)
    with pytest.raises(pliant.ResourceExhaustedError):
        tight.run({"x": x})
    assert tight.run({"x": x[:1]})["y"].shape == (1, 100)


@pytest.mark.parametrize("timeout", [0, -1, 0.02, np.float32(0.02)])
def test_timeout(loop, timeout):
    with pytest.raises(pliant.DeadlineExceededError):
        loop.run(graphs.FOREVER, timeout=timeout)
    assert loop.run({"trips": 3, "x": [0]}, timeout=1000)["y"] == 3


def test_another_thread_runs_during_a_call_and_can_cancel_it(loop):
    cancellation, inputs = pliant.Cancellation(), {**graphs.FOREVER, "x": np.zeros(10**6, "f")}

    def interfere():
        inputs["x"] = np.zeros(1, "f")  # The call must hold the array itself.
        cancellation.cancel()

    threading.Timer(0.05, interfere).start()
    with pytest.raises(pliant.CancelledError):
        loop.run(inputs, cancellation=cancellation)
    assert cancellation.cancelled


def test_trace(mixed, tmp_path):
    def count():
        return sum(event["ph"] == "X" for event in json.loads(trace.to_json())["traceEvents"])

    trace = pliant.Trace()
    mixed.run({"x": X, "number": 1}, trace=trace)
    once = count()
    mixed.run({"x": X, "number": 1})
    mixed.run({"x": X, "number": 1}, trace=trace)
    assert count() == 2 * once > 2
    trace.save(tmp_path / "trace.json")
    assert (tmp_path / "trace.json").read_text() == trace.to_json()
    trace.clear()
    assert count() == 0


def test_threads_share_models_and_a_pool():
    pool = pliant.ThreadPool(2)
    models = [pliant.compile(graphs.ENCODER, thread_pool=pool) for _ in range(2)]
    assert models[0].threads == pool.size
    del pool
    alone = pliant.compile(graphs.ENCODER, threads=1)

    def check(i):
        inputs = graphs.tokens(1 + i % 3, 1 + i % 64)
        assert_array_equal(*(m.run(inputs)["sentence_embedding"] for m in (models[i % 2], alone)))

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(check, range(400)))


def test_a_model_is_shared_by_copies_and_cannot_be_pickled(mixed):
    assert copy.deepcopy([mixed])[0] is mixed
    with pytest.raises(TypeError, match="send a path"):
        pickle.dumps(mixed)
    assert pickle.loads(pickle.dumps(mixed.inputs)) == mixed.inputs
