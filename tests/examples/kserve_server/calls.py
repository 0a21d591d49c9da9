"""Starts examples/kserve_server, and calls it with tritonclient and with plain HTTP."""

import contextlib
import http.client
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROOT = Path(__file__).resolve().parents[3]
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


def numpy_type(name):
    return onnx.helper.tensor_dtype_to_np_dtype(
        onnx.TensorProto.DataType.Value(TYPES[name].upper())
    )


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


def connect(port):
    return triton.InferenceServerClient(
        f"127.0.0.1:{port}", connection_timeout=PATIENCE, network_timeout=PATIENCE
    )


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


GOOD = echo_request(data=[1])
