"""Narrow weights are held once and at their own width, however the model spells them."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import pliant
from graphs import ROOT, model, node, value

PROGRAM = ROOT / "build" / "bin" / "pliant"
WORDS, WIDTH = 3001, 512
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.integers(0, 256, (WORDS, WIDTH), np.uint8)
X = RANDOM.standard_normal((3, WIDTH), np.float32)
IDS = np.array([0, 17, WORDS - 1])
STEP = np.float32(0.5)


def check(folder, nodes, x, expected, most=1.15, **weights):
    inputs = [value("x", ["rows", *x.shape[1:]], x.dtype)]
    source = model(nodes, inputs, [onnx.ValueInfoProto(name="y")], **weights)
    source.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(source, folder / "model.onnx")
    compiled = folder / "model.pliant"
    subprocess.run([PROGRAM, "compile", folder / "model.onnx", "-o", compiled], check=True)
    assert compiled.stat().st_size <= most * source.ByteSize()
    y = pliant.load(compiled).run({"x": x})["y"]
    np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("zero_point", ["none", "float", "cast"])
def test_dequantisation_spelled_as_arithmetic(tmp_path, zero_point):
    zeros = RANDOM.integers(0, 1 if zero_point == "none" else 256, (WORDS, 1), np.uint8)
    scales = RANDOM.random((WORDS, 1), np.float32)
    nodes = [
        node("Cast", ["q"], ["wide"], to=TensorProto.FLOAT),
        node("Cast", ["z"], ["zero"], to=TensorProto.FLOAT),
        node("Sub", ["wide", "zero"], ["centred"]),
        node("Mul", ["s", "wide" if zero_point == "none" else "centred"], ["w"]),
        node("Gemm", ["x", "w"], ["y"], transB=1),
    ]
    expected = X @ ((TABLE.astype(np.float64) - zeros) * scales).T
    given = zeros.astype(np.float32) if zero_point == "float" else zeros
    check(tmp_path, nodes, X, expected, q=TABLE, z=given, s=scales)


@pytest.mark.parametrize("between", ["Identity", "Neg"])
def test_a_table_that_is_tied_to_an_integer_matmul(tmp_path, between):
    def requantised(name):
        return [
            node("QuantizeLinear", [name, "s", "z"], [name + "_q"]),
            node("DequantizeLinear", [name + "_q", "s", "z"], [name + "_dq"]),
        ]

    nodes = [
        node("DequantizeLinear", ["q", "s", "z"], ["w"]),
        node("Gather", ["w", "x"], ["rows"]),
        node(between, ["rows"], ["a"]),
        *requantised("a"),
        node("Transpose", ["w"], ["b"]),
        *requantised("b"),
        node("MatMul", ["a_dq", "b_dq"], ["y"]),
    ]
    steps = TABLE.astype(np.float64) - 120
    rows = np.clip(steps[IDS] * (-1 if between == "Neg" else 1), -120, 135)
    check(tmp_path, nodes, IDS, rows @ steps.T * STEP**2, q=TABLE, s=STEP, z=np.uint8(120))


def test_a_table_that_an_integer_matmul_reads_on_both_sides(tmp_path):
    nodes = [
        node("Gather", ["q", "x"], ["rows"]),
        node("Transpose", ["q"], ["turned"]),
        node("MatMulInteger", ["rows", "turned"], ["y"]),
    ]
    check(tmp_path, nodes, IDS, TABLE[IDS].astype(np.int64) @ TABLE.T, q=TABLE)


def unpacked(bits, scales):
    parts = TABLE[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    blocks = parts.reshape(*scales.shape, -1).astype(np.float64) - (1 << bits - 1)
    return (blocks * scales[..., None]).reshape(WORDS, -1)


def nbits(rows, bits):
    sizes = {"K": WIDTH * 8 // bits, "N": WORDS, "bits": bits, "block_size": 32}
    return node("MatMulNBits", [rows, "q", "s"], ["y"], domain="com.microsoft", **sizes)


@pytest.mark.parametrize("bits_kept", [0xFFFFFFFF, 0xFFFF0000], ids=["f32", "scales that fit bf16"])
def test_a_table_of_nibbles_that_is_tied_to_a_matmul(tmp_path, bits_kept):
    scales = RANDOM.random((WORDS, WIDTH // 16), np.float32)
    scales = (scales.view(np.uint32) & bits_kept).view(np.float32)
    gather = {"domain": "com.microsoft", "bits": 4, "block_size": 32}
    nodes = [
        node("Reshape", ["q", "flat"], ["table"]),
        node("GatherBlockQuantized", ["table", "x", "s"], ["rows"], **gather),
        nbits("rows", 4),
    ]
    w = unpacked(4, scales)
    weights = {"q": TABLE.reshape(WORDS, -1, 16), "s": scales, "flat": np.array(TABLE.shape)}
    check(tmp_path, nodes, IDS, w[IDS] @ w.T, **weights)
    is_narrow = (tmp_path / "model.pliant").stat().st_size < TABLE.nbytes + scales.nbytes
    assert is_narrow == (bits_kept == 0xFFFF0000)


def test_weights_of_two_bits_are_held_in_four(tmp_path):
    scales = RANDOM.random((WORDS, WIDTH // 8), np.float32)
    x, q = np.tile(X, 4), TABLE.reshape(WORDS, -1, 8)
    check(tmp_path, [nbits("x", 2)], x, x @ unpacked(2, scales).T, most=2, q=q, s=scales)
    assert pliant.load(tmp_path / "model.pliant", memory_limit=1 << 20).run({"x": x})["y"].size


def test_a_table_of_another_type_is_not_taken_for_the_weights(tmp_path):
    nodes = [
        node("Gather", ["flags", "x"], ["rows"]),
        node("Cast", ["rows"], ["bytes"], to=TensorProto.UINT8),
        node("MatMulInteger", ["bytes", "q"], ["y"]),
    ]
    flags, q = TABLE > 99, TABLE.T.view(np.int8)
    check(tmp_path, nodes, IDS, flags[IDS].astype(np.int64) @ q, flags=flags, q=q)
