"""`library="xnnpack"`, with Debian's libxnnpack0."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from peer import by_name, expect_close, floats, parse, reference

LINEAR = parse(
    "(float[n, 37] x) => (float[n, 50] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }",
    w=floats(37, 50),
    b=floats(50),
)


def load(model, **options):
    return pliant.compile(model.SerializeToString(), library="xnnpack", **options)


def versions_that_ran(ours, model, *call):
    """Those of the matmuls, in a call whose results are ONNX Runtime's."""
    feed, trace = by_name(model, call), pliant.Trace()
    expect_close(ours.run(feed, trace=trace).values(), reference(model).run(None, feed))
    events = json.loads(trace.to_json())["traceEvents"]
    return [event["args"]["version"] for event in events if event["cat"] == "matmul"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "p = MatMul(x, w) y = Add(b, p)",
        "p = MatMul(x, w) s = Add(p, b) y = Clip(s, low, high)",
        "p = MatMul(x, w) s = Min(p, high) t = Max(s, low) y = Min(t, low)",
        "p = MatMul(x, w) s = Relu(p) y = Add(s, b)",
        "p = MatMul(x, w) s = Add(p, b) t = Tanh(s) y = Mul(s, t)",
        "f = Cast <to = 1> (h) y = MatMul(x, f)",
    ],
)
def test_matmuls_by_weights(body, threads):
    weights = {"w": floats(37, 50), "h": floats(37, 50).astype(np.float16), "b": floats(50)}
    weights |= {"low": np.float32(-1), "high": np.float32(2)}
    model = parse(f"(float[m, n, 37] x) => (float[m, n, 50] y) {{ {body} }}", **weights)
    ours = load(model, threads=threads)
    for shape in [(1, 1), (3, 11), (2, 100), (1, 1), (0, 4)]:
        assert versions_that_ran(ours, model, floats(*shape, 37)) == ["xnnpack"]


@pytest.mark.parametrize(
    ("attributes", "taps"),
    [
        ("", (1, 1)),
        ("<strides = [2, 2]>", (1, 1)),
        ("<pads = [1, 1, 1, 1]>", (3, 3)),
        ("<pads = [0, 3, 0, 3]>", (1, 7)),
        ("", (1, 3)),
        ("<pads = [1, 0, 1, 0]>", (3, 1)),
        ("<strides = [2, 1]>", (3, 1)),
        ("<pads = [0, 2, 1, 0], strides = [2, 3], dilations = [2, 1]>", (2, 3)),
    ],
)
def test_convolutions(attributes, taps):
    model = parse(
        f"(float[n, 8, h, w] x) => (float[n, 20, a, b] y) {{ p = Conv <pads = [1, 1, 1, 1]> (x, u)"
        f" c = Conv {attributes} (p, v, bias) y = Relu(c) }}",
        u=floats(16, 8, 3, 3),
        v=floats(20, 16, *taps),
        bias=floats(20),
    )
    ours = load(model, threads=2)
    for batch, height, width in [(1, 5, 7), (3, 12, 4), (1, 5, 7)]:
        assert versions_that_ran(ours, model, floats(batch, 8, height, width)) == ["xnnpack"] * 2


def test_a_convolution_of_one_axis():
    model = parse(
        "(float[n, 8, t] x) => (float[n, 20, u] y)"
        " { y = Conv <pads = [2, 1], strides = [2]> (x, w) }",
        w=floats(20, 8, 5),
    )
    assert versions_that_ran(load(model), model, floats(2, 8, 31)) == ["xnnpack"]


def test_a_result_may_also_be_used_further():
    model = parse(
        "(float[n, 37] x) => (float[n, 50] p, float[n, 50] y) { p = MatMul(x, w) y = Relu(p) }",
        w=floats(37, 50),
    )
    assert len(versions_that_ran(load(model), model, floats(9, 37))) == 1


@pytest.mark.parametrize("number", [np.nan, np.inf, 3e38, 1e-40])
def test_numbers_that_it_would_get_wrong_go_to_the_generated_version(number):
    model = parse("(float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=np.eye(4, dtype="f"))
    x = np.full((30, 4), number, np.float32)
    ours = load(model)
    assert versions_that_ran(ours, model, x) == ["many rows"]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ours.run({"x": x})["y"], x + x * 0)


def test_a_call_that_finds_it_busy_runs_the_generated_version():
    model = parse("(float[n, 512] x) => (float[n, 512] y) { y = MatMul(x, w) }", w=floats(512, 512))
    ours, seen = load(model, threads=1), set()
    with ThreadPoolExecutor(4) as pool:
        for _ in range(200):
            calls = [floats(rows, 512) for rows in (2000, 1500, 1000, 500)]
            seen.update(*pool.map(lambda x: versions_that_ran(ours, model, x), calls))
            if len(seen) > 1:
                break
    assert seen == {"xnnpack", "many rows"}


def errors_of_command(folder, *flags, **environment):
    """Runs a file of LINEAR in a new process, and checks the result."""
    load(LINEAR).save(folder / "model.pliant")
    x = floats(30, 37)
    np.save(folder / "x.npy", x)
    command = [sys.executable, "-m", "pliant", "run", "model.pliant", "--input=x=x.npy", *flags]
    environment |= {"PYTHONPATH": Path(pliant.__file__).parents[1]}
    done = subprocess.run(
        [*command, "--output-dir=."],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    expect_close([np.load(folder / "output_0.npy")], reference(LINEAR).run(None, {"x": x}))
    return done.stderr


@pytest.mark.parametrize("side", ["before", "after"])
def test_it_reads_nothing_outside_its_input(side, tmp_path):
    assert not errors_of_command(tmp_path, f"--guard-pages={side}")


def test_inspect_names_the_version(tmp_path):
    load(LINEAR).save(tmp_path / "model.pliant")
    command = [sys.executable, "-m", "pliant", "inspect", tmp_path / "model.pliant"]
    assert re.search(
        r"xnnpack +unless the library declines", subprocess.check_output(command, text=True)
    )


def test_without_the_library_a_file_warns_and_runs_the_generated_version(tmp_path):
    (tmp_path / "libXNNPACK.so.0").touch()  # It stops the search.
    assert "XNNPACK is not available" in errors_of_command(tmp_path, LD_LIBRARY_PATH=tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"library": "blas"}, "none, xnnpack"),
        ({"library": "xnnpack", "target": "cuda"}, "only for"),
    ],
)
def test_a_library_that_cannot_serve_is_refused(options, cause, tmp_path):
    onnx.save(LINEAR, tmp_path / "model.onnx")
    with pytest.raises(pliant.Error, match=cause):
        pliant.compile(tmp_path / "model.onnx", **options)
