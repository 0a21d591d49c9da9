"""ONNX's own operator tests, as its package makes them, on the tensors that Pliant takes.

As published, every dim is static and an axis is an input. Exporters write the opposite, which takes
other paths through the compiler, so the cases also run in those two forms.
"""

import dataclasses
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
# A transform of dynamic length has rounding errors of its own where the exact value is 0.
TRANSFORMS = re.compile("test_(dft|stft)")
# They expect NumPy's own draws. test_random.py tests the distributions.
RANDOM = re.compile("test_(bernoulli|training_dropout(?!_zero_ratio))")


def is_numeric(case):
    graph = case.model.graph
    return all(x.type.tensor_type.elem_type in TYPES for x in [*graph.input, *graph.output])


with warnings.catch_warnings(action="ignore"):  # Making some of the cases overflows on purpose.
    CASES = [case for case in collect_testcases(None) if is_numeric(case)]
VARIED = [case for case in CASES if not (REFUSED.match(case.name) or RANDOM.match(case.name))]


def as_array(given):
    is_proto = isinstance(given, onnx.TensorProto)
    return np.asarray(onnx.numpy_helper.to_array(given) if is_proto else given)


def axis_inputs(case):
    return [i for i, x in enumerate(case.model.graph.input) if x.name in ("axis", "axes")]


def with_constant_axes(case):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    ((given, wanted),) = case.data_sets
    given = list(given)
    for position in reversed(axis_inputs(case)):
        name = model.graph.input.pop(position).name
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(as_array(given.pop(position)), name)
        )
    return dataclasses.replace(case, model=model, data_sets=[(given, wanted)])


def with_symbolic_dims(case):
    """Gives each dim a name of its own. A list of int64s keeps its length, which may set a rank."""
    case = with_constant_axes(case)
    for x in case.model.graph.input:
        tensor = x.type.tensor_type
        if (tensor.elem_type, len(tensor.shape.dim)) != (onnx.TensorProto.INT64, 1):
            for axis, dim in enumerate(tensor.shape.dim):
                dim.dim_param = f"{x.name}_{axis}"
    for y in [*case.model.graph.output, *case.model.graph.value_info]:
        for dim in y.type.tensor_type.shape.dim:
            dim.Clear()
    return case


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name.removeprefix("test_"))


def test_at_most_one_published_case_in_a_hundred_is_left_out():
    assert len(CASES) > 2000
    left = [case for case in CASES if REFUSED.match(case.name) or case.name == DISPUTED]
    assert len(left) <= len(CASES) / 100


@each(CASES)
def test_published(case):
    if REFUSED.match(case.name):
        with pytest.raises(pliant.Error, match=r"Pliant does not support|gguf:q2_k"):
            pliant.InferenceSession(case.model.SerializeToString())
    else:
        check(case)


@each(list(filter(axis_inputs, VARIED)))
def test_constant_axes(case):
    check(with_constant_axes(case))


@each([case for case in VARIED if "_expanded" not in case.name])
def test_symbolic_dims(case):
    check(with_symbolic_dims(case), noisy=TRANSFORMS)


def check(case, noisy=NOISY):
    contents = case.model.SerializeToString()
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
            atol = 2**-23 * np.abs(expected).max() if noisy.match(case.name) else case.atol
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
