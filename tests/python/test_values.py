"""Whole models, compiled at each fusion level, at the values where a shortcut would show."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pliant

COUNTS = np.arange(1, 41, dtype=np.float32)
LARGEST = np.finfo(np.float32).max


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} graph {text}")


@pytest.fixture(params=["none", "elementwise", "compute", "stitch"])
def run(request):
    def call(text, **inputs):
        outputs = pliant.compile(parse(text), fusion=request.param, threads=1).run(inputs)
        return outputs["y"]

    return call


def in_onnx_runtime(text, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(parse(text).SerializeToString(), options).run(
        ["y"], inputs
    )[0]


def f16(*values):
    return np.array(values, np.float16)


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    "reader",
    [
        "y = Identity(q)",
        "m = ReduceMax<keepdims=0>(q, first) y = Ceil(m)",
        "m = ReduceSum<keepdims=0>(q, first) y = Floor(m)",
        "m = MaxPool<kernel_shape=[1]>(q) y = Floor(m)",
        "y = Pow(minus, q)",
        "r = Round(q) e = Sub(q, r) y = Sqrt(e)",
        "y = If(yes) <then_branch = a () => (t) { t = Div(x, d) },"
        "             else_branch = b () => (e) { e = Neg(x) }>",
        "y = Loop(once, yes, x) <body = b (int64 i, bool c, v) => (c2, w)"
        "                       { c2 = Identity(c) w = Div(v, d) }>",
    ],
)
def test_a_quotient_is_correctly_rounded_whatever_reads_it(run, reader):
    text = f"""(float[a, 1, n] x, bool yes) => (y)
        <float d = {{41}}, float minus = {{-1}}, int64[1] first = {{0}}, int64 once = {{1}}>
        {{ q = Div(x, d) {reader} }}"""
    inputs = {"x": 41 * COUNTS.reshape(1, 1, -1), "yes": np.array(True)}
    assert_array_equal(run(text, **inputs), in_onnx_runtime(text, **inputs))


def test_a_quotient_is_taken_before_the_matmul_that_reads_it(run):
    text = """(float[m, 2] x, float[2, 1] w) => (y) <float d = {41}>
        { q = Div(x, d) y = MatMul(q, w) }"""
    x = f32([41 * 400_001, 41], [41 * 2.0**122, 0])
    assert_array_equal(run(text, x=x, w=f32([41], [1])), f32([400_001 * 41 + 1], [41 * 2.0**122]))
    assert_array_equal(run(text, x=x[1:], w=f32([32], [1])), f32([2.0**127]))


def test_a_scale_of_each_column_is_applied_to_the_finished_product(run):
    text = """(float[m, 2] x) => (y) <float[2, 2] w = {3, 3, -7, -7}, float[2] s = {0.1, 1e10}>
        { p = MatMul(x, w) y = Mul(p, s) }"""
    assert_array_equal(run(text, x=f32([7, 3], [7 * 2.0**100, 3 * 2.0**100])), 0)


def test_the_weights_of_a_softmax_that_is_an_output_are_true_quotients(run):
    text = "(float[m, n] x) => (y) { y = Softmax(x) }"
    x = np.full((1, 64), -np.inf, np.float32)
    x[0, :41], x[0, 41] = 0, -95
    y = run(text, x=x)
    assert_array_equal(y[0, :41], np.float32(1) / np.float32(41))
    assert_allclose(y[0, 41], np.exp(-95) / 41, rtol=0.02)


def test_a_stitched_matmul_keeps_denormal_products(run):
    text = """(float[n, 8] a, float[8, 8] b) => (y) <int64[1] axis = {1}>
        { p = MatMul(a, b) s = ReduceSum(p, axis) y = Log(s) }"""
    y = run(text, a=np.full((4, 8), 1e-20, np.float32), b=np.full((8, 8), 1e-19, np.float32))
    assert_allclose(y, np.log(64e-39), atol=1e-4)


ATTENTION = """(float[1, s, 1] q, float[1, 1, t] k, float[1, t, 1] v) => (y)
    { scores = MatMul(q, k) weights = Softmax(scores) y = MatMul(weights, v) }"""


@pytest.mark.parametrize("queries", [1, 7])
def test_attention_keeps_denormal_values_and_small_weights(run, queries):
    q = np.ones((1, queries, 1), np.float32)
    tiny = run(ATTENTION, q=q, k=f32([[0, 0]]), v=f32([[2.0**-140], [2.0**-139]]))
    assert_array_equal(tiny, np.float32(1.5 * 2.0**-140))
    small = run(ATTENTION, q=q, k=f32([[0, -90]]), v=f32([[0], [1e38]]))
    assert_allclose(small, np.exp(-90) * 1e38, rtol=1e-4)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s = Add(a, b) y = Cast<to=1>(s)", [2049, 120000]),
        ("s = Add(a, b) t = Transpose(s) u = Sub(t, a) y = Cast<to=1>(u)", [1, 60000]),
        ("s = Add(a, b) t = Concat<axis=0>(s, a) y = Cast<to=6>(t)", [2049, 120000, 2048, 60000]),
        ("s = Add(a, b) y = Greater(s, a)", [True, True]),
        ("s = Add(a, b) y = IsInf(s)", [False, True]),
        ("y = Add(a, b)", [2048, np.inf]),
        ("s = Mul(a, a) m = ReduceMean(s) y = Sqrt(m)", [42464]),
        ("s = Cast<to=10>(x) y = Sub(s, a)", [1, 60000]),
        ("y = Cast<to=10>(x)", [2048, np.inf]),
        ("s = Cast<to=10>(x) y = Cast<to=1>(s)", [2048, np.inf]),
        ("s = Cast<to=10>(x) t = Transpose(s) y = Cast<to=1>(t)", [2048, np.inf]),
        ("s = Cast<to=10>(x) t = Where(yes, s, a) y = Cast<to=1>(t)", [2049, 120000]),
        ("s = Cast<to=16>(x) y = Cast<to=1>(s)", [2048, 119808]),
        (
            "s = If(yes) <then_branch = p () => (t) { t = Add(a, b) },"
            "             else_branch = q () => (e) { e = Identity(a) }> y = Sub(s, a)",
            [1, 60000],
        ),
        (
            "s = Loop(twice, yes, a) <body = p (i, c, v) => (d, w)"
            "                        { d = Identity(c) w = Add(v, b) }> "
            "t = Sub(s, a) y = Sub(t, b)",
            [1, 60000],
        ),
    ],
)
def test_a_half_is_rounded_only_at_an_output_and_between_two_casts(run, body, expected):
    text = f"""(float16[n] a, float16[n] b, float[n] x, bool yes) => (y) <int64 twice = {{2}}>
        {{ {body} }}"""
    y = run(text, a=f16(2048, 60000), b=f16(1, 60000), x=f32(2049, 120000), yes=np.array(True))
    assert y.tolist() == expected


def test_a_residual_stream_of_halves_may_pass_65504(run):
    text = """(float16[n, 2] x, float16[2, 2] w) => (y) <int64[1] axis = {1}> {
        update = MatMul(x, w) stream = Add(x, update)
        squares = Mul(stream, stream) mean = ReduceMean(squares, axis) size = Sqrt(mean)
        y = Div(stream, size) }"""
    assert (
        run(text, x=f16([100, 700]), w=f16([999, 0], [0, 999])).tolist() == f16([0.2, 1.4]).tolist()
    )


@pytest.mark.parametrize(
    "op",
    ["Gelu", 'Gelu<approximate="tanh">', "com.microsoft.Gelu", "com.microsoft.FastGelu"],
)
def test_gelu_of_the_largest_floats_is_finite(run, op):
    y = run(f"(float[n] x) => (y) {{ y = {op}(x) }}", x=f32(LARGEST, -LARGEST))
    assert y.tolist() == [LARGEST, 0]


@pytest.mark.parametrize(
    ("types", "bases", "exponents", "expected"),
    [
        ("float int64", [-1, -1, -1, -2], [2**24 + 1, 2**63 - 1, -(2**63), 3], [-1, -1, 1, -8]),
        (
            "float int64",
            [-0.5, -2, -0.0],
            [2**53 + 1, 2**53 + 1, -(2**60) - 1],
            [0, -np.inf, -np.inf],
        ),
        ("float int32", [-1, -1], [2**31 - 1, 2**24 + 2], [-1, 1]),
        ("double uint64", [-1, 0.5], [2**64 - 1, 2**63], [-1, 0]),
        ("int64 int64", [7, 2, -1, -1, 5], [70, 64, 65, -3, -1], [7**70 % 2**64, 0, -1, -1, 0]),
        ("int32 int64", [3, 2], [2**40 + 5, 2**32], [pow(3, 2**40 + 5, 2**32), 0]),
        ("int64 uint64", [-1, 2], [2**64 - 1, 2**63], [-1, 0]),
    ],
)
def test_a_power_takes_every_bit_of_an_integer_exponent(run, types, bases, exponents, expected):
    base, exponent = types.split()
    x = np.array(bases, np.float32 if base == "float" else base)
    text = f"({base}[n] x, {exponent}[n] e) => (y) {{ y = Pow(x, e) }}"
    assert run(text, x=x, e=np.array(exponents, exponent)).tolist() == expected


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.5, 0.2, 1.3, 1.05])
def test_aligned_corners_are_those_of_the_result(run, mode, scale):
    text = f"""(float[1, 1, h, w] x) => (y) <float[4] scales = {{1, 1, {scale}, {scale}}}>
        {{ y = Resize<mode="{mode}", coordinate_transformation_mode="align_corners">
               (x, , scales) }}"""
    x = np.random.default_rng(0).standard_normal((1, 1, 7, 13), np.float32)
    assert_allclose(run(text, x=x), in_onnx_runtime(text, x=x), atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("size", [(4, 3), (4, 9)])
def test_scales_that_change_no_size_give_a_copy(run, mode, size):
    text = f"""(float[1, 1, h, w] x) => (y) <float[4] scales = {{1, 1, 1.2, 1.2}}>
        {{ y = Resize<mode="{mode}">(x, , scales) }}"""
    x = np.random.default_rng(0).standard_normal((1, 1, *size), np.float32)
    assert_allclose(run(text, x=x), in_onnx_runtime(text, x=x), atol=1e-5)


@pytest.mark.parametrize(
    "node",
    [
        "y, m = com.microsoft.EmbedLayerNormalization(bad, , table, table, , row, row)",
        "y, m = com.microsoft.EmbedLayerNormalization(good, bad, table, table, table, row, row)",
        "y, m = com.microsoft.EmbedLayerNormalization(good, , table, table, , row, row, , bad)",
        "ids = Cast<to=7>(bad) y = RotaryEmbedding<num_heads=1>(token, table, table, ids)",
        "at = Reshape(bad, one) y = TensorScatter(token, token, at)",
        'at = Reshape(bad, one) y = TensorScatter<mode="circular">(token, token, at)',
    ],
)
def test_a_negative_index_is_refused_where_the_operator_defines_none(run, node):
    text = f"""(int32[1, 1] bad) => (y)
        <int32[1, 1] good = {{0}}, float[2, 2] table = {{1, 2, 3, 5}}, float[2] row = {{1, 2}},
         float[1, 1, 4] token = {{1, 2, 3, 4}}, int64[1] one = {{1}}> {{ {node} }}"""
    assert np.isfinite(run(text, bad=np.array([[0]], np.int32))).all()
    with pytest.raises(pliant.Error, match=r"index -1, .* in the range \[0, "):
        run(text, bad=np.array([[-1]], np.int32))
