#!/usr/bin/env python3
"""Compiles an ONNX model with a custom operator to one file, which run_model.c runs.

usage: compile_model.py OUTPUT.pliant
"""

import sys

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import pliant
import pliant.language as tl


@pliant.kernel
def scale_rows(x, out, width, length, BLOCK: tl.constexpr):
    """It takes a row in blocks, so one compile serves every width."""
    row = tl.program_id(0) * width
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + row + at, mask=at < width)
        squares += part * part
    factor = length * tl.rsqrt(tl.sum(squares))
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(out + row + at, tl.load(x + row + at, mask=at < width) * factor, mask=at < width)


@pliant.operator("com.example", "ScaleRows")
def scale_rows_operator(x, length=1.0):
    """Gives each row of a matrix that Euclidean length."""
    rows, width = x.shape
    out = x.new_zeros(x.shape)
    scale_rows[(rows,)](x, out, width, length, BLOCK=256)
    return out


def example_model():
    """y = ScaleRows(x + 1, length=2) * 3"""
    nodes = [
        helper.make_node("Add", ["x", "one"], ["sum"]),
        helper.make_node("ScaleRows", ["sum"], ["scaled"], domain="com.example", length=2.0),
        helper.make_node("Mul", ["scaled", "three"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", "width"]) for n in "xy")
    numbers = [numpy_helper.from_array(np.float32(v), n) for n, v in [("one", 1), ("three", 3)]]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.example", 1)]
    graph = helper.make_graph(nodes, "example", [x], [y], numbers)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


if __name__ == "__main__":
    pliant.compile(example_model()).save(sys.argv[1])
