"""ONNX's own operator tests, as its package makes them, on the tensors that Pliant takes."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case.node import collect_testcases

import pliant

TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 21, 22}

# docs/reference/operators.md says why the cases of these three patterns do not pass.
REFUSED = re.compile(
    "test_(image_decoder|adagrad|adam|momentum|nesterov|dequantizepacked_empty"
    "|ai_onnx_ml_(label_encoder|tree_ensemble))"
)
# It counts the taps that ceil_mode lets hang over the end. PyTorch and ONNX Runtime do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# Where the exact value is 0, they expect the rounding errors of NumPy's FFT.
NOISY = re.compile("test_(dft_inverse|stft$)")
# They expect NumPy's own draws. test_random.py tests the distributions.
RANDOM = re.compile("test_(bernoulli|training_dropout(?!_zero_ratio))")


def is_numeric(case):
    graph = case.model.graph
    return all(x.type.tensor_type.elem_type in TYPES for x in [*graph.input, *graph.output])


with warnings.catch_warnings(action="ignore"):  # Making some of the cases overflows on purpose.
    CASES = [case for case in collect_testcases(None) if is_numeric(case)]


def as_array(given):
    is_proto = isinstance(given, onnx.TensorProto)
    return np.asarray(onnx.numpy_helper.to_array(given) if is_proto else given)


def test_at_most_one_case_in_a_hundred_is_left_out():
    assert len(CASES) > 2000
    left = [case for case in CASES if REFUSED.match(case.name) or case.name == DISPUTED]
    assert len(left) <= len(CASES) / 100


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_case(case):
    contents = case.model.SerializeToString()
    if REFUSED.match(case.name):
        with pytest.raises(pliant.Error, match=r"Pliant does not support|gguf:q2_k"):
            pliant.InferenceSession(contents)
        return
    session = pliant.InferenceSession(contents, threads=1)
    names = [x.name for x in case.model.graph.input]
    for given, wanted in case.data_sets:
        feed = dict(zip(names, map(as_array, given), strict=True))
        results = session.run(None, feed)
        if case.name == DISPUTED:
            wanted = onnxruntime.InferenceSession(contents).run(None, feed)
        for actual, expected in zip(results, map(as_array, wanted), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if RANDOM.match(case.name):
                continue
            if expected.dtype.kind in "iub":
                np.testing.assert_array_equal(actual, expected)
                continue
            # ONNX's own runner allows bf16 two units in the last place.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            atol = 2**-23 * np.abs(expected).max() if NOISY.match(case.name) else case.atol
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
