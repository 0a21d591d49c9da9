"""ONNX's own tests of the quantised operators and of 4-bit integers, as its package makes them."""

import re

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import pliant

WANTED = re.compile("quantizelinear|qlinear|(conv|matmul)integer|int4", re.IGNORECASE)
OTHER_TYPES = re.compile("float[468]|e[0-9]m[0-9]|int2", re.IGNORECASE)


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


@pytest.mark.filterwarnings("ignore")  # Making the other operators' cases overflows on purpose.
def test_the_quantised_cases_pass():
    cases = [
        case
        for case in collect_testcases(None)
        if WANTED.search(case.name) and not OTHER_TYPES.search(case.name)
    ]
    assert len(cases) > 60
    for case in cases:
        inputs, outputs = ([np.asarray(as_array(x)) for x in part] for part in case.data_sets[0])
        session = pliant.InferenceSession(case.model.SerializeToString(), cache=False)
        names = [x.name for x in case.model.graph.input]
        results = session.run(None, dict(zip(names, inputs, strict=True)))
        for actual, expected in zip(results, outputs, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case.name
            np.testing.assert_allclose(
                actual.astype(float), expected.astype(float), 1e-6, err_msg=case.name
            )
