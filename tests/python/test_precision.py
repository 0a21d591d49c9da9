"""The option `precision`, and what `pliant check` says that it costs."""

import math
import subprocess

import numpy as np
import onnx
import pytest

import pliant
from graphs import ROOT, model, node, value

PROGRAM = ROOT / "build" / "bin" / "pliant"
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((256, 192), np.float32)
X = RANDOM.standard_normal((37, 256), np.float32)
LINEAR = model(
    [node("MatMul", ["x", "w"], ["y"])],
    [value("x", ["rows", 256])],
    [value("y", ["rows", 192])],
    w=WEIGHTS,
)


@pytest.fixture
def path(tmp_path):
    onnx.save(LINEAR, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def product(compiled):
    return compiled.run({"x": X})["y"].astype(np.float64)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_the_default_is_the_models_own_precision():
    own = product(pliant.compile(LINEAR))
    assert relative_error(own, X.astype(np.float64) @ WEIGHTS) < 1e-6
    assert np.array_equal(product(pliant.compile(LINEAR, precision="model")), own)


def test_each_interface_lowers_the_precision_and_the_cache_keeps_them_apart(path):
    own = product(pliant.load(path))
    lowered = product(pliant.load(path, precision="int8"))
    assert 1e-4 < relative_error(lowered, own) < 2e-2
    assert np.array_equal(product(pliant.compile(LINEAR, precision="int8")), lowered)
    session = pliant.InferenceSession(path, precision="int8")
    assert np.array_equal(session.run(None, {"x": X})[0], lowered)
    assert np.array_equal(product(pliant.load(path)), own)


@pytest.mark.parametrize(
    ("where", "precision"),
    [
        ("--target=cuda", "bf16"),
        ("--target=cuda", "int8"),
        ("--target=opencl", "int8"),
        ("--cpu=x86-64-v3", "bf16"),
    ],
)
def test_a_precision_that_would_gain_nothing_changes_nothing(path, where, precision):
    def compiled(*flags):
        output = path.with_suffix(".pliant")
        subprocess.run([PROGRAM, "compile", path, "-o", output, where, *flags], check=True)
        return output.read_bytes()

    assert compiled(f"--precision={precision}") == compiled()


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_check_reports_the_cost(path, precision):
    np.save(path.with_name("x.npy"), X)
    flags = [f"--precision={precision}", f"--input=x={path.with_name('x.npy')}"]
    text = subprocess.check_output([PROGRAM, "check", path, *flags], text=True)
    _, row, remark = text.splitlines()
    *_, name, greatest, relative, cosine = row.split()
    assert remark.startswith("This is the code for ")

    own, lowered = (product(pliant.load(path, precision=each)) for each in ("model", precision))
    assert name == "y"
    assert float(greatest) == pytest.approx(np.abs(lowered - own).max(), rel=0.01)
    assert float(relative) == pytest.approx(relative_error(lowered, own), rel=0.01)
    lengths = np.linalg.norm(own) * np.linalg.norm(lowered)
    assert float(cosine) == pytest.approx(np.vdot(own, lowered) / lengths, abs=1e-6)


@pytest.mark.parametrize("size", [1e-30, 1e36])
def test_activations_of_any_size_keep_their_precision(size):
    small = model(LINEAR.graph.node, LINEAR.graph.input, LINEAR.graph.output, w=WEIGHTS / 1000)
    x = X * np.float32(size)
    y = pliant.compile(small, precision="int8").run({"x": x})["y"].astype(np.float64)
    assert relative_error(y, x.astype(np.float64) @ WEIGHTS / 1000) < 2e-2


def test_a_gelu_before_a_lowered_matmul_keeps_its_tails():
    nodes = [node("Gelu", ["x"], ["a"]), node("MatMul", ["a", "w"], ["y"])]
    ends = [value(name, ["rows", 16]) for name in "xy"]
    gelu = model(nodes, ends[:1], ends[1:], w=np.eye(16, dtype=np.float32))
    x = np.concatenate([np.linspace(-6, 6, 1001), [-1e30, 1e30, np.nan]]).astype(np.float32)
    y = pliant.compile(gelu, precision="int8").run({"x": np.tile(x[:, None], 16)})["y"][:, 0]
    expected = [each * math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()]
    np.testing.assert_allclose(y, expected, rtol=2**-7, atol=7e-5)


def test_an_outlier_coarsens_only_its_own_block_of_weights():
    weights = WEIGHTS.copy()
    weights[0] = 1000
    x = X.copy()
    x[:, :128] = 0
    linear = model(LINEAR.graph.node, LINEAR.graph.input, LINEAR.graph.output, w=weights)
    y = pliant.compile(linear, precision="int8").run({"x": x})["y"]
    assert relative_error(y, x @ weights) < 2e-2
