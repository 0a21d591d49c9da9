"""Tensors whose memory does not hold their elements, which DLPack cannot say."""

import pytest
import torch
from onnx import TensorProto, helper
from torch.testing import assert_close

import pliant

LAZY = {
    "negation": lambda: torch.tensor([2.0, -3, 4])._neg_view(),
    "part of a conjugate": lambda: torch.tensor([1 + 2j]).conj().imag,
    "zeros": lambda: torch._efficientzerotensor(3),
}


@pytest.fixture
def relu():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    return pliant.compile(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]))


@pytest.mark.parametrize("kind", LAZY)
def test_an_input_is_read_as_pytorch_reads_it(relu, kind):
    x = LAZY[kind]()
    assert relu.run({"x": x})["y"].tolist() == [max(number, 0) for number in x.clone().tolist()]


@pytest.mark.parametrize("kind", LAZY)
def test_an_output_buffer_is_refused_and_left_alone(relu, kind):
    out = LAZY[kind]()
    with pytest.raises(pliant.InvalidArgumentError, match="'y' is a lazy negation"):
        relu.run({"x": torch.ones(len(out))}, out={"y": out})
    assert_close(out.clone(), LAZY[kind]().clone())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_compile_reads_a_negation(watch, dtype):
    fast = torch.compile(lambda x: x.relu(), backend="pliant")
    x = torch.tensor([2.0, -3, 4], dtype=dtype)
    assert_close(fast(x), x.relu())
    assert_close(fast(x._neg_view()), (-x).relu())
    assert watch.runs == 2
