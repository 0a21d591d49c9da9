"""Debian 12's lavapipe ends a thread's loops after 65,535 turns, and does not say so."""

import numpy as np
import onnx
import pytest

import pliant


def test_a_sum_that_the_driver_cuts_short_is_an_error():
    text = "(float[1, k] a, float[k, 1] b) => (float[1, 1] y) { y = MatMul(a, b) }"
    source = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> sum {text}')
    model = pliant.compile(source, target="vulkan")

    def total(count):
        return model.run({"a": np.ones((1, count), "f4"), "b": np.ones((count, 1), "f4")})["y"]

    with pytest.raises(pliant.Error, match="the driver ended the loops of kernel"):
        total(2_000_000)
    assert total(1000) == 1000
