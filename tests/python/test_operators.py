"""Operators at dynamic sizes and with the attributes that ONNX's own tests leave out."""

import numpy as np
import pytest

import pliant
from peer import RANDOM, agrees, by_name, expect_close, floats, ints, parse

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "more"),
    [
        ("RNN", ""),
        ("GRU", ""),
        ("GRU", ", linear_before_reset=1, clip=0.7"),
        ("LSTM", ", clip=0.9"),
    ],
)
def test_recurrent_layers_with_lengths_and_states(op, more, direction):
    ways, units = 2 if direction == "bidirectional" else 1, GATES[op] * 5
    weights = {
        "w": floats(ways, units, 3),
        "r": floats(ways, units, 5),
        "b": floats(ways, 2 * units),
    }
    rest = ", h, p" if op == "LSTM" else ""
    model = parse(
        f"""(float[t,n,3] x, int32[n] lengths, float[{ways},n,5] h) => (float[] y, float[] last) {{
          y, last = {op}<hidden_size=5, direction="{direction}"{more}>(x, w, r, b, lengths, h{rest})
        }}""",
        **weights,
        **({"p": floats(ways, 15)} if op == "LSTM" else {}),
    )
    lengths = [ints(6, 2, 0, 5, dtype=np.int32), ints(1, dtype=np.int32)]
    agrees(model, *[(floats(n.max(), len(n), 3), n, floats(ways, len(n), 5)) for n in lengths])


def test_an_lstm_takes_other_activations_and_coupled_gates():
    model = parse(
        """(float[t,n,3] x) => (float[] y, float[] h, float[] c) {
          y, h, c = LSTM<hidden_size=4, input_forget=1, activation_alpha=[0.3, 0.1],
                         activation_beta=[0.4], activations=["HardSigmoid", "LeakyRelu", "Softsign"]
                        >(x, w, r)
        }""",
        w=floats(1, 16, 3),
        r=floats(1, 16, 4),
    )
    agrees(model, [floats(7, 2, 3)])


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm(per_channel):
    shape = (2, 64) if per_channel else (2,)
    model = parse(
        """(float[t,n,16] x) => (float[] y) {
          y = com.microsoft.DynamicQuantizeLSTM<hidden_size=16, direction="bidirectional">(
              x, w, w, b, "", "", "", "", scale, zero, scale, zero)
        }""",
        w=RANDOM.integers(-60, 60, (2, 16, 64), np.int8),
        b=floats(2, 128),
        scale=RANDOM.uniform(0.002, 0.004, shape).astype(np.float32),
        zero=np.zeros(shape, np.int8),
    )
    agrees(model, [floats(9, 1, 16)], [floats(4, 3, 16)], tolerance=2e-3)


@pytest.mark.parametrize("length", [1, 2, 15, 256, 400, 521, 1042, 4096, 3 * 5 * 7 * 11 * 13, "n"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fourier_transforms_of_any_length(length, dtype):
    name = "float" if dtype == np.float32 else "double"
    model = parse(
        f"""({name}[b,{length},2] z, {name}[b,{length},1] x)
        => ({name}[] all, {name}[] half, {name}[] back) {{
          all = DFT(z)
          half = DFT<onesided=1>(x)
          back = DFT<inverse=1>(z)
        }}"""
    )
    session = pliant.InferenceSession(model.SerializeToString())
    for n in [1, 2, 7, 64, 1000] if length == "n" else [length]:
        z, x = floats(3, n, 2).astype(dtype), floats(3, n, 1).astype(dtype)
        wide = z[..., 0].astype(float) + 1j * z[..., 1]
        wanted = np.fft.fft(wide), np.fft.rfft(x[..., 0].astype(float)), np.fft.ifft(wide)
        expect_close(
            session.run(None, {"z": z, "x": x}),
            [np.stack([y.real, y.imag], -1).astype(dtype) for y in wanted],
            2e-6 if dtype == np.float32 else 1e-13,
        )


@pytest.mark.parametrize(("length", "step"), [(400, 160), (20, 5)])
def test_a_short_time_transform(length, step):
    model = parse(
        "(float[b,n] x) => (float[] y) { y = STFT(x, step, window, length) }",
        step=np.int64(step),
        window=floats(length),
        length=np.int64(length),
    )
    agrees(model, [floats(2, 1000)], [floats(1, length)], tolerance=1e-4)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample(mode, padding, aligned):
    model = parse(
        f"""(float[n,c,h,w] x, float[n,a,b,2] grid) => (float[] y) {{
          y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned}>(x, grid)
        }}"""
    )
    agrees(
        model,
        [floats(2, 3, 5, 7), 2 * floats(2, 9, 4, 2)],
        [floats(1, 1, 2, 2), floats(1, 1, 1, 2)],
    )


def boxes(*shape, size=20):
    corners = RANDOM.uniform(-2, size, (*shape, 2))
    return np.concatenate(
        [corners, corners + RANDOM.uniform(0, size / 2, corners.shape)], -1
    ).astype(np.float32)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    model = parse(
        f"""(float[b,n,4] boxes, float[b,c,n] scores, int64 most, float overlap, float least)
        => (int64[] y) {{
          y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap, least)
        }}"""
    )
    sizes = [
        (2, 3, 200, 1000, 0.3, -9),
        (1, 2, 50, 3, 0, 0.5),
        (1, 1, 9, 0, 0.5, 0),
        (1, 2, 5, 9, 0.5, 9),
    ]
    agrees(
        model,
        *[
            (boxes(b, n), floats(b, c, n).round(1), most, *np.float32(limits))
            for b, c, n, most, *limits in sizes
        ],
    )


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("pixels", ["half_pixel", "output_half_pixel"])
def test_roi_align(pixels, mode, ratio):
    model = parse(
        f"""(float[n,c,h,w] x, float[r,4] boxes, int64[r] images) => (float[] y) {{
          y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, sampling_ratio={ratio},
                       mode="{mode}", coordinate_transformation_mode="{pixels}">(x, boxes, images)
        }}"""
    )
    agrees(model, [floats(2, 19, 10, 12), boxes(30), RANDOM.integers(0, 2, 30)])


@pytest.mark.parametrize(
    ("attributes", "kernel"),
    [
        ("strides=[3, 2], pads=[1, 0, 2, 1], output_padding=[1, 1]", (4, 3, 7, 3)),
        ("strides=[2, 3], dilations=[2, 2], group=2", (4, 3, 3, 2)),
        ("strides=[5, 1], dilations=[1, 3], group=4", (4, 1, 3, 2)),
        ("strides=[2, 2], group=4", (4, 2, 4, 2)),
        ("dilations=[2, 3]", (4, 3, 2, 2)),
    ],
)
def test_a_transposed_convolution_whatever_its_stride(attributes, kernel):
    model = parse(
        f"(float[n,4,h,w] x) => (float[] y) {{ y = ConvTranspose<{attributes}>(x, k) }}",
        k=floats(*kernel),
    )
    spoilt = floats(1, 4, 6, 5)
    spoilt[0, 1, 2, 3] = np.inf  # It must reach only the results that it is a term of.
    agrees(model, [floats(2, 4, 5, 3)], [floats(1, 4, 1, 1)], [spoilt])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("more", ["strides=[1]", "strides=[3]", "strides=[2], ceil_mode=1"])
def test_a_pool_of_too_short_an_input(op, more):
    model = parse(f"(float[1,2,n] x) => (float[] y) {{ y = {op}<kernel_shape=[5], {more}>(x) }}")
    shortest = {"1": 4, "2": 2, "3": 1}[more[9]]
    agrees(model, *[[floats(1, 2, n)] for n in range(12, shortest - 1, -1)])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("channels", [1, 20])
def test_a_pool_with_large_windows(op, channels):
    model = parse(
        f"""(float[1,{channels},h,w] x) => (float[] y) {{
          y = {op}<kernel_shape=[9, 37], strides=[2, 1], pads=[4, 3, 1, 18], ceil_mode=1>(x)
        }}"""
    )
    agrees(model, [floats(1, channels, 21, 70)], [floats(1, channels, 4, 16)])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_keeps_ties_in_order(dtype, largest):
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    model = parse(
        f"({name}[r,n] x, int64[1] k) => ({name}[] v, int64[] i)"
        f"{{ v, i = TopK<largest={largest}>(x, k) }}"
    )
    session = pliant.InferenceSession(model.SerializeToString())
    for x in (20 * floats(3, 1000)).round(), np.arange(1000.0)[None], np.zeros((1, 1000)):
        for k in 0, 1, 7, 490, 999, 1000:
            order = np.argsort(-x if largest else x, kind="stable")[:, :k]
            wanted = np.take_along_axis(x, order, 1).astype(dtype)
            expect_close(
                session.run(None, {"x": x.astype(dtype), "k": ints(k)}), [wanted, order], 0
            )


@pytest.mark.parametrize("attributes", ["sorted=0", "sorted=1", "axis=1", "axis=0, sorted=0"])
def test_unique(attributes):
    model = parse(
        f"(int64[a,b] x) => (int64[] y, int64[] i, int64[] j, int64[] n)"
        f"{{ y, i, j, n = Unique<{attributes}>(x) }}"
    )
    agrees(model, *[[RANDOM.integers(-1, 2, shape)] for shape in [(40, 2), (2, 40), (1, 1)]])


def test_half_floats_as_bits():
    bits = np.arange(2**16, dtype=np.uint16)
    model = parse(
        "(uint16[n] x) => (float16[] y, uint16[] back)"
        "{ y = BitCast<to=10>(x) back = BitCast<to=4>(y) }",
        26,
    )
    y, back = pliant.InferenceSession(model.SerializeToString()).run(None, {"x": bits})
    np.testing.assert_array_equal(y, bits.view(np.float16))
    np.testing.assert_array_equal(back[~np.isnan(y)], bits[~np.isnan(y)])


IMAGE = floats(2, 4, 6, 5)
OTHERS = [
    ("LRN<size=3, alpha=0.1, beta=0.6>", 21, [IMAGE]),
    ("Hardmax<axis=2>", 11, [IMAGE]),
    ("Det", 21, [floats(3, 2, 6, 6)]),
    ("Det", 21, [np.ones((3, 3), np.float32)]),
    ("NonZero", 21, [np.float32(2)]),
    ("MeanVarianceNormalization<across_channels=1>", 8, [IMAGE]),
    ("BatchNormalization<spatial=0>", 7, [IMAGE, *np.abs(floats(4, 4, 6, 5))]),
    ("Conv", 21, [floats(1, 2, 3, 4, 3, 4), floats(3, 2, 2, 2, 2, 2)]),
    (
        "MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.3>",
        21,
        [IMAGE, np.pad(boxes(9), [(0, 0), (1, 0)], constant_values=1)],
    ),
    (
        "DeformConv<group=2, offset_group=2, pads=[1, 0, 0, 1], strides=[2, 1]>",
        22,
        [IMAGE, floats(6, 2, 2, 3), floats(2, 24, 3, 4), floats(6), floats(2, 12, 3, 4)],
    ),
    (
        "Col2Im<strides=[2, 1], dilations=[2, 2], pads=[1, 0, 0, 1]>",
        21,
        [floats(2, 12, 9), ints(6, 6), ints(2, 3)],
    ),
    ("ReverseSequence<batch_axis=0, time_axis=1>", 21, [IMAGE, ints(3, 1)]),
    ("MelWeightMatrix", 21, [40, 400, 16000, np.float32(0), np.float32(8000)]),
    ("Affine<alpha=2.0, beta=3.0>", 9, [IMAGE]),
    ("ScaledTanh<alpha=2.0, beta=3.0>", 9, [IMAGE]),
    ("ParametricSoftplus<alpha=2.0, beta=3.0>", 9, [IMAGE]),
    ("Scale<scale=2.0>", 9, [IMAGE]),
    ("ImageScaler<scale=2.0, bias=[1.0, 2.0, 3.0, 4.0]>", 9, [IMAGE]),
    ("Crop<border=[1, 2, 0, 1]>", 9, [IMAGE]),
    ("DynamicSlice", 9, [IMAGE, ints(1), ints(3), ints(2)]),
    ("com.microsoft.Inverse", 21, [floats(3, 5, 5) + 3 * np.eye(5, dtype=np.float32)]),
    ('com.microsoft.CDist<metric="euclidean">', 21, [floats(7, 5), floats(3, 5)]),
    (
        "com.microsoft.CropAndResize<extrapolation_value=7.0>",
        21,
        [IMAGE, np.abs(boxes(2) / 20), ints(1, 0, dtype=np.int32), ints(3, 4, dtype=np.int32)],
    ),
    ("com.microsoft.ExpandDims", 21, [IMAGE, np.int32(-2)]),
    ("com.microsoft.GatherND", 21, [IMAGE, ints([1, 2], [0, 3])]),
    ("com.microsoft.GridSample", 21, [IMAGE, floats(2, 3, 3, 2)]),
    ("com.microsoft.MatMulInteger16", 21, [RANDOM.integers(-999, 999, (4, 4), np.int16)] * 2),
    ("com.microsoft.Range", 21, [3, 9]),
    ("com.microsoft.TransposeMatMul<transB=1>", 21, [IMAGE, IMAGE]),
    ("com.microsoft.Trilu<upper=0>", 21, [IMAGE]),
    ("com.microsoft.Unique", 21, [floats(30).round()]),
    *[
        (
            f"com.microsoft.MatMulBnb4<K=24, N=3, block_size=16, quant_type={kind}>",
            21,
            [floats(2, 24), RANDOM.integers(0, 256, 36, np.uint8), floats(5)],
        )
        for kind in (0, 1)
    ],
]


@pytest.mark.parametrize(("op", "opset", "inputs"), OTHERS, ids=[op for op, *_ in OTHERS])
def test_other_operators(op, opset, inputs):
    inputs = [np.asarray(x) for x in inputs]
    names = [f"x{i}" for i in range(len(inputs))]
    declared = [
        f"{x.dtype.name.replace('float32', 'float')}"
        f"{'[' + ','.join('?' * x.ndim) + ']' if x.ndim else ''} {name}"
        for name, x in zip(names, inputs, strict=True)
    ]
    results = "y, j, n" if "Unique" in op else "y"
    model = parse(
        f"({', '.join(declared)}) => (y) {{ {results} = {op}({', '.join(names)}) }}", opset
    )
    agrees(model, inputs)


@pytest.mark.parametrize(
    ("graph", "call", "cause"),
    [
        (
            '(float[t,1,2] x, int32[1] n) => (y) { y = RNN<hidden_size=2>(x, w, w, "", n) }',
            [floats(3, 1, 2), ints(4, dtype=np.int32)],
            r"\(RNN\) reads index 4",
        ),
        (
            '(float[1,n,1] x, int64 n) => (y) { y = STFT(x, n, "", n) }',
            [floats(1, 3, 1), 4],
            "frames of 4, which do not fit a signal of 3",
        ),
        ("(float[a,b] x) => (y) { y = Det(x) }", [floats(2, 3)], "needs square matrices"),
        (
            "(float[1,1,2] x, int64[1,1,2] i) => (y) { y = MaxUnpool<kernel_shape=[2]>(x, i) }",
            [floats(1, 1, 2), ints([[0, 3]])],
            "reads index 3",
        ),
    ],
)
def test_an_invalid_call_names_its_cause(graph, call, cause):
    model = parse(graph, w=floats(1, 2, 2))
    with pytest.raises(pliant.InvalidArgumentError, match=cause):
        pliant.InferenceSession(model.SerializeToString()).run(None, by_name(model, call))


@pytest.mark.parametrize("between", [False, True], ids=["alone", "between others"])
@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((8, 1, 3, 3), "group=8, pads=[1,1,1,1]"),
        ((8, 1, 5, 3), "group=8, pads=[0,2,3,1], strides=[2,3], dilations=[1,2]"),
        ((16, 1, 3, 3), "group=8, pads=[1,1,1,1]"),
        ((8, 4, 3, 3), "group=2, pads=[1,1,1,1], strides=[2,2]"),
        ((1, 8, 3, 2), "pads=[1,0,1,1]"),
        ((20, 8, 3, 3), "pads=[1,1,1,1]"),
    ],
)
def test_convolutions_with_few_channels_in_a_group(kernel, attributes, between):
    own = f"Conv<{attributes}>"
    nodes = f"a = Conv(x, before) b = {own}(a, w) c = Relu(b) y = Conv(c, after)"
    model = parse(
        f"(float[n,8,h,v] x) => (y) {{ {nodes if between else f'b = {own}(x, w) y = Relu(b)'} }}",
        w=floats(*kernel),
        before=floats(8, 8, 1, 1),
        after=floats(5, kernel[0], 1, 1),
    )
    agrees(model, [floats(1, 8, 3, 3)], [floats(2, 8, 15, 17)], [floats(1, 8, 60, 35)])


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_a_pad_from_the_contents(mode):
    model = parse(
        f'(float[n,h,w] x) => (y) {{ y = Pad<mode="{mode}">(x, pads) }}',
        pads=ints(0, 1, 2, 0, 2, 1),
    )
    agrees(model, [floats(1, 3, 3)], [floats(2, 5, 70)])


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_a_scatter_of_whole_rows(axes, reduction):
    rest = ["n", "b", "c"][axes:]
    model = parse(
        f"""(float[n,b,c] x, int64[k,{axes}] at, float[{",".join(["k", *rest])}] new) => (y) {{
          y = ScatterND<reduction="{reduction}">(x, at, new) }}"""
    )
    at = np.array([[3, 1, 0], [0, -1, 4]])[:, :axes].copy()
    agrees(model, [floats(4, 3, 5), at, floats(2, *(4, 3, 5)[axes:])])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "ArgMax"])
@pytest.mark.parametrize("length", [2, 3, 4])
def test_many_rows_of_a_few_elements(op, length):
    model = parse(f"(float[n,{length}] x) => (y) {{ y = {op}<axis=1>(x) }}")
    agrees(model, *[[floats(n, length)] for n in (1, 16, 99)])


def test_a_pool_of_an_empty_batch_of_static_size():
    model = parse(
        """(float[0,3,1,9] x) => (y) {
          padded = Pad(x, pads)
          y = AveragePool<kernel_shape=[1,6], strides=[1,6]>(padded)
        }""",
        pads=ints(0, 0, 0, 2, 0, 0, 0, 2),
    )
    [y] = pliant.InferenceSession(model.SerializeToString()).run(None, {"x": floats(0, 3, 1, 9)})
    assert y.shape == (0, 3, 1, 2)
