"""The operators, each at sizes that it meets in text, vision and audio models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from operators.case import Case, Fill, Operand, between, case, chance, constant, real, weight
from parts.harness.pliant_cli import Array

Cases = Iterator[Case]

TEXT, IMAGE = "4 128 768!", "1 64! 160 160"
POSITIVE, UNIT, BYTES = between(0.1, 8), between(-0.99, 0.99), between(0, 256, np.uint8)


def numbers(shape: str, end: int, dtype: type = np.int64) -> Operand:
    return Operand(shape, between(0, end, dtype))


def elementwise() -> Cases:
    anywhere = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
        IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
        Softsign Tanh ThresholdedRelu Dropout Identity com.microsoft.Gelu com.microsoft.FastGelu
        com.microsoft.QuickGelu"""
    binary = "Add Sub Mul Div Min Max Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual"
    domains = [(anywhere, between(-6, 6)), ("Log Reciprocal Sqrt", POSITIVE)]
    domains += [("Acos Asin Atanh Tan", UNIT), ("Acosh", between(1, 9))]
    for shape in TEXT, IMAGE:
        for names, fill in domains:
            yield from (case(op, Operand(shape, fill)) for op in names.split())
        yield from (case(op, shape, shape) for op in binary.split())
        yield case("Clip", shape, real(0), real(6))
        yield case("Where", Operand(shape, chance(0.5)), shape, shape)
        yield from (case("Pow", Operand(shape, POSITIVE), real(y)) for y in (2, 3, 0.5, 0.3))
        yield case("Mod", shape, real(0.7), fmod=1)
        yield from (case("Cast", shape, to=to) for to in (TensorProto.INT64, TensorProto.FLOAT16))
    yield from (case(op, TEXT, other) for op in ("Add", "Div") for other in ("768!", "4 128 1!"))
    yield from (case(op, IMAGE, weight("64 1 1")) for op in ("Mul", "PRelu"))
    yield case("Mul", "1 640 640 3!", weight("3"))
    yield case("Mul", "200000 2!", "200000 1!")
    yield case("Sin", Operand(TEXT, between(0, 30000)))
    yield case("Cast", Operand(IMAGE, BYTES), to=TensorProto.FLOAT)
    yield case("com.microsoft.BiasGelu", TEXT, weight("768"))
    truths = Operand("8 512 512", chance(0.5))
    yield from (case(op, truths, truths) for op in ("And", "Or", "Xor"))
    yield case("Not", truths)
    whole = numbers(TEXT, 1000)
    yield from (case(op, whole, whole) for op in ("Add", "BitwiseAnd", "BitwiseOr", "BitwiseXor"))
    yield from (case(op, whole, constant(7)) for op in ("Div", "Mod"))
    yield case("BitwiseNot", whole)
    yield case("BitShift", numbers(TEXT, 1000, np.uint32), constant(3, np.uint32), direction="LEFT")
    yield case("BitCast", IMAGE, to=TensorProto.INT32, opset=26)


def reductions() -> Cases:
    places = [(TEXT, [2]), (TEXT, [1]), (IMAGE, [2, 3]), (IMAGE, [1]), ("100000 4!", [1])]
    places += [("100000 4!", [0]), (TEXT, [0, 1, 2])]
    for shape, axes in places:
        for kind in "Sum", "Mean", "Max":
            yield case(f"Reduce{kind}", shape, constant(axes), tolerance=1e-3)
    for shape, axes in places[:2]:
        for kind in "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare":
            yield case(f"Reduce{kind}", Operand(shape, between(0.9, 1.1)), constant(axes))
    for shape, axis in (TEXT, 2), ("1 151936!", 1), ("1 21! 256 256", 1), ("100000 2!", 1):
        yield from (case(op, shape, axis=axis) for op in ("ArgMax", "Softmax", "LogSoftmax"))
        yield case("CumSum", shape, constant(axis))
    yield from (case(op, TEXT, axis=2) for op in ("ArgMin", "Hardmax", "LpNormalization"))
    yield case("Softmax", "1 12! 512 512")
    yield case("CumSum", "1 48000 9!", constant(1))
    yield case("CumProd", Operand(TEXT, between(0.9, 1.1)), constant(1), opset=26)
    for shape, k in ("1 151936!", 50), ("1 8400", 300), ("64 1000!", 5), ("1 20000", 20000):
        yield case("TopK", shape, constant([k]), outputs=2)
    yield case("TopK", "1 21! 128 128", constant([1]), axis=1, outputs=2)
    yield case("Unique", numbers("50000", 3000), outputs=4)
    yield case("Unique", numbers("5000 3!", 12), axis=0, outputs=4)
    yield from (case("NonZero", Operand("512 512", chance(p))) for p in (0.01, 0.5))
    yield case("Compress", "20000 64!", Operand("20000", chance(0.3)), axis=0)
    yield case("Det", Operand("1000 4! 4!", UNIT))
    yield case("Det", Operand("8 32! 32!", UNIT), tolerance=1e-3)


def norms() -> Cases:
    row, channel = weight("768"), weight("64", POSITIVE)
    yield case("LayerNormalization", TEXT, row, row)
    yield case("LayerNormalization", "1 6400 32!", weight("32"), weight("32"))
    yield case("RMSNormalization", TEXT, row, opset=23)
    yield case("com.microsoft.SkipLayerNormalization", TEXT, TEXT, row, row)
    for shape in IMAGE, "8 64! 14 14", "1 64! 4000":
        yield case("BatchNormalization", shape, *[channel] * 4)
        yield case("InstanceNormalization", shape, channel, channel)
        yield case("GroupNormalization", shape, channel, channel, num_groups=8)
    yield case("LRN", "1 96! 55 55", size=5)
    yield case("MeanVarianceNormalization", IMAGE)


def products() -> Cases:
    for rows, depth, columns in (1, 768, 3072), (128, 768, 768), (20000, 16, 16), (4000, 256, 1):
        yield case("MatMul", f"{rows} {depth}!", weight(f"{depth} {columns}"))
    yield case("MatMul", "12 128 64!", "12 64! 128")
    yield case("MatMul", "5000 4! 4!", "5000 4! 1!")
    yield case("MatMul", weight("80 257"), "1 257! 1000")
    yield case("MatMul", "512 512", "512 512")
    yield case("Gemm", "32 2048!", weight("1000 2048"), weight("1000"), transB=1)
    yield case("Einsum", "1 100 256!", "1 256! 64 64", equation="bqc,bchw->bqhw")
    yield case("Einsum", "2 128 12! 64!", "2 128 12! 64!", equation="bihd,bjhd->bhij")
    yield case("Attention", *["1 12! 256 64!"] * 3, opset=23)
    yield case("RotaryEmbedding", "1 12! 256 64!", "1 256 32!", "1 256 32!", opset=23)
    yield case("com.microsoft.CDist", "500 128!", "400 128!", metric="sqeuclidean")
    yield case("DynamicQuantizeLinear", TEXT, outputs=3, tolerance=0.005)
    yield case("QuantizeLinear", IMAGE, real(0.05), constant(128, np.uint8), tolerance=0.005)
    yield case("DequantizeLinear", Operand(IMAGE, BYTES), real(0.05), constant(128, np.uint8))
    yield case(
        "MatMulInteger", Operand("128 768!", BYTES), weight("768 768", between(-63, 64, np.int8))
    )


def convolutions() -> Cases:
    def conv(shape: str, kernel: str, stride: int = 1, dilation: int = 1, op: str = "Conv") -> Case:
        """`kernel` is the weights' shape. Sizes stay the same at stride 1."""
        first, second, *taps = map(int, kernel.split())
        groups = Operand(shape).sizes()[1] // second if op == "Conv" else 1
        if op != "Conv" and second == 1 and stride == 2:
            groups = first
        pads = [dilation * (size - 1) // 2 for size in taps] * 2
        sizes: dict[str, Any] = {
            "strides": [stride] * len(taps),
            "dilations": [dilation] * len(taps),
        }
        return case(op, shape, weight(kernel), group=groups, pads=pads, **sizes)

    yield conv("1 3! 224 224", "32 3 3 3", 2)
    yield conv("1 3! 224 224", "64 3 7 7", 2)
    yield conv("1 3! 224 224", "384 3 16 16", 16)
    yield from (conv(f"1 {c}! {n} {n}", f"{c} {c} 3 3") for c, n in ((16, 160), (64, 56), (512, 7)))
    yield from (
        conv(f"1 {c}! {n} {n}", f"{m} {c} 1 1") for c, n, m in ((16, 112, 96), (960, 7, 160))
    )
    yield conv("1 32! 160 160", "1 32 3 3")
    yield conv("1 128! 56 56", "128 4 3 3")
    for c, n, k, stride in (
        (32, 112, 3, 1),
        (96, 112, 3, 2),
        (240, 28, 5, 1),
        (96, 56, 7, 1),
        (3, 256, 5, 1),
    ):
        yield conv(f"1 {c}! {n} {n}", f"{c} 1 {k} {k}", stride)
    yield conv("1 256! 500", "256 1 31")
    yield conv("1 1! 80000", "512 1 10", 5)
    yield conv("1 1! 48000", "1 1 41", 3)
    yield conv("1 128! 4000", "128 128 7", dilation=3)
    yield conv("1 32! 40000", "1 32 7")
    yield conv("1 16! 16 32 32", "32 16 3 3 3")
    for shape, kernel, stride in [
        ("1 64! 80 80", "64 64 2 2", 2),
        ("1 128! 32 32", "128 64 3 3", 2),
        ("1 24! 160 160", "24 1 4 4", 4),
        ("1 256! 200", "256 128 16", 8),
        ("1 402! 100", "402 1 400", 160),
        ("1 22! 8000", "22 1 20", 5),
        ("1 512! 300", "512 1 3", 2),
    ]:
        yield conv(shape, kernel, stride, op="ConvTranspose")
    offsets = Operand("1 18! 40 40", between(-2, 2))
    yield case("DeformConv", "1 64! 40 40", weight("64 64 3 3"), offsets, pads=[1] * 4)


def pools() -> Cases:
    windows = [
        (IMAGE, 2, 2, 0),
        (IMAGE, 3, 2, 1),
        ("1 256! 20 20", 5, 1, 2),
        ("1 256! 20 20", 13, 1, 6),
    ]
    windows += [("1 1! 480 640", 9, 1, 4), ("1 512! 64 64", 32, 32, 0), ("1 128! 4000", 101, 1, 50)]
    for shape, size, stride, pad in windows:
        rank = len(shape.split()) - 2
        sizes: dict[str, Any] = {
            "kernel_shape": [size] * rank,
            "strides": [stride] * rank,
            "pads": [pad] * 2 * rank,
        }
        yield from (case(op, shape, **sizes) for op in ("MaxPool", "AveragePool"))
    halves: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield case("LpPool", IMAGE, **halves)
    yield case("MaxPool", IMAGE, **halves, outputs=2)
    spread = Operand("1 64! 80 80", lambda _, shape: 4 * np.arange(np.prod(shape)).reshape(shape))
    yield case("MaxUnpool", "1 64! 80 80", spread, **halves)
    for op in "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool":
        yield from (case(op, shape) for shape in (IMAGE, "8 2048! 7 7"))
    yield case("Col2Im", "1 576! 3136", constant([56, 56]), constant([3, 3]), pads=[1] * 4)


def boxes(size: float) -> Fill:
    def fill(random: np.random.Generator, shape: Sequence[int]) -> Array:
        corner = random.uniform(0, 0.8 * size, (*shape[:-1], 2))
        extent = random.uniform(0.05 * size, 0.2 * size, corner.shape)
        return np.concatenate([corner, corner + extent], -1).astype(np.float32)

    return fill


def sampling() -> Cases:
    for shape, scale in ("1 128! 40 40", 2), ("1 3! 720 1280", 0.5), ("1 21! 64 64", 8):
        for mode in "nearest", "linear", "cubic":
            yield case("Resize", shape, None, real([1, 1, scale, scale]), mode=mode)
    yield case("Resize", "1 3! 720 1280", None, real([1, 1, 0.3, 0.3]), mode="linear", antialias=1)
    yield case("Resize", "1 9! 400", None, real([1, 1, 300]), mode="linear")
    for shape, grid in ("1 3! 256 256", "1 256 256 2!"), ("8 32! 40 40", "8 300 4 2!"):
        for mode in "linear", "nearest", "cubic":
            yield case("GridSample", shape, Operand(grid, between(-1.1, 1.1)), mode=mode)
    yield case("AffineGrid", "4 2! 3!", constant([4, 3, 224, 224]))
    regions, images = Operand("100 4!", boxes(50)), numbers("100", 1)
    for ratio in 2, 0:
        bins: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        yield case("RoiAlign", "1 256! 50 50", regions, images, **bins)
    numbered = Operand("100 5!", lambda r, _: np.pad(regions.fill(r, [100, 4]), [(0, 0), (1, 0)]))
    yield case("MaxRoiPool", "1 256! 50 50", numbered, pooled_shape=[7, 7])
    for count, classes, most, least in (
        (8400, 80, 100, 0.995),
        (5000, 1, 1000, 0),
        (20000, 1, 100, 0.5),
    ):
        found = Operand(f"1 {count} 4!", boxes(640))
        scores = Operand(f"1 {classes}! {count}", between(0, 1))
        yield case("NonMaxSuppression", found, scores, constant([most]), real([0.5]), real([least]))


def movement() -> Cases:
    for shape, order in [
        (IMAGE, [0, 2, 3, 1]),
        ("1 640 640 3!", [0, 3, 1, 2]),
        ("1 3! 640 640", [0, 2, 3, 1]),
        ("4 128 12! 64!", [0, 2, 1, 3]),
        ("1 84! 8400", [0, 2, 1]),
    ]:
        yield case("Transpose", shape, perm=order)
    yield from (
        case("Concat", x, x, axis=axis) for x, axis in ((IMAGE, 1), (TEXT, 2), ("100000 2!", 1))
    )
    yield from (
        case("Split", x, axis=axis, num_outputs=2, outputs=2)
        for x, axis in ((IMAGE, 1), (TEXT, 2), ("100000 4!", 1))
    )
    yield case("Slice", TEXT, constant([1]), constant([2**62]), constant([1]))
    yield case("Slice", "1 3! 640 640", *map(constant, ([0, 1], [2**62] * 2, [2, 3], [2, 2])))
    yield case("Slice", TEXT, *map(constant, ([-1], [-(2**62)], [2], [-1])))
    for mode in "constant", "reflect", "edge":
        yield case("Pad", IMAGE, constant([0, 0, 1, 1] * 2), mode=mode)
    yield case("Pad", "1 480000", constant([0, 200] * 2), mode="reflect")
    yield case("CenterCropPad", IMAGE, constant([128, 192]), axes=[2, 3])
    yield case("Expand", "4 1! 1! 256", constant([1, 12, 256, 1]))
    yield from (case("Tile", "1 100 256!", constant(r)) for r in ([16, 1, 1], [1, 1, 16]))
    yield case("DepthToSpace", IMAGE, blocksize=2, mode="CRD")
    yield case("SpaceToDepth", IMAGE, blocksize=2)
    yield from (case(op, IMAGE, constant([0])) for op in ("Squeeze", "Unsqueeze"))
    yield case("Reshape", IMAGE, constant([1, 64, -1]))
    yield case("Flatten", IMAGE)
    yield case("Trilu", "12 256 256")
    yield case("EyeLike", "1024 1024")
    yield case("ConstantOfShape", Operand("2!", lambda _, __: constant([1024, 1024])))
    yield case("Range", constant(0), Operand("", lambda _, __: constant(500000)), constant(1))
    yield case("OneHot", numbers("4 128", 1000), constant(1000), real([0, 1]))
    yield case("ReverseSequence", "128 8 512!", numbers("8", 128))
    yield case("Gather", weight("30000 768"), numbers("4 128", 30000))
    yield case("Gather", TEXT, numbers("300", 768), axis=2)
    yield case("GatherElements", TEXT, numbers(TEXT, 768), axis=2)
    yield case("GatherElements", "1 8400 256!", numbers("1 300 256!", 8400), axis=1)
    yield case("GatherND", "160 160 64!", numbers("8000 2!", 160))
    yield case("GatherND", "512 512", numbers("50000 2!", 512))
    distinct = Operand("2000 1!", lambda random, _: random.permutation(4000)[:2000, None])
    yield case("ScatterND", "4000 256!", distinct, "2000 256!")
    yield case("ScatterND", "4000 256!", distinct, "2000 256!", reduction="add")
    yield case(
        "ScatterElements", "4000 64!", numbers("8000 64!", 4000), "8000 64!", reduction="add"
    )
    yield case("TensorScatter", "1 8! 2048 64!", "1 8! 1 64!", numbers("1", 2000), opset=24)


def over_time() -> Cases:
    for op, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        for steps, batch, size, ways in (
            (200, 1, 64, 1),
            (100, 1, 256, 2),
            (50, 16, 256, 1),
            (1, 1, 1024, 1),
        ):
            matrix = weight(f"{ways} {gates * size} {size}", between(-0.05, 0.05))
            layer: dict[str, Any] = {
                "hidden_size": size,
                "direction": ["forward", "bidirectional"][ways - 1],
            }
            bias = weight(f"{ways} {2 * gates * size}")
            yield case(op, f"{steps} {batch} {size}!", matrix, matrix, bias, **layer, outputs=2)
    for size, hop in (400, 160), (512, 128), (2048, 512), (20, 5):
        window = weight(str(size), between(0, 1))
        yield case("STFT", "1 48000 1!", constant(hop), window, constant(size), tolerance=1e-3)
    for shape in (
        "200 512! 1!",
        "64 1024! 2!",
        "1 65536! 2!",
        "16 997! 1!",
        "1 16384 2!",
        "8 3000 1!",
    ):
        yield case("DFT", shape, tolerance=1e-3)
    long = Operand("", lambda _, __: constant(48000))
    yield from (case(f"{name}Window", long) for name in ("Hann", "Hamming", "Blackman"))
    bands = Operand("", lambda _, __: constant(128))
    yield case("MelWeightMatrix", bands, constant(4096), constant(44100), real(20), real(20000))
    state, step, total = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "abc")
    add = helper.make_node("Add", ["a", "b"], ["c"])
    yield case(
        "Scan",
        "256!",
        "1000 256!",
        num_scan_inputs=1,
        body=helper.make_graph([add], "body", [state, step], [total]),
    )


def random_and_losses() -> Cases:
    for op in "RandomNormalLike", "RandomUniformLike":
        yield case(op, "1 192! 400", tolerance=None)
    yield case("Bernoulli", Operand(TEXT, between(0, 1)), tolerance=None)
    yield case("Multinomial", "4 50000!", tolerance=None)
    yield case("Multinomial", "4 1000!", sample_size=1000, tolerance=None)
    for op in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield case(op, "256 5000!", numbers("256", 5000))


def all_cases() -> Cases:
    groups = elementwise, reductions, norms, products, convolutions, pools, sampling, movement
    for group in *groups, over_time, random_and_losses:
        yield from group()
