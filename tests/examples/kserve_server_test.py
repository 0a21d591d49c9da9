"""Starts examples/kserve_server on loopback, and drives it with tritonclient and with raw HTTP."""

import asyncio
import contextlib
import gzip
import http.client
import json
import os
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as async_triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PLIANT_BUILD_DIR", ROOT / "build")) / "bin"
ENCODER = ROOT / "examples" / "tiny_encoder"
JSON_LENGTH = "Inference-Header-Content-Length"
MAX_REQUEST = 4 << 20
PATIENCE = 120  # Seconds. Only a test that fails waits so long.

TYPES = {
    "BOOL": "bool", "INT8": "int8", "FP64": "double", "UINT8": "uint8", "INT16": "int16",
    "UINT16": "uint16", "INT32": "int32", "UINT32": "uint32", "INT64": "int64", "UINT64": "uint64",
    "FP16": "float16", "BF16": "bfloat16", "FP32": "float",
}  # fmt: skip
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


def numpy_type(name):
    return onnx.helper.tensor_dtype_to_np_dtype(
        onnx.TensorProto.DataType.Value(TYPES[name].upper())
    )


@pytest.fixture(scope="module")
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


@contextlib.contextmanager
def serving(*arguments):
    """Yields the process and its port. The server must then stop cleanly."""
    command = [BIN / "kserve_server", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = re.fullmatch(r"listening on 127\.0\.0\.1:(\d+)\n", process.stdout.readline())
            yield process, int(line[1])
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(files):
    models = [f"{name}={path}" for name, path in files.items()] + [f"é 1%={files['fill']}"]
    limits = ["--threads=2", "--memory-limit", "64M", "--max-request-bytes", str(MAX_REQUEST)]
    with serving(*limits, *models) as (_, number):
        yield number


def connect(port):
    return triton.InferenceServerClient(
        f"127.0.0.1:{port}", connection_timeout=PATIENCE, network_timeout=PATIENCE
    )


@pytest.fixture
def client(port):
    with connect(port) as opened:
        yield opened
        check_encoder(opened, 1)  # Whatever the test did, the answers are still right.


def tensor(name, array, binary=True):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary)


def data_set(number, kind):
    paths = sorted((ENCODER / f"test_data_set_{number}").glob(f"{kind}_*.pb"))
    return {t.name: onnx.numpy_helper.to_array(t) for t in map(onnx.load_tensor, paths)}


def check_encoder(client, number, binary=(True, True, True, True), **options):
    inputs = data_set(number, "input").items()
    ((name, expected),) = data_set(number, "output").items()
    result = client.infer(
        "encoder",
        [tensor(*item, as_binary) for item, as_binary in zip(inputs, binary[:3], strict=True)],
        outputs=[triton.InferRequestedOutput(name, binary[3])],
        **options,
    )
    assert ("data" in result.get_output(name)) != binary[3]
    np.testing.assert_allclose(result.as_numpy(name), expected, rtol=1e-3, atol=1e-4, strict=True)
    return result


def post(port, body, headers=None, model="echo"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as connection:
        connection.request("POST", f"/v2/models/{model}/infer", body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def echo_request(datatype="FP32", shape=(1, 1), request=None, **fields):
    given = {"name": datatype, "datatype": datatype, "shape": shape, **fields}
    return json.dumps(
        {"inputs": [given], "outputs": [{"name": f"{given['datatype']}_out"}], **(request or {})}
    ).encode()


def echo(port, datatype, shape, data):
    status, _, body = post(port, echo_request(datatype, shape, data=data))
    assert status == 200, body
    return strict_json(body)["outputs"][0]["data"]


def fill_inputs(value, size, binary=True):
    value = np.array(value, np.float32)
    return [tensor("value", value, binary), tensor("size", np.array([size]), binary)]


def count_inputs(trips):
    return [tensor("trips", np.array(trips)), tensor("start", np.array(0, np.float32))]


@contextlib.contextmanager
def refused(status, pattern):
    with pytest.raises(InferenceServerException, match=pattern) as caught:
        yield
    assert caught.value.status() == str(status)


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("fill")
    assert client.is_model_ready("é 1%", "1")
    assert not client.is_model_ready("fill", "2")
    assert not client.is_model_ready("absent")
    assert client.get_model_metadata("fill", "1") == {
        "name": "fill",
        "versions": ["1"],
        "platform": "pliant",
        "inputs": [
            {"name": "value", "datatype": "FP32", "shape": []},
            {"name": "size", "datatype": "INT64", "shape": [1]},
        ],
        "outputs": [
            {"name": "filled", "datatype": "FP32", "shape": [-1]},
            {"name": "negated", "datatype": "FP32", "shape": []},
        ],
    }


def test_encoder_with_each_mix_of_json_and_binary(client):
    for mix in range(16):
        binary = [bool(mix >> bit & 1) for bit in range(4)]
        name = f"request ☃ {mix}"
        response = check_encoder(client, mix % 6, binary, request_id=name, model_version="1")
        assert response.get_response()["id"] == name
        assert response.get_response()["model_name"] == "encoder"


def extremes(name):
    dtype = numpy_type(name)
    if name == "BOOL":
        return np.array([[True, False, True]])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([[limits.min, 1, limits.max - 1, limits.max]], dtype)
    bits = np.random.default_rng(0).bytes(500 * dtype.itemsize)
    values = np.concatenate([np.frombuffer(bits, dtype), np.array([-0.0, np.inf, -np.inf], dtype)])
    values[np.isnan(values)] = np.nan
    return values[np.newaxis]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
@pytest.mark.parametrize("empty", [False, True])
def test_every_type_comes_back_exactly(client, binary_in, binary_out, empty):
    # Three bools come first, so most of the binary inputs are not aligned.
    arrays = {name: extremes(name)[: 0 if empty else 1] for name in TYPES}
    result = client.infer(
        "echo",
        # tritonclient sends BF16 only as binary.
        [tensor(name, array, binary_in or name == "BF16") for name, array in arrays.items()],
        outputs=[
            triton.InferRequestedOutput(f"{name}_out", binary_out or name == "BF16")
            for name in reversed(TYPES)
        ],
    )
    for name, array in arrays.items():
        actual = result.as_numpy(f"{name}_out")
        assert (actual.dtype, actual.shape) == (array.dtype, array.shape)
        assert actual.tobytes() == array.tobytes(), name


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", ["FP16", "BF16"])
def test_half_floats_in_json(port, name):
    every = np.arange(1 << 16, dtype=np.uint16).view(numpy_type(name)).astype(np.float64)
    back = echo(port, name, [1, every.size], every.tolist())
    np.testing.assert_array_equal(np.array(back, np.float32), every)
    # Ties go to even, and the rest to the nearest.
    steps = np.unique(every[np.isfinite(every)])
    for share in (0.25, 0.5, 0.75):
        between = (steps[:-1] + share * np.diff(steps)).astype(np.float32)
        back = echo(port, name, [1, between.size], between.tolist())
        expected = between.astype(numpy_type(name)).astype(np.float32)
        np.testing.assert_array_equal(np.array(back, np.float32), expected)


def test_json_forms(port):
    assert echo(port, "INT64", [2, 2], [[1, 2**53 + 1], [3.0, -4]]) == [1, 2**53 + 1, 3, -4]
    assert echo(port, "FP32", [2, 0], [[], []]) == []
    words = ["NaN", "Infinity", "-Infinity"]
    assert echo(port, "FP32", [1, 4], [*words, 2]) == [*words, 2.0]
    request = echo_request(data=[float("nan")], request={"id": 'NaN \\" [[ Infinity'})
    for kind in ("application/x-www-form-urlencoded", "multipart/form-data; boundary=b"):
        response = strict_json(post(port, request + b" " * 9000, {"Content-Type": kind})[2])
        assert response["id"] == 'NaN \\" [[ Infinity'
    assert post(port, iter([request[:9], request[9:]]))[0] == 200  # In chunks
    assert post(port, request, {"Range": "bytes=0-,0-"})[2] == post(port, request)[2]


@pytest.mark.parametrize("binary", [False, True])
def test_scalars_and_chosen_outputs(client, binary):
    result = client.infer("fill", fill_inputs(2.5, 3, binary))
    assert result.as_numpy("filled").tolist() == [2.5] * 3
    assert result.as_numpy("negated").tolist() == -2.5
    only = [triton.InferRequestedOutput("negated", binary)]
    result = client.infer("fill", fill_inputs(1, 0, binary), outputs=only)
    assert [output["name"] for output in result.get_response()["outputs"]] == ["negated"]
    assert result.as_numpy("negated").tolist() == -1


def test_an_output_overrides_binary_data_output(port):
    outputs = [{"name": "INT8_out"}, {"name": "FP32_out", "parameters": {"binary_data": False}}]
    request = {"outputs": outputs, "parameters": {"binary_data_output": True, "priority": 3}}
    _, headers, body = post(port, echo_request(data=[7], request=request))
    split = int(headers[JSON_LENGTH])
    assert strict_json(body[:split])["outputs"][1]["data"] == [7]
    assert body[split:] == b"\1"  # The input's default


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(client, port, algorithm):
    options = {f"{side}_compression_algorithm": algorithm for side in ("request", "response")}
    for binary in (False, True):
        check_encoder(client, 2, [binary] * 4, **options)
        request = echo_request(
            data=[1], request={"outputs": [], "parameters": {"binary_data_output": binary}}
        )
        assert (
            post(port, request, {"Accept-Encoding": algorithm})[1]["Content-Encoding"] == algorithm
        )
    for listed in ("br, gzip;q=0", f"{algorithm};q=0", "gzip, deflate", "*"):
        assert "Content-Encoding" not in post(port, request, {"Accept-Encoding": listed})[1]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("name", "compressed"), [("FP32", False), ("FP16", False), ("INT64", True)]
)
def test_floats_are_not_compressed(client, port, binary, name, compressed):
    array = np.arange(2000).reshape(1, -1).astype(numpy_type(name))
    wanted = {"parameters": {"binary_data_output": binary}}
    request = echo_request(name, array.shape, wanted, data=array.ravel().tolist())
    assert ("Content-Encoding" in post(port, request, {"Accept-Encoding": "gzip"})[1]) == compressed
    outputs = [triton.InferRequestedOutput(f"{name}_out", binary)]
    result = client.infer(
        "echo", [tensor(name, array)], outputs=outputs, response_compression_algorithm="gzip"
    )
    np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), array)


@pytest.mark.parametrize("algorithm", [None, "gzip", "deflate"])
def test_the_asyncio_client(port, algorithm):
    options = {f"{side}_compression_algorithm": algorithm for side in ("request", "response")}

    async def talk():
        async with async_triton.InferenceServerClient(f"127.0.0.1:{port}") as client:
            assert await client.is_server_ready()
            assert (await client.get_server_metadata())["name"] == "pliant"
            assert (await client.get_model_metadata("fill"))["name"] == "fill"
            for size in (1, 5000):
                result = await client.infer("fill", fill_inputs(2.5, size), **options)
                assert result.as_numpy("filled").tolist() == [2.5] * size
            with refused(404, "absent"):
                await client.get_model_metadata("absent")
            with refused(400, "size"):
                await client.infer("fill", fill_inputs(1, 1)[:1], **options)

    asyncio.run(talk())


def post_raw(port, model, body):
    status, headers, response = post(port, body, {JSON_LENGTH: "0"}, model)
    if status != 200:
        return status, strict_json(response)["error"]
    length = int(headers[JSON_LENGTH])
    return triton.InferenceServerClient.parse_response_body(response, header_length=length)


def test_raw_requests(port):
    for rows in (0, 1, 5):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        result = post_raw(port, "rows", x.tobytes())
        assert not any("data" in output for output in result.get_response()["outputs"])
        np.testing.assert_array_equal(result.as_numpy("y"), 2 * x, strict=True)
        assert result.as_numpy("shape").tolist() == [rows, 3]
    pair = np.array([1, -2], np.int16).tobytes()
    assert post_raw(port, "pair", pair).as_numpy("y").tolist() == [-1, 2]


@pytest.mark.parametrize(
    ("model", "size", "pattern"),
    [
        ("rows", 13, "no size takes 13 bytes"),
        ("rows", 16, "no size takes 16 bytes"),
        ("pair", 2, "bytes"),
        ("pair", 6, "bytes"),
        ("grid", 16, "more than one dynamic dim"),
        ("fill", 12, "one input"),
        ("echo", 1, "one input"),
    ],
)
def test_raw_requests_that_give_no_shape(port, model, size, pattern):
    status, message = post_raw(port, model, bytes(size))
    assert status == 400
    assert pattern in message


def test_errors_through_the_client(client):
    with refused(404, "absent"):
        client.infer("absent", fill_inputs(1, 1))
    with refused(404, "only version 1"):
        client.infer("fill", fill_inputs(1, 1), model_version="2")
    with refused(400, "size"):
        client.infer("fill", fill_inputs(1, 1)[:1])
    with refused(400, "'value'.* twice"):
        client.infer("fill", fill_inputs(1, 1) * 2)
    with refused(400, "other"):
        client.infer("fill", [*fill_inputs(1, 1), tensor("other", np.zeros(1))])
    with refused(400, "other"):
        client.infer("fill", fill_inputs(1, 1), outputs=[triton.InferRequestedOutput("other")])
    with refused(400, "FP32, not FP64"):
        client.infer("fill", [tensor("value", np.array(1.0))])
    with refused(400, "classification"):
        top = triton.InferRequestedOutput("filled", class_count=1)
        client.infer("fill", fill_inputs(1, 1), outputs=[top])
    with refused(400, "shared_memory"):
        client.infer("fill", [fill_inputs(1, 1)[0].set_shared_memory("region", 4)])
    with refused(413, "memory"):
        client.infer("fill", fill_inputs(1, 1 << 25))
    with refused(400, "123456"):
        inputs = data_set(0, "input").items()
        client.infer("encoder", [tensor(name, array * 0 + 123456) for name, array in inputs])


def test_timeout(client):
    with refused(504, "."):
        client.infer("count", count_inputs(1 << 60), timeout=20_000)
    for microseconds in (0, PATIENCE * 10**6, 2**64 - 1):
        assert client.infer("count", count_inputs(1), timeout=microseconds).as_numpy("total") == 1


def binary_request(size, payload, shape=(1, 1)):
    head = echo_request(shape=shape, parameters={"binary_data_size": size})
    return head + payload, {JSON_LENGTH: str(len(head))}


GOOD = echo_request(data=[1])
BAD_REQUESTS = [
    (400, "not JSON", b"", {}),
    (400, "not JSON", GOOD[:-1], {}),
    (400, "not JSON", b'{"id": "\xff\xfe"}', {}),
    (400, "not JSON", b'{"id": "\\', {}),
    (400, "not JSON", GOOD.replace(b"[1]", b"[1e999]"), {}),
    (400, "NUL", GOOD + b"\0\0\0\0", {}),
    (400, "nested", b"[" * 1_000_000, {}),
    (413, "flat", b"[" + b"{}," * (1 << 20) + b"0]", {}),
    (400, "inputs", b"[]", {}),
    (400, "inputs", b'{"inputs": 3}', {}),
    (400, "name", b'{"inputs": [3]}', {}),
    (400, "unknown input", echo_request(data=[1], name="a\0\n\u2603" * 9000), {}),
    (400, "'id'", echo_request(data=[1], request={"id": 3}), {}),
    (400, "timeout", echo_request(data=[1], request={"parameters": {"timeout": -1}}), {}),
    (400, "twice", echo_request(data=[1], request={"outputs": [{"name": "FP32_out"}] * 2}), {}),
    (400, "either", echo_request(), {}),
    (400, "either", echo_request(data=[1], parameters={"binary_data_size": 0}), {}),
    *[
        (400, "shape", echo_request(shape=shape, data=[1]), {})
        for shape in ([-1, 1], [1.5, 1], ["1"], [2**63, 1], [2**40, 2**40], [2**40, 1], [1] * 65, 1)
    ],
    (400, "rank", echo_request(shape=[1], data=[1]), {}),
    *[
        (400, "shape", echo_request(shape=[2, 2], data=data), {})
        for data in ([1, 2, 3], [[1, 2], [3]], [[1, 2], 3], [[1, 2, 3, 4]], 1, {})
    ],
    *[
        (400, f"'{name}'.*cannot hold", echo_request(name, data=[value]), {})
        for name, values in {
            "BOOL": [1, "true"],
            "INT8": [128, -129, 0.5, True, float("nan")],
            "UINT32": [-1, 2**32],
            "INT64": [2**63, -(2**63) - 1, 1e17, "1"],
            "UINT64": [2**64],
            "FP16": [65520],
            "BF16": [3.4e38],
            "FP32": [1e39, None, "x", False, {}],
        }.items()
        for value in values
    ],
    (400, "only 3", *binary_request(4, b"123")),
    (400, "1 bytes", *binary_request(4, b"12345")),
    (400, "bytes", *binary_request(8, b"12345678")),
    (400, "FP32", *binary_request(4, b"1234", [2**62, 2**62])),
    (400, "binary_data_size", *binary_request(-4, b"1234")),
    (400, "binary_data_size", *binary_request(2**64 - 1, b"1234")),
    *[(400, JSON_LENGTH, GOOD, {JSON_LENGTH: n}) for n in ("-1", "x", "1 2", "9999", "9" * 30)],
    (400, "Content-Length", GOOD, {"Content-Length": "-1"}),
    (400, "encoded", GOOD, {"Content-Encoding": "gzip"}),
    (415, "zstd", GOOD, {"Content-Encoding": "zstd"}),
    (413, "max-request-bytes", b" " * (MAX_REQUEST + 1), {}),
    (413, "max-request-bytes", GOOD, {"Content-Length": "9" * 30}),
    (413, "max-request-bytes", [b" " * MAX_REQUEST, b" "], {}),
    (413, "max-request-bytes", gzip.compress(bytes(5 * MAX_REQUEST)), {"Content-Encoding": "gzip"}),
]


@pytest.mark.parametrize("number", range(len(BAD_REQUESTS)))
def test_bad_request(port, number):
    expected, pattern, body, headers = BAD_REQUESTS[number]
    status, _, response = post(port, body, headers)
    assert status == expected, response
    assert re.search(pattern, strict_json(response)["error"])
    assert echo(port, "INT8", [1, 1], [5]) == [5]


BAD_HTTP = {
    "not HTTP": (400, b"\xff\0 what\r\n\r\n"),
    "no route": (404, b"GET /v2/%ff%0a HTTP/1.1\r\n\r\n"),
    "no route to post": (404, b"POST /%0a HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
    "odd model": (404, b"GET /v2/models/%ff%00 HTTP/1.1\r\n\r\n"),
    "long model": (404, b"GET /v2/models/" + b"a" * 8100 + b" HTTP/1.1\r\n\r\n"),
    "long range": (404, b"GET / HTTP/1.1\r\nRange: bytes=" + b"0" * 8100 + b"-\r\n\r\n"),
    "long path": (414, b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n"),
    "endless headers": (400, b"GET /v2 HTTP/1.1\r\n" + b"a: b\r\n" * 100_000),
    "method": (405, b"PUT /v2 HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
    "no length": (400, b"POST /v2/models/echo/infer HTTP/1.1\r\n\r\n"),
    "bad chunk": (
        400,
        b"POST /v2/models/echo/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nz\r\n",
    ),
}


@pytest.mark.parametrize("name", BAD_HTTP)
def test_bad_http(client, port, name):
    status, request = BAD_HTTP[name]
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(request)
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert response.status == status
        assert strict_json(response.read())["error"]


def test_an_unread_body_is_not_taken_for_a_request(port):
    inner = b"GET /v2/health/live HTTP/1.1\r\n\r\n"
    outer = b"GET /v2 HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner)
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(inner + outer + inner)
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 2


def test_a_client_that_leaves(client, port):
    inputs = fill_inputs(1, 1 << 22)
    body, length = triton.InferenceServerClient.generate_request_body(inputs)
    head = f"POST /v2/models/fill/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
    request = f"{head}{JSON_LENGTH}: {length}\r\n\r\n".encode() + body
    for sent in (request, request[:-1], request[:9]):
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(sent)


def test_concurrent_clients(port):
    def work(seed):
        with connect(port) as client:
            for i in range(seed, seed + 10):
                check_encoder(client, i % 6, [i % 2 == 0] * 4)
                assert (
                    client.infer("fill", fill_inputs(i, i)).as_numpy("filled").tolist() == [i] * i
                )
                with refused(400, "."):
                    client.infer("fill", fill_inputs(i, -2))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_large_json_requests_take_turns(files):
    def work(number):
        request = echo_request("INT8", data=[number]) + b" " * (9 << 20)
        return post(port, request)[0]

    with serving(f"echo={files['echo']}") as (_, port), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1, 128, 2, -129, 3])) == [200, 400, 200, 400, 200]


def test_idle_connections_hold_up_nobody(port):
    with contextlib.ExitStack() as stack:
        connections = [http.client.HTTPConnection("127.0.0.1", port, PATIENCE) for _ in range(200)]
        for connection in connections * 2:
            stack.callback(connection.close)
            connection.request("GET", "/v2/health/ready")
            response = connection.getresponse()
            assert strict_json(response.read()) == {"ready": True}
            assert not response.will_close


def test_shutdown_finishes_a_request_under_way(files):
    with (
        serving(f"echo={files['echo']}") as (process, port),
        socket.create_connection(("127.0.0.1", port), PATIENCE) as idle,
        socket.create_connection(("127.0.0.1", port), PATIENCE) as busy,
    ):
        busy.sendall(
            b"POST /v2/models/echo/infer HTTP/1.1\r\nExpect: 100-continue\r\n"
            b"Content-Length: %d\r\n\r\n" % len(GOOD)
        )
        reader = busy.makefile("rb")
        assert reader.readline().startswith(b"HTTP/1.1 100")
        process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        busy.sendall(GOOD)
        assert b'"data":[1.0]' in reader.read()
        reader.close()


def test_startup_errors(files, port):
    model = f"m={files['fill']}"
    for status, pattern, arguments in [
        (2, "no model", []),
        (2, "--port", ["--port", "65536", model]),
        (2, "--memory-limit", ["--memory-limit=1X", model]),
        (2, "--unknown", ["--unknown", "1", model]),
        (2, "two models", [model, model]),
        (1, "ONNX", [f"m={ENCODER / 'model.onnx'}"]),
        (1, "in use", ["--port", str(port), model]),
    ]:
        command = [BIN / "kserve_server", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status
        assert re.match(f"error: .*{pattern}", done.stderr)
