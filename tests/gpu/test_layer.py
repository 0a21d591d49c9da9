"""The PTX of an f16 transformer layer of a real width."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from commands import PLIANT, PTXAS, assert_no_spills, run

WIDTH = 768


@pytest.fixture(scope="module", params=[32, 64, 128])
def layer(request, tmp_path_factory):
    """Its file, for each size of head."""
    random, node, weights, nodes = np.random.default_rng(0), helper.make_node, {}, []

    def linear(x, y, rows=WIDTH, columns=WIDTH):
        weights[f"{y}.w"] = random.standard_normal((rows, columns)) * 0.02
        weights[f"{y}.b"] = random.standard_normal(columns)
        nodes.append(node("MatMul", [x, f"{y}.w"], [f"{y}.product"]))
        nodes.append(node("Add", [f"{y}.product", f"{y}.b"], [y]))

    weights["gain"], heads = np.ones(WIDTH), WIDTH // request.param
    nodes.append(node("LayerNormalization", ["x", "gain"], ["normal"]))
    for name in "qkv":
        linear("normal", name)
    nodes.append(node("Attention", [*"qkv", "mask"], ["a"], q_num_heads=heads, kv_num_heads=heads))
    linear("a", "mixed")
    nodes.append(node("Add", ["mixed", "x"], ["sum"]))
    nodes.append(node("LayerNormalization", ["sum", "gain"], ["middle"]))
    linear("middle", "up", columns=4 * WIDTH)
    nodes.append(node("Gelu", ["up"], ["hidden"]))
    linear("hidden", "down", rows=4 * WIDTH)
    nodes.append(node("Add", ["down", "sum"], ["y"]))
    shapes = {"x": ["b", "s", WIDTH], "mask": ["b", 1, "s", "s"], "y": ["b", "s", WIDTH]}
    ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT16, s) for n, s in shapes.items()]
    tensors = [numpy_helper.from_array(x.astype(np.float16), name) for name, x in weights.items()]
    graph = helper.make_graph(nodes, "layer", ends[:2], ends[2:], tensors)
    path = tmp_path_factory.mktemp("layer") / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]), path)
    return path


def loop_around(kernel, instruction):
    """The text of the blocks that lie on a cycle through the first one with `instruction`."""
    blocks = re.split(r"^(?=\$L__\w+:)", kernel, flags=re.MULTILINE)
    numbers = {block.split(":")[0]: i for i, block in enumerate(blocks)}

    def after(i):
        goes_on = i + 1 < len(blocks) and not re.search(r"^\s(bra|ret)", blocks[i], re.MULTILINE)
        targets = re.findall(r"bra(?:\.uni)?\s+(\S+);", blocks[i])
        return [numbers[label] for label in targets] + [i + 1] * goes_on

    def reached_from(i):
        found, pending = set(), after(i)
        while pending:
            if (j := pending.pop()) not in found:
                found.add(j)
                pending += after(j)
        return found

    start = next(i for i, block in enumerate(blocks) if instruction in block)
    return "".join(blocks[i] for i in reached_from(start) if start in reached_from(i))


def test_inner_loops_copy_ahead_and_multiply_halves(layer, tmp_path):
    compiled = tmp_path / "model.pliant"
    run(PLIANT, "compile", layer, "--target=cuda", "-o", compiled, "--dump-ir", tmp_path)
    assert compiled.stat().st_size <= 1.15 * layer.stat().st_size
    (source,) = tmp_path.glob("*.ptx")
    assert not re.search(r"\.(f64|tf32)", source.read_text())
    kernels = [kernel for kernel in source.read_text().split(".entry ") if "mma.sync" in kernel]
    # The small tiling takes 768 steps in three slices, which are written out.
    loops = [(kernel, loop) for kernel in kernels if (loop := loop_around(kernel, "mma.sync"))]
    assert len(loops) > len(kernels) / 2
    assert {kernel.split("_")[1] for kernel, _ in loops} == {"matmul", "stitch"}
    for kernel, loop in loops:
        for meant in ["row.col.f32.f16.f16.f32", "ldmatrix", "cp.async.cg", "cp.async.wait_group"]:
            assert meant in loop
        assert "st.shared" not in loop
        assert "ld.global" not in loop or kernel.startswith("pliant_stitch")  # That is the mask.


@pytest.mark.skipif(not PTXAS, reason="ptxas, which comes with the CUDA toolkit, is not installed")
def test_nothing_spills(layer, tmp_path):
    assert_no_spills(layer, tmp_path)
