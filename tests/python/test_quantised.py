"""Quantised operators, against ONNX Runtime.

Without VNNI its products of u8 by i8 saturate in 16 bits, so i8 weights here have only 7.
"""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnxruntime import quantization

import graphs
import pliant

I4, U4 = ml_dtypes.int4, ml_dtypes.uint4
I8, U8, F32 = np.int8, np.uint8, np.float32
each_sign = pytest.mark.parametrize("dtype", [U8, I8])
random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _same_numbers_in_any_order():
    random.bit_generator.state = np.random.PCG64(0).state


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape).astype(dtype)


def weights(dtype, *shape):
    return np.asarray(integers(dtype, *shape) // (2 if dtype == I8 else 1), dtype)


def floats(*shape, dtype=F32):
    return random.standard_normal(shape).astype(dtype)


def scales(*shape, near=0.05, dtype=F32):
    return random.uniform(near, 2 * near, shape).astype(dtype)


def encoding(dtype, near=0.05):
    middle = 128 if dtype == U8 else 0
    return [scales(near=near), np.array(middle + random.integers(-20, 20), dtype)]


def operand(dtype, *shape):
    return [integers(dtype, *shape), *encoding(dtype)]


def one_node(op, *arrays, fed=(0,), **attributes):
    """A model and its inputs: the arrays at the positions `fed`, with a dynamic first dim."""
    domain, _, op_type = op.replace("ms.", "com.microsoft.").rpartition(".")
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    given = {n: np.asarray(array) for n, array in zip(names, arrays, strict=True) if n}
    feed = {names[i]: given.pop(names[i]) for i in fed}
    model = graphs.model(
        [graphs.node(op_type, names, ["y"], "subject", domain=domain, **attributes)],
        [graphs.value(n, [None, *x.shape[1:]][: x.ndim], x.dtype) for n, x in feed.items()],
        [onnx.ValueInfoProto(name="y")],
        **given,
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feed


def run(model, feed):
    return pliant.compile(model, threads=1).run(feed)["y"]


def by_onnx_runtime(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(["y"], feed)[0]


def assert_close(actual, expected, tolerance=1e-5):
    """Floats to within a share of the largest. An 8-bit value near a tie may round either way."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype in (U8, I8):
        assert_allclose(actual.astype(int), expected.astype(int), rtol=0, atol=1)
        assert np.count_nonzero(actual != expected) <= expected.size // 200
    elif expected.dtype.kind == "i":
        assert_array_equal(actual, expected)
    else:
        bound = tolerance * float(np.abs(expected).max(initial=0))
        assert_allclose(actual.astype(F32), expected.astype(F32), rtol=0, atol=bound)


def check(op, *arrays, tolerance=1e-5, **attributes):
    model, feed = one_node(op, *arrays, **attributes)
    assert_close(run(model, feed), by_onnx_runtime(model, feed), tolerance)


@pytest.mark.parametrize("dtype", [I4, U4, I8, np.uint16])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((7,), {"axis": 0}),
        ((7, 3), {"block_size": 5}),
        ((2, 13), {"axis": 0, "block_size": 4}),
    ],
)
def test_quantize_and_dequantize(dtype, shape, attributes):
    parameters = scales(*shape), integers(dtype, *shape)
    model, feed = one_node("QuantizeLinear", floats(7, 13), *parameters, **attributes)
    model.graph.node[0].output[0] = "q"
    model.graph.node.append(graphs.node("DequantizeLinear", ["q", "x1", "x2"], ["y"], **attributes))
    assert_array_equal(run(model, feed), by_onnx_runtime(model, feed), strict=True)
    check("DequantizeLinear", integers(dtype, 7, 13), *parameters, fed=(1,), **attributes)


@pytest.mark.parametrize("block", [3, 2**40, 2**63 - 1])
def test_blocks_along_a_dynamic_axis(block):
    x = integers(I8, 7, 2)
    scale = scales(-(-7 // block), 2)
    model, feed = one_node("DequantizeLinear", x, scale, fed=(0, 1), axis=0, block_size=block)
    compiled = pliant.compile(model, threads=1)
    assert_array_equal(compiled.run(feed)["y"], x * scale[np.arange(7) // block])
    assert compiled.run({"x0": x[:0], "x1": scale[:0]})["y"].shape == (0, 2)
    with pytest.raises(pliant.Error, match="node 'subject'"):
        compiled.run({"x0": x, "x1": scales(5, 2)})


@pytest.mark.parametrize("scale", [F32(2), F32(4), np.int32(2)])
def test_quantising_what_was_dequantised(scale):
    x = np.arange(0, 256, 2, dtype=U8)
    nodes = [
        graphs.node("DequantizeLinear", ["x", "s", "z"], ["real"]),
        graphs.node("QuantizeLinear", ["real", "t", "z"], ["y"], precision=1),
    ]
    ends = [[graphs.value(name, ["n"], U8)] for name in "xy"]
    model = graphs.model(nodes, *ends, s=F32(2), t=scale, z=U8(4))
    model.opset_import[0].version = 23
    assert_array_equal(run(model, {"x": x}), (x.astype(int) - 4) * 2 // int(scale) + 4)


def test_quantize_and_dequantize_of_com_microsoft():
    check("ms.QuantizeLinear", floats(3, 5), scales(5), integers(np.int16, 5))
    check("ms.DequantizeLinear", integers(I4, 3, 5), scales(3), integers(I4, 3), fed=(1,), axis=0)


@pytest.mark.parametrize("shape", [(5,), (3, 37), (2, 3, 17), (0, 4), (4, 0)])
def test_dynamic_quantization(shape):
    model, feed = one_node("DynamicQuantizeLinear", floats(*shape))
    model.graph.node[0].output[:] = ["q", "scale", "zero"]
    model.graph.node.append(graphs.node("DequantizeLinear", ["q", "scale", "zero"], ["y"]))
    assert_array_equal(run(model, feed), by_onnx_runtime(model, feed), strict=True)


@pytest.mark.parametrize("a_type", [U8, I8])
@pytest.mark.parametrize("b_type", [U8, I8])
def test_integer_products_are_exact_at_the_ends_of_the_range(a_type, b_type):
    def ends(dtype, *shape):
        return random.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), shape)

    a, b, a_zero, b_zero = ends(a_type, 5, 67), ends(b_type, 67, 19), ends(a_type), ends(b_type, 19)
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    for fed in [(0,), (0, 1, 2, 3)]:
        assert_close(run(*one_node("MatMulInteger", a, b, a_zero, b_zero, fed=fed)), expected)


@each_sign
def test_matrix_products(dtype):
    b = [weights(I8, 33, 18), scales(18, near=0.01), weights(I8, 18)]
    bias = integers(np.int16, 18).astype(np.int32)
    y = encoding(dtype, near=0.3)
    check("QLinearMatMul", *operand(dtype, 2, 5, 33), *b, *y)
    check("ms.QGemm", *operand(dtype, 5, 33), *b, bias, *y, alpha=0.7)
    check("ms.QGemm", *operand(dtype, 33, 5), b[0].T, *b[1:], transA=1, transB=1)


@pytest.mark.parametrize(
    ("dtype", "kernel", "attributes"),
    [
        (U8, (5, 6, 3, 3), {"pads": [1, 2, 1, 0], "strides": [2, 1]}),
        (I8, (17, 6, 1, 1), {}),
        (I8, (4, 3, 2, 3), {"group": 2, "dilations": [2, 1], "auto_pad": "VALID"}),
        (U8, (6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_UPPER"}),
        (U8, (5, 6, 3), {"pads": [1, 1], "channels_last": 1}),
    ],
)
def test_convolutions(dtype, kernel, attributes):
    last = "channels_last" in attributes
    x = operand(dtype, *((2, 9, 6) if last else (2, 6, 7, 8)))
    w = [weights(I8, *kernel), scales(kernel[0], near=0.01), np.array(3, I8)]
    bias = integers(np.int16, kernel[0]).astype(np.int32) // 8
    op = "ms.QLinearConv" if last else "QLinearConv"
    check(op, *x, *w, *encoding(dtype, near=0.2), bias, **attributes)


@each_sign
@pytest.mark.parametrize("op", ["ms.QLinearAdd", "ms.QLinearMul"])
def test_binary_layers(dtype, op):
    a, b = operand(dtype, 3, 9, 17), operand(dtype, 9, 1)
    check(op, *a, *b, *encoding(dtype, near=0.2), fed=(0, 3))
    # Many of these are ties, which the odd zero point decides.
    half, one, zero, odd = F32(0.5), F32(1), dtype(0), dtype(3)
    check(op, a[0] // 8, half, zero, b[0] // 16, one, zero, one, odd)


@each_sign
@pytest.mark.parametrize(
    ("op", "near", "attributes"),
    [
        ("Sigmoid", 0.01, {}),
        ("LeakyRelu", 0.05, {"alpha": 0.2}),
        ("Softmax", 0.01, {"opset": 13, "axis": 1}),
        ("Softmax", 0.01, {"opset": 11, "axis": 2}),
        ("GlobalAveragePool", 0.02, {}),
        ("GlobalAveragePool", 0.02, {"channels_last": 1}),
        ("AveragePool", 0.05, {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
        ("AveragePool", 0.05, {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
        (
            "AveragePool",
            0.05,
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1, "channels_last": 1},
        ),
    ],
)
def test_unary_layers(dtype, op, near, attributes):
    check(f"ms.QLinear{op}", *operand(dtype, 2, 6, 5, 7), *encoding(dtype, near), **attributes)


@each_sign
def test_layers_that_move_elements(dtype):
    a, b = operand(dtype, 4, 3, 5), operand(dtype, 4, 1, 5)
    check("ms.QLinearConcat", *a[1:], *a, *b, fed=(2,), axis=-2)
    check("ms.QLinearWhere", floats(3, 5) > 0, *a, *b, *b[1:], fed=(0, 1))
    check("ms.NhwcMaxPool", integers(dtype, 2, 5, 6, 3), kernel_shape=[3, 2], pads=[1, 0, 1, 1])


@each_sign
def test_reduce_mean(dtype):
    """ONNX Runtime describes this operator, but has no kernel for it."""
    (x, scale, zero), y = operand(dtype, 3, 7, 5), encoding(dtype, near=0.1)
    mean = ((x.astype(float) - zero) * scale).mean(axis=1)
    model, feed = one_node("ms.QLinearReduceMean", x, scale, zero, *y, axes=[-2], keepdims=0)
    assert_close(run(model, feed), (np.rint(mean / y[0]) + y[1]).astype(dtype))


def nbits(k=80, n=19, bits=4, block=32, zeros=None, dtype=F32):
    """The inputs and the attributes of a MatMulNBits."""
    blocks = -(-k // block)
    zero_points = {
        None: None,
        "packed": integers(U8, n, -(-blocks * bits // 8)),
        "float": scales(n, blocks, near=2**bits / 3, dtype=dtype),
    }[zeros]
    b = integers(U8, n, blocks, block * bits // 8)
    arrays = [floats(3, 2, k, dtype=dtype), b, scales(n, blocks, dtype=dtype), zero_points]
    return arrays, {"K": k, "N": n, "bits": bits, "block_size": block}


@pytest.mark.parametrize(
    "form",
    [
        {"k": 64},
        {"k": 75, "zeros": "packed"},
        {"k": 5, "block": 256, "zeros": "packed"},
        {"block": 16, "zeros": "float"},
        {"k": 75, "zeros": "float"},
        {"bits": 8},
        {"bits": 8, "zeros": "packed"},
        {"bits": 2, "k": 96},
        {"bits": 2, "k": 96, "zeros": "packed"},
        {"dtype": np.float16, "zeros": "packed"},
    ],
    ids=str,
)
def test_matmul_nbits(form):
    arrays, attributes = nbits(**form)
    bias = floats(19, dtype=arrays[0].dtype)
    tolerance = 2e-3 if "dtype" in form else 1e-5
    check("ms.MatMulNBits", *arrays, None, bias, tolerance=tolerance, **attributes)


def test_matmul_nbits_with_flat_or_fed_parameters_and_in_int8():
    (a, b, scale, zero), attributes = nbits(zeros="packed")
    check("ms.MatMulNBits", a[0, 0], b, scale.ravel(), zero.ravel(), **attributes)
    check("ms.MatMulNBits", a, b, scale, zero, fed=(0, 1, 2, 3), **attributes)
    check("ms.MatMulNBits", a, b, scale, zero, accuracy_level=4, tolerance=2e-2, **attributes)


@pytest.mark.parametrize("zeros", ["packed", "float"])
@pytest.mark.parametrize("order", ["sorted", "shuffled", "uneven", "fed"])
def test_matmul_nbits_with_groups(order, zeros):
    arrays, attributes = nbits(k=96, zeros=zeros)
    groups = np.arange(96) // 32
    if order != "sorted":
        groups = random.integers(0, 3, 96) if order == "uneven" else random.permutation(groups)
    fed = (0, 4) if order == "fed" else (0,)
    arrays.append(groups.astype(np.int32))
    actual = run(*one_node("ms.MatMulNBits", *arrays, fed=fed, **attributes))
    if zeros == "packed":  # Beside a g_idx, ONNX Runtime overlooks any that are not floats.
        arrays[3] = np.stack([arrays[3] & 15, arrays[3] >> 4], 2).reshape(-1, 4)[:, :3].astype(F32)
    assert_close(actual, by_onnx_runtime(*one_node("ms.MatMulNBits", *arrays, **attributes)))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_bytes(bits, has_zeros):
    zeros = integers(U8, 9, -(-3 * bits // 8)) if has_zeros else None
    indices = np.array([[0, 8, -9], [-1, 9, -10]])
    arrays = integers(U8, 9, 5 * bits), indices, scales(9, 3), zeros
    check("ms.GatherBlockQuantized", *arrays, fed=(1,), bits=bits, block_size=16)


@pytest.mark.parametrize(
    ("dtype", "gathered", "blocked"), [(I4, 0, 1), (U4, 1, 0), (I4, 1, 1), (U4, 0, -1)]
)
def test_gather_from_nibbles(dtype, gathered, blocked):
    shape = [19, 35, 3]
    data = integers(dtype, *shape)
    shape[blocked] = -(-shape[blocked] // 16)
    indices = np.array([[0, 18], [-1, 16]], np.int32)
    zeros = integers(dtype, *shape) if gathered else None
    arrays = data, indices, scales(*shape, dtype=np.float16), zeros
    attributes = {"gather_axis": gathered, "quantize_axis": blocked, "block_size": 16}
    check("ms.GatherBlockQuantized", *arrays, fed=(1,), tolerance=1e-3, **attributes)


@pytest.mark.parametrize("dtype", [I4, U4])
def test_nibbles_go_in_and_come_out(dtype):
    x = integers(dtype, 7, 13)
    for fed in [(0,), ()]:
        assert_array_equal(run(*one_node("Transpose", x, fed=fed)), x.T, strict=True)
    assert_array_equal(run(*one_node("Gather", x, [6, 1], fed=(1,))), x[[6, 1]], strict=True)
    numbers = np.arange(-9, 17, dtype=F32)
    assert_array_equal(run(*one_node("CastLike", numbers, x)), numbers.astype(dtype), strict=True)

    model, _ = one_node("Cast", x, to=onnx.TensorProto.INT32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "x0"))
    cast = pliant.compile(model, threads=1)
    dirty = (x.view(U8) | 0x50).view(dtype)
    for feed in [{}, {"x0": dirty}, {"x0": x.astype(int).tolist()}]:
        assert_array_equal(cast.run(feed)["y"], x.astype(np.int32))
    for wrong in [x.astype(I8), x.view(U4 if dtype == I4 else I4), [[0.5] * 13]]:
        with pytest.raises(TypeError, match=f"needs {dtype.__name__}"):
            cast.run({"x0": wrong})
    with pytest.raises(ValueError, match="outside the range"):
        cast.run({"x0": [[16] * 13]})


def refusal(op, *arrays, **attributes):
    with pytest.raises(pliant.Error, match="node 'subject'") as error:
        pliant.compile(one_node(op, *arrays, **attributes)[0])
    return str(error.value)


@pytest.mark.parametrize(
    ("position", "array", "changes", "cause"),
    [
        (0, None, {"bits": 3}, "bits = 3"),
        (0, None, {"block_size": 0}, "block_size = 0"),
        (0, None, {"block_size": 24}, "power of 2"),
        (0, None, {"block_size": 2**62}, "needs size 1 on axis 1 of its input 1"),
        (0, None, {"K": 81}, "K = 81, but an input of 80"),
        (0, None, {"N": -1}, "negative size N"),
        (0, None, {"N": 2**62}, "on axis 0 of its input 1"),
        (0, None, {"accuracy_level": 5}, "accuracy_level = 5"),
        (0, None, {"weight_prepacked": 1}, "layout"),
        (1, np.zeros((19, 3, 15), U8), {}, "needs size 16 on axis 2 of its input 1, but has 15"),
        (1, np.zeros((19, 3, 16), I8), {}, "needs u8"),
        (2, np.ones(56, F32), {}, "needs size 57"),
        (2, np.ones((3, 19), F32), {}, "needs size 19"),
        (3, np.zeros((19, 3), U8), {}, "needs size 2"),
        (3, np.zeros((19, 3), np.float16), {}, "type of its scales"),
        (4, np.zeros(79, np.int32), {}, "79 elements in g_idx"),
        (4, np.full(80, 3, np.int32), {}, "3 in g_idx"),
        (5, np.zeros(18, F32), {}, "needs size 19"),
    ],
)
def test_a_bad_matmul_nbits_is_refused(position, array, changes, cause):
    arrays, attributes = nbits()
    arrays += [None, None]
    if array is not None:
        arrays[position] = array
    assert cause in refusal("ms.MatMulNBits", *arrays, **attributes | changes)


def test_bad_scales_and_blocks_are_refused():
    x, dequantize = integers(I8, 2, 8), "DequantizeLinear"
    assert "needs 1 or 8 scales" in refusal(dequantize, x, scales(7))
    assert "needs rank" in refusal(dequantize, x, scales(2, 8))
    assert "needs one element" in refusal(dequantize, x, scales(), x[0])
    assert "needs size 8" in refusal(dequantize, x, scales(8), x[0, :1])
    assert "one element type" in refusal(dequantize, x, scales(), integers(U8))
    assert "negative block_size" in refusal(dequantize, x, scales(2, 2), block_size=-4)
    assert "needs size 3" in refusal(dequantize, x, scales(2, 2), block_size=3)
    assert "needs size 2" in refusal(
        "QuantizeLinear", floats(2, 8), scales(1, 1), fed=(), block_size=4
    )

    image, y = operand(U8, 1, 2, 4, 4), encoding(U8)
    kernel, zero = weights(I8, 3, 2, 1, 1), I8(0)
    assert "needs 1 or 3 scales" in refusal("QLinearConv", *image, kernel, scales(2), zero, *y)
    bias = np.zeros(2, np.int32)
    assert "needs size 3" in refusal("QLinearConv", *image, kernel, scales(), zero, *y, bias)
    a = operand(U8, 8, 2)
    assert "needs 1 or 8 scales" in refusal("ms.QGemm", *a, x, scales(2), zero)
    assert "cannot broadcast" in refusal("QLinearMatMul", *a, x, scales(2, 8), zero, *y)
    assert "needs one element" in refusal("ms.QLinearAdd", *a, *a, scales(2), y[1])
    assert "lacks its input 6" in refusal("ms.QLinearAdd", *a, *a)
    assert "from its input 5" in refusal("ms.QLinearConcat", *y, *a, *a[:2], axis=0)
    assert "positive" in refusal("ms.QLinearGlobalAveragePool", *image, F32(0), y[1])

    gather, table = "ms.GatherBlockQuantized", [integers(U8, 4, 24), [0]]
    assert "needs size 3" in refusal(gather, *table, scales(4, 2), block_size=16)
    assert "needs size 2" in refusal(gather, *table, scales(4, 3), table[0], block_size=16)
    assert "power of 2" in refusal(gather, *table, scales(4, 6), block_size=8)
    assert "bits = 4" in refusal(gather, integers(I4, 4, 24), [0], scales(4, 1), bits=8)
    assert "8 bits or more" in refusal("Relu", integers(I4, 2))


def small_cnn():
    node = graphs.node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["r1"]),
        node("MaxPool", ["r1"], ["p1"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Pad", ["p1", "pads"], ["padded"]),
        node("Conv", ["padded", "w2"], ["c2"], group=8),
        node("Clip", ["c2", "zero", "six"], ["r2"]),
        node("Add", ["r2", "p1"], ["sum"]),
        node("Resize", ["sum", "", "twice"], ["large"]),
        node("Concat", ["large", "r1"], ["joined"], axis=1),
        node("GlobalAveragePool", ["joined"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w3", "b3"], ["y"], transB=1),
    ]
    return graphs.model(
        nodes,
        [graphs.value("x", ["n", 3, 8, 8])],
        [graphs.value("y", ["n", 10])],
        **{"w1": floats(8, 3, 3, 3) / 4, "b1": floats(8), "w2": floats(8, 1, 3, 3) / 2},
        **{"w3": floats(10, 16), "b3": floats(10), "zero": np.zeros((), F32)},
        **{"six": np.array(6, F32), "twice": np.array([1, 1, 2, 2], F32)},
        pads=np.array([0, 0, 1, 1] * 2),
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(("activations", "per_channel"), [("QUInt8", False), ("QInt8", True)])
def test_what_the_static_quantiser_writes(form, activations, per_channel, tmp_path):
    feed = {"x": floats(3, 3, 8, 8)}
    quantization.quantize_static(
        small_cnn(),
        tmp_path / "model.onnx",
        Calibration(feed),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,
        activation_type=quantization.QuantType[activations],
    )
    model = onnx.load(tmp_path / "model.onnx")
    assert_close(run(model, feed), by_onnx_runtime(model, feed), tolerance=1e-2)


def small_embedder():
    nodes = [
        graphs.node("Gather", ["table", "ids"], ["rows"], "gather"),
        graphs.node("MatMul", ["rows", "w"], ["y"], "matmul"),
    ]
    ids, y = graphs.value("ids", ["n", "length"], np.int64), graphs.value("y", ["n", "length", 18])
    model = graphs.model(nodes, [ids], [y], table=floats(11, 48), w=floats(48, 18))
    return model, {"ids": random.integers(0, 11, (2, 5))}


@pytest.mark.parametrize("per_channel", [False, True])
def test_what_the_dynamic_quantiser_writes(per_channel, tmp_path):
    original, feed = small_embedder()
    path = tmp_path / "model.onnx"
    quantization.quantize_dynamic(original, path, per_channel=per_channel, reduce_range=True)
    model = onnx.load(path)
    assert_close(run(model, feed), by_onnx_runtime(model, feed))
