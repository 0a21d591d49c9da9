"""The protocol: metadata, tensors as JSON and as binary, compression and raw requests."""

import asyncio

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as async_triton

from calls import (
    JSON_LENGTH,
    TYPES,
    check_encoder,
    echo,
    echo_request,
    fill_inputs,
    numpy_type,
    post,
    refused,
    strict_json,
    tensor,
)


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
