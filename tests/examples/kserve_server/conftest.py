"""Compiles the models, and starts one server on loopback for all the tests."""

import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

from calls import BIN, ENCODER, MAX_REQUEST, TYPES, check_encoder, connect, numpy_type, serving

GRAPHS = {
    # Gives back each input, and has a default for each, so that a call may send any of them.
    "echo": f"""g ({", ".join(f"{t}[?, ?] {name} " for name, t in TYPES.items())}) => (
        {", ".join(f"{t}[?, ?] {name}_out" for name, t in TYPES.items())}) {{
        {" ".join(f"{name}_out = Identity({name})" for name in TYPES)} }}""",
    "fill": """g (float value, int64[1] size) => (float[?] filled, float negated) {
        filled = Expand(value, size)
        negated = Neg(value) }""",
    "rows": """g (float[n, 3] x, float scale) => (float[n, 3] y, int64[2] shape) <
        float scale = {2}> {
        y = Mul(x, scale)
        shape = Shape(x) }""",
    "pair": "g (int16[2] x) => (int16[2] y) { y = Neg(x) }",
    "grid": "g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }",
    "count": """g (int64 trips, float start) => (float total) {
        total = Loop(trips, , start) <body = b (int64 i, bool on, float x) => (bool more, float y) {
            more = Identity(on)
            y = Cos(x) }> }""",
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    sources = {"encoder": ENCODER / "model.onnx"}
    for name, graph in GRAPHS.items():
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
        if name == "echo":
            model.graph.initializer.extend(
                onnx.numpy_helper.from_array(np.ones((1, 1), numpy_type(t)), t) for t in TYPES
            )
        sources[name] = folder / f"{name}.onnx"
        onnx.save(model, sources[name])
    for name, source in sources.items():
        subprocess.run([BIN / "pliant", "compile", source, "-o", folder / name], check=True)
    return {name: folder / name for name in sources}


@pytest.fixture(scope="session")
def port(files):
    models = [f"{name}={path}" for name, path in files.items()] + [f"é 1%={files['fill']}"]
    limits = ["--threads=2", "--memory-limit", "64M", "--max-request-bytes", str(MAX_REQUEST)]
    with serving(*limits, *models) as (_, number):
        yield number


@pytest.fixture
def client(port):
    with connect(port) as opened:
        yield opened
        check_encoder(opened, 1)  # Whatever the test did, the answers are still right.
