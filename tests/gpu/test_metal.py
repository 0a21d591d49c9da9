"""`pliant compile --emit-metal`. No test here has Apple's compiler."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from commands import CASES, PLIANT, run
from metal_host import MetalModel

# Each has its text, the shapes of its inputs, and a version that must be among those that run.
MODELS = {
    "loop": (
        "(float[n] a, float[n] b) => (float[n] y) { p = Mul(a, b) s = Sin(p) y = Max(s, b) }",
        [(777,), (777,)],
        "loop",
    ),
    "reduction": (
        "(float[r, c] a) => (float[1, 1] y) { s = Mul(a, a) y = ReduceSum(s) }",
        [(3, 1501)],
        "two stages",
    ),
    "softmax": ("(float[r, c] a) => (float[r, c] y) { y = Softmax(a) }", [(3, 70)], "warp per row"),
    "matmul": (
        "(float[m, k] a, float[k, n] b) => (float[m, n] y) { p = MatMul(a, b) y = Tanh(p) }",
        [(67, 19), (19, 70)],
        "tile",
    ),
    "attention": (
        """(float[h, s, 16] a, float[h, 16, t] b, float[h, t, 16] c) => (float[h, s, 16] y) {
            scores = MatMul(a, b) weights = Softmax(scores) y = MatMul(weights, c) }""",
        [(2, 5, 16), (2, 16, 70), (2, 70, 16)],
        "online softmax",
    ),
}


def saved(text, folder):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> tested {text}')
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def interpreted(model, inputs, folder):
    for name, array in inputs.items():
        np.save(folder / name, array)
    files = [folder / f"{name}.npy" for name in ["y", *inputs]]
    run(Path(PLIANT).parents[1] / "tests/bin/interpret", model, *files)
    return np.load(files[0])


@pytest.mark.parametrize("name", MODELS)
def test_the_source_matches_the_interpreter_under_the_shim(name, tmp_path):
    text, shapes, version = MODELS[name]
    path = saved(text, tmp_path)
    run(PLIANT, "compile", path, "--emit-metal", tmp_path / "metal")
    model, random = MetalModel(tmp_path / "metal"), np.random.default_rng(0)
    inputs = {
        x: random.standard_normal(shape, "f4") for x, shape in zip("abc", shapes, strict=False)
    }
    expected = [interpreted(path, inputs, tmp_path)]
    for choice in range(max(len(kernel["versions"]) for kernel in model.manifest["kernels"])):
        np.testing.assert_allclose(model.run(inputs, choice), expected, rtol=1e-5, atol=1e-5)
    assert any(version in name for name in model.versions_run), model.versions_run


def test_a_whole_model_gives_the_same_files_each_time(tmp_path):
    model = CASES / "models/llama_past_sdpa_torchscript_opset17/model.onnx"
    run(PLIANT, "compile", model, "--emit-metal", tmp_path / "a")
    run(PLIANT, "compile", model, "--emit-metal", tmp_path / "b", "-o", tmp_path / "model.pliant")
    first, second = ({x.name: x.read_text() for x in (tmp_path / y).iterdir()} for y in "ab")
    assert first == second
    assert (tmp_path / "model.pliant").exists()
    versions = [x for y in json.loads(first.pop("manifest.json"))["kernels"] for x in y["versions"]]
    assert set(first) == {launch["file"] for x in versions for launch in x["launches"]}


def test_versions_that_need_an_extension_of_vulkans_are_left_out(tmp_path):
    text = "(float16[m, 64] a, float16[64, 64] b) => (float16[m, 64] y) { y = MatMul(a, b) }"
    run(PLIANT, "compile", saved(text, tmp_path), "--emit-metal", tmp_path / "metal")
    (kernel,) = json.loads((tmp_path / "metal/manifest.json").read_text())["kernels"]
    assert {x["name"].split(",")[0] for x in kernel["versions"]} == {"small tiles", "large tiles"}


@pytest.mark.parametrize(
    ("dtype", "flags", "message"),
    [
        ("double", [], "has no Metal source: it uses f64"),
        ("float", ["--target", "cuda"], "--emit-metal is for --target vulkan"),
    ],
)
def test_a_refusal_writes_nothing(dtype, flags, message, tmp_path):
    path = saved(f"({dtype}[n] a) => ({dtype}[n] y) {{ y = Mul(a, a) }}", tmp_path)
    command = [PLIANT, "compile", path, "--emit-metal", tmp_path / "metal", "-o", tmp_path / "out"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert done.returncode != 0
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == [path]
