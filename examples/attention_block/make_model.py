"""Writes the attention block that docs/internals/walkthrough.md follows through the compiler.

usage: python make_model.py MODEL.onnx
"""

import sys

import numpy as np
import onnx
import onnx.parser

GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
block (float[batch, seq, 64] x) => (float[batch, seq, 64] y)
<int64[1] zero = {0}, float scale = {0.125}>
{
  length = Shape <start = 1, end = 2> (x)
  positions = Slice(table, zero, length)
  h = Add(x, positions)
  q = MatMul(h, wq)
  k = MatMul(h, wk)
  v = MatMul(h, wv)
  kt = Transpose <perm = [0, 2, 1]> (k)
  products = MatMul(q, kt)
  scores = Mul(products, scale)
  weights = Softmax(scores)
  mixed = MatMul(weights, v)
  projected = MatMul(mixed, wo)
  y = Add(projected, h)
}
"""
WEIGHT_ROWS = {"table": 512, "wq": 64, "wk": 64, "wv": 64, "wo": 64}


def main(path: str) -> None:
    model = onnx.parser.parse_model(GRAPH)
    for node in model.graph.node:
        node.name = node.output[0]
    random = np.random.default_rng(0)
    for name, rows in WEIGHT_ROWS.items():
        values = random.normal(0, 0.1, (rows, 64)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)


if __name__ == "__main__":
    main(sys.argv[1])
