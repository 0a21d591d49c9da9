"""A call's host arrays pass through pinned memory, of which a model keeps a bounded amount."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
import standin
from graphs import node, value

pytestmark = pytest.mark.usefixtures("leaves_the_device_clean")

MOST_PINNED = 16 << 20
FAULT_RECORD = 64


def negations():
    """Has two inputs and two outputs, and has been called once."""
    nodes = [node("Neg", ["a"], ["x"]), node("Neg", ["b"], ["y"])]
    inputs, outputs = [value("a", ["m"]), value("b", ["n"])], [value("x", ["m"]), value("y", ["n"])]
    model = pliant.compile(graphs.model(nodes, inputs, outputs), target="cuda")
    check(model, 1, 1)
    return model


def check(model, m, n):
    """Gives how many times the call pinned memory, and how many copies it made without."""
    a, b = np.arange(m, dtype=np.float32), np.arange(n, dtype=np.float32) + 0.5
    with standin.counting("pinnings", "pageable_copies") as call:
        x, y = model.run({"a": a, "b": b}).values()
    assert_array_equal(x, -a)
    assert_array_equal(y, -b)
    return call["pinnings"], call["pageable_copies"]


def test_the_memory_grows_in_the_middle_of_a_call_and_is_then_reused():
    model = negations()
    pinnings, pageable_copies = check(model, 10_000, 30_001)
    assert (pinnings > 1, pageable_copies) == (True, 0)
    assert standin.get("live_pinned") <= (512 << 10) + FAULT_RECORD
    for m, n in [(10_000, 30_001), (0, 7), (40_000, 1)]:
        assert check(model, m, n) == (0, 0)


def test_what_is_over_the_bound_is_copied_directly():
    model = negations()
    count = (10 << 20) // 4
    assert check(model, count, 100)[1] == 1  # The large input fits, and its output does not.
    assert standin.get("live_pinned") <= MOST_PINNED + FAULT_RECORD


def test_a_call_does_without_if_the_system_has_no_more():
    model = negations()
    with standin.setting("pinned_bytes", 0):
        assert check(model, 100_000, 5) == (0, 2)


def test_arrays_that_are_pinned_already_are_used_in_the_order_of_the_stream():
    model = negations()
    values = np.arange(100_000, dtype=np.float32)
    a, x = standin.pinned(values * 0), standin.pinned(values * 0)
    stream, source = standin.Stream(), standin.Tensor(values)
    source.download_to(a, stream.handle)
    with standin.counting("pinnings", "pageable_copies") as call:
        model.run({"a": a, "b": values[:1]}, out={"x": x}, stream=stream)
    assert_array_equal(x, -values)
    assert call == {"pinnings": 0, "pageable_copies": 0}
