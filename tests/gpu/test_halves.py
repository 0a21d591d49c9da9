"""The models among the acceptance cases, converted to 16 bits, on a GPU target."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

import pliant
from commands import PLIANT, assert_shaders_are_valid, cases, check_case, run

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
# The second has a cache and a gated product, and the third a position bias.
SAMPLE = {
    "bert_hf5_sdpa_dynamo_opset18",
    "llama_past_hf5_sdpa_dynamo_opset23",
    "t5_encoder_torchscript_opset13",
}
# The pattern leaves out the int8 model.
MODELS = cases(SAMPLE, "models/*[!8]_torchscript_*", "models/*_dynamo_*")


@pytest.fixture
def converted(case, tmp_path):
    """Its outputs are ONNX Runtime's. The converter clips masks, which changes those of f32."""
    folder = tmp_path / case.name
    shutil.copytree(case, folder)
    onnx.save(convert_float_to_float16(onnx.load(case / "model.onnx")), folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for data in folder.glob("test_data_set_*"):
        inputs = {}
        for number, declared in enumerate(session.get_inputs()):
            x = numpy_helper.to_array(onnx.load_tensor(data / f"input_{number}.pb"))
            inputs[declared.name] = x = x.astype(np.float16) if x.dtype == np.float32 else x
            onnx.save_tensor(numpy_helper.from_array(x, declared.name), data / f"input_{number}.pb")
        for number, y in enumerate(session.run(None, inputs)):
            onnx.save_tensor(numpy_helper.from_array(y), data / f"output_{number}.pb")
    return folder


@pytest.mark.parametrize("target", ["cuda", "vulkan"])
@pytest.mark.parametrize("case", MODELS)
def test_results_are_onnx_runtimes(converted, target):
    check_case(converted, target)


@pytest.mark.parametrize("case", MODELS)
def test_every_vulkan_shader_is_valid(converted, tmp_path):
    assert_shaders_are_valid(converted / "model.onnx", tmp_path)


def as_brain_floats(tensor):
    if tensor.data_type == onnx.TensorProto.FLOAT16:
        rounded = numpy_helper.to_array(tensor).astype(BFLOAT16)
        tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))


@pytest.mark.parametrize("case", cases((), "models/*_dynamo_opset2*", "models/*hf5*_opset18"))
def test_cuda_results_in_bf16_are_near_the_cpus(converted):
    """ONNX Runtime has no such kernels. The CPU computes in f32 from the same weights."""
    model = onnx.load(converted / "model.onnx")
    graph, half = model.graph, onnx.TensorProto.FLOAT16
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == half:
            value.type.tensor_type.elem_type = onnx.TensorProto.BFLOAT16
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        as_brain_floats(tensor)
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == half:
            attribute.i = onnx.TensorProto.BFLOAT16
    on_cpu, on_cuda = (pliant.compile(model, target=target) for target in ("cpu", "cuda"))
    for data in converted.glob("test_data_set_*"):
        tensors = [onnx.load_tensor(path) for path in data.glob("input_*.pb")]
        for tensor in tensors:
            as_brain_floats(tensor)
        inputs = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
        for got, want in zip(*(m.run(inputs).values() for m in (on_cuda, on_cpu)), strict=True):
            error = np.linalg.norm(got.astype(float) - want.astype(float))
            assert error <= 0.02 * np.linalg.norm(want.astype(float))


# PoCL takes long to compile, so these are few, and none is in the sample.
@pytest.mark.parametrize("case", cases((), *(f"models/{name}" for name in sorted(SAMPLE))))
def test_opencl_results_are_onnx_runtimes(converted):
    check_case(converted, "opencl")


@pytest.mark.parametrize("case", cases(SAMPLE, "models/bert_hf5*", "models/llama_*"))
def test_cuda_transformers_run_on_tensor_cores(converted):
    model = converted / "model.onnx"
    listing = json.loads(run(PLIANT, "inspect", model, "--target", "cuda", "--json").stdout)
    for kind in ["matmul", "attention"]:
        kernels = [kernel for kernel in listing["kernels"] if kernel["kind"] == kind]
        plain = [k for k in kernels if all("tensor cores" not in v["name"] for v in k["versions"])]
        assert kernels
        # A rotary embedding's angles are an outer product, which is not rounded.
        assert len(plain) <= (kind == "matmul" and "llama" in converted.name), plain
