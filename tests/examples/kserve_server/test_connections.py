"""Many clients at once, clients that misbehave, starting and stopping."""

import contextlib
import http.client
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import tritonclient.http as triton

from calls import (
    BIN,
    ENCODER,
    GOOD,
    JSON_LENGTH,
    PATIENCE,
    check_encoder,
    connect,
    echo_request,
    fill_inputs,
    post,
    refused,
    serving,
    strict_json,
)


def test_an_unread_body_is_not_taken_for_a_request(port):
    inner = b"GET /v2/health/live HTTP/1.1\r\n\r\n"
    outer = b"GET /v2 HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner)
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(inner + outer + inner)
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 2


def test_head_and_old_http(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(b"HEAD /v2 HTTP/1.1\r\n\r\nGET /v2/health/live?x=1 HTTP/1.0\r\n\r\n")
        first, second, body = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert first.startswith(b"HTTP/1.1 200")
    assert second.startswith(b"HTTP/1.0 200")
    assert strict_json(body) == {"live": True}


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
