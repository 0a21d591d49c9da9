"""A model's kernels go to the driver as graphs, whose number does not depend on the shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphs
import pliant
import standin

pytestmark = pytest.mark.usefixtures("leaves_the_device_clean")

COUNTERS = "calls", "launches", "lone_launches", "node_updates", "graph_launches", "graphs"
COSTLY = "synchronizations", "pageable_copies", "allocations", "pinnings"


@pytest.fixture
def call_bert():
    """Calls a small BERT that has seen its largest shape, checks it, and gives the counts."""
    model, reference = pliant.compile(graphs.ENCODER, target="cuda"), pliant.compile(graphs.ENCODER)

    def call(batch, length):
        tokens = graphs.tokens(batch, length)
        with standin.counting(*COUNTERS, *COSTLY) as counts:
            outputs = model.run(tokens)
        for name, expected in reference.run(tokens).items():
            assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-5)
        return counts

    call(3, 9)
    yield call
    model = None  # pytest keeps `call` until after the check for leaks.


def test_the_driver_calls_of_a_bert_at_a_new_shape(call_bert):
    call_bert(2, 5)
    new, again = call_bert(2, 7), call_bert(2, 7)
    for counts in (new, again):
        assert (counts["graphs"], counts["graph_launches"], counts["lone_launches"]) == (0, 1, 0)
        assert [counts[name] for name in COSTLY] == [1, 0, 0, 0]
    assert 10 < new["node_updates"] <= new["launches"]
    assert again["node_updates"] == 0
    assert new["calls"] == again["calls"] + new["node_updates"]
    # Each input and output takes a question and a copy, and the graph goes with the first output's.
    # The fault record takes a copy, and then comes the wait. Five cheap calls surround each of
    # these, to make the context current and to relax the capture mode.
    tensors = 3 + len(pliant.compile(graphs.ENCODER).outputs)
    assert again["calls"] <= 6 * (2 * tensors + 2) + 1


def test_new_shapes_need_no_new_graphs(call_bert):
    shapes = [(batch, length) for batch in (1, 2, 3) for length in range(1, 10)]
    assert sum(call_bert(*shape)["graphs"] for shape in shapes) <= 2


def test_a_loop_needs_no_graph_for_each_number_of_turns():
    model = pliant.compile(graphs.counting_loop(), target="cuda", fusion="none")
    with standin.counting("graphs") as calls:
        for trips in [*range(20), 200]:
            y = model.run({"trips": np.array(trips), "x": np.zeros(4, np.float32)})["y"]
            assert y.tolist() == [trips] * 4
    assert calls["graphs"] <= 2
