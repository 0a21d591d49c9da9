"""Calls on device tensors that return without waiting.

The stand-in runs a stream's work only when something waits for it.
"""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
import standin
from graphs import node, value
from standin import Stream, Tensor, download

pytestmark = pytest.mark.usefixtures("leaves_the_device_clean")

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
PER_THREAD_STREAM = 2


def lookup(target="cuda"):
    """Has a tensor in the arena, which its calls share. It has been called once."""
    nodes = [node("Gather", ["table", "ids"], ["rows"]), node("Neg", ["rows"], ["y"])]
    inputs, outputs = [value("ids", ["n"], np.int64)], [value("y", ["n", 4])]
    source = graphs.model(nodes, inputs, outputs, table=TABLE)
    model = pliant.compile(source, target=target, fusion="none")
    model.run({"ids": [0] * 3})
    return model


def tensors(*ids):
    return {"ids": Tensor(np.array(ids))}, {"y": Tensor(np.zeros(4 * len(ids), np.float32))}


def submit(model, both, stream):
    outputs, event = model.submit(both[0], out=both[1], stream=stream)
    return outputs["y"], event


@pytest.mark.parametrize("choose", [lambda own: own.handle, lambda _: PER_THREAD_STREAM])
def test_later_work_in_the_stream_sees_the_outputs(choose):
    model, own, both = lookup(), Stream(), tensors(3, 1)
    stream, result = choose(own), np.zeros((2, 4), np.float32)
    with standin.counting("synchronizations") as call:
        y, event = submit(model, both, stream)
    assert (call, y.shape) == ({"synchronizations": 0}, (2, 4))
    both[1]["y"].download_to(result, stream)
    standin.synchronize(stream)
    assert_array_equal(result, -TABLE[[3, 1]])
    assert event.done()


def test_calls_on_several_streams_share_memory_and_keep_their_errors_apart():
    model, streams = lookup(), [Stream(), Stream(), None]
    calls = [tensors(i, 77 + i if i % 2 else 0) for i in range(6)]
    with standin.counting("synchronizations", "allocations", "live_streams") as growth:
        results = [submit(model, both, streams[i % 3]) for i, both in enumerate(calls)]
    assert growth == dict.fromkeys(growth, 0)
    assert_array_equal(model.run({"ids": [9]})["y"], -TABLE[[9]])
    for i, (y, event) in enumerate(results):
        if i % 2 == 0:
            event.wait()
            assert_array_equal(download(y), -TABLE[[i, 0]])
            continue
        for ask in (event.wait, event.done, y.__dlpack__ if i % 3 != 2 else event.wait):
            with pytest.raises(pliant.InvalidArgumentError, match=f"Gather.*{77 + i}"):
                ask()


def test_an_output_waits_only_for_a_consumer_on_another_stream():
    model, stream = lookup(), Stream()
    y, _ = submit(model, tensors(5), stream)
    with standin.counting("synchronizations") as export:
        y.__dlpack__(stream=stream.handle)
    assert export == {"synchronizations": 0}
    assert_array_equal(download(y), -TABLE[[5]])


def test_events_that_are_dropped_take_no_more_memory():
    model, stream, both = lookup(), Stream(), tensors(5)
    for _ in range(3):  # The model keeps each event until it sees that it is done.
        submit(model, both, stream)
    with standin.counting("pinnings", "live_events") as growth:
        for _ in range(20):
            submit(model, both, stream)
    assert growth == {"pinnings": 0, "live_events": 0}
    del model  # It waits for the work before it frees anything.
    assert_array_equal(download(both[1]["y"]), -TABLE[5])


def test_an_event_keeps_the_tensors_alive_while_the_memory_grows():
    model, stream, both = lookup(), Stream(), tensors(5)
    alive = weakref.ref(both[0]["ids"])
    y, event = submit(model, both, stream)
    del both
    gc.collect()
    assert alive() is not None
    larger, _ = submit(model, tensors(*range(10)), stream)
    assert_array_equal(download(larger), -TABLE)
    assert_array_equal(download(y), -TABLE[[5]])
    del y, event
    submit(model, tensors(1), stream)[1].wait()
    gc.collect()
    assert alive() is None


def test_dropping_the_event_does_not_free_tensors_in_use():
    model, stream, (inputs, out) = lookup(), Stream(), tensors(5)
    model.submit(inputs, out=out, stream=stream)
    del inputs
    gc.collect()
    standin.synchronize(stream.handle)
    assert_array_equal(download(out["y"]), -TABLE[5])


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_a_call_that_needs_the_host_finishes_first(target):
    model = lookup(target)
    outputs, event = model.submit({"ids": [2]}, out={})
    assert event.done()
    assert_array_equal(outputs["y"], -TABLE[[2]])
    with pytest.raises(pliant.InvalidArgumentError, match="77"):
        model.submit({"ids": [77]}, out={})


def test_a_buffer_of_the_wrong_shape_is_an_error_once_it_is_free():
    model, stream, out = lookup(), Stream(), Tensor(np.zeros((4, 2), np.float32))
    with pytest.raises(pliant.InvalidArgumentError, match=r"'y' has shape \[2, 4\]"):
        model.submit({"ids": Tensor(np.array([1, 2]))}, out={"y": out}, stream=stream)
    assert_array_equal(download(out).reshape(2, 4), -TABLE[[1, 2]])
