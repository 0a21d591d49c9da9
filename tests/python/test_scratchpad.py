"""Whole models on the simulated scratchpad. Its cycles do not depend on the machine."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphs
import pliant
from peer import agrees, floats, parse

SIXTEENTH = "scratchpad:unified=1536K,a=16K,b=16K,c=16K"
MODELS = graphs.ROOT / "tests/cases/models"
PRODUCT = parse("(float[m, k] x, float[k, n] y) => (float[m, n] z) { z = MatMul(x, y) }")


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "pliant", *words], text=True)


@pytest.mark.parametrize("target", ["scratchpad", SIXTEENTH])
def test_a_sample_of_the_cases(target):
    names = ["bert_hf5_sdpa_dynamo_opset18", "llama_past_sdpa_torchscript_opset17"]
    folders = [*(MODELS / name for name in names), MODELS / "resnet_torchscript_opset11"]
    assert " 0 failed" in command("check", "--target", target, MODELS.parent / "hard", *folders)


@pytest.mark.parametrize("target", ["scratchpad", SIXTEENTH])
@pytest.mark.parametrize("pattern", ["bert_[!i]*", "llama_*", "resnet_*"])
def test_float_models_compute_nothing_on_the_host(pattern, target):
    devices = set()
    for folder in MODELS.glob(pattern):
        report = json.loads(command("inspect", folder / "model.onnx", "--target", target, "--json"))
        devices |= {kernel["device"] for kernel in report["kernels"]}
    assert devices == {"scratchpad"}


@pytest.mark.parametrize("target", ["scratchpad", SIXTEENTH])
def test_one_compile_serves_sizes_on_both_sides_of_a_tile(target):
    sizes = [(1, 1, 1), (256, 128, 128), (257, 129, 127), (3, 7000, 130), (0, 5, 5), (5, 0, 5)]
    calls = [(floats(m, k), floats(k, n)) for m, k, n in sizes]
    agrees(PRODUCT, *calls, target=target)


def test_what_the_chip_cannot_run_stays_on_the_host_and_inspect_says_why(tmp_path):
    model = parse("(float[n] x) => (int64[1, m] y) { r = Relu(x) y = NonZero(r) }")
    agrees(model, [floats(40)], target="scratchpad")
    onnx.save(model, tmp_path / "model.onnx")
    assert "cannot sort or search" in command(
        "inspect", tmp_path / "model.onnx", "--target=scratchpad"
    )


def test_bench_and_the_trace_show_the_simulated_units(tmp_path):
    onnx.save(PRODUCT, tmp_path / "model.onnx")
    flags = ["--target=scratchpad", "--dim=m=1024", "--dim=k=1024", "--dim=n=1024", "--runs=1"]
    assert "Simulated cycles" in command("bench", tmp_path / "model.onnx", *flags)
    flags += ["--json", "--trace", tmp_path / "trace.json"]
    figures = json.loads(command("bench", tmp_path / "model.onnx", *flags))["results"][0][
        "simulated"
    ]
    assert figures["share_of_peak"] == pytest.approx(1024**3 / 128**2 / figures["cycles"])
    assert figures["share_of_peak"] > 0.85  # So DMA overlaps the array's work.
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    units = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [e for e in events if e.get("cat") == "simulated" and units[e["tid"]] == "array"]
    assert sum(span["args"]["busy_cycles"] for span in spans) == 1024**3 // 128**2


@pytest.mark.parametrize(
    "settings",
    ["array=192,a=4M,b=4M,c=4M,unified=256M,memory_dma=8K,array_dma=16K", "unified=1536K"],
)
def test_the_tiles_fill_the_array_of_another_chip(settings, tmp_path):
    onnx.save(PRODUCT, tmp_path / "model.onnx")
    flags = [f"--target=scratchpad:{settings}", *(f"--dim={x}=768" for x in "mkn"), "--runs=1"]
    report = json.loads(command("bench", tmp_path / "model.onnx", *flags, "--json"))
    figures = report["results"][0]["simulated"]
    assert figures["share_of_peak"] == pytest.approx(figures["busy"]["array"])


def test_a_file_keeps_the_description_of_its_chip(tmp_path):
    pliant.compile(PRODUCT.SerializeToString(), target="scratchpad:memory=1M").save(
        tmp_path / "m.pliant"
    )
    assert "memory=1048576" in command("inspect", tmp_path / "m.pliant")
    model = pliant.load(tmp_path / "m.pliant")
    with pytest.raises(pliant.Error, match=r"memory|allocate"):
        model.run({"x": np.ones((600, 600), "f"), "y": np.ones((600, 600), "f")})
    assert model.run({"x": np.ones((1, 6), "f"), "y": np.ones((6, 1), "f")})["z"] == 6


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("scratchpad:b=lots", "'b' takes a number"),
        ("scratchpad:d=1", "no setting 'd'"),
        ("cpu:a=1", "no settings"),
    ],
)
def test_a_wrong_description_is_refused(target, cause):
    with pytest.raises(pliant.Error, match=cause):
        pliant.compile(PRODUCT.SerializeToString(), target=target)
