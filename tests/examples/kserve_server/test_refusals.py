"""Each mistake in a request gets its status and a message that names the cause."""

import gzip
import http.client
import re
import socket

import numpy as np
import pytest
import tritonclient.http as triton

from calls import (
    GOOD,
    JSON_LENGTH,
    MAX_REQUEST,
    PATIENCE,
    count_inputs,
    data_set,
    echo,
    echo_request,
    fill_inputs,
    post,
    refused,
    strict_json,
    tensor,
)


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
    "odd framing": (400, b"GET /v2 HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n"),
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
