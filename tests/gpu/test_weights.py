"""Weights that take several allocations on a device."""

import numpy as np
import pytest
from onnx import numpy_helper, parser

import pliant
from commands import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_each_weight_is_found_in_its_allocation(target):
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        tables (int64[n] at) => (int32[n] x, int32[n] y, int32[n] z) {
            x = Gather(a, at) y = Gather(b, at) z = Gather(c, at) }""")
    sizes = {"a": 35_000_001, "b": 35_000_003, "c": 1001}
    tables = {name: np.arange(size, dtype=np.int32) + size for name, size in sizes.items()}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in tables.items())
    at = np.array([0, 1000, -1])
    outputs = pliant.compile(model, target=target).run({"at": at})
    np.testing.assert_array_equal(list(outputs.values()), [x[at] for x in tables.values()])
