"""Linear interpolation gives what PyTorch's kernels give, and not what its tracing would."""

import math

import pytest
import torch
from test_exported import Function, run
from test_semantics import check, compiled
from torch.nn import functional
from torch.testing import assert_close

import pliant

MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}
SETTINGS = [
    {"scale_factor": 2.0},
    {"scale_factor": 1.1},
    {"size": 3},
    {"size": 9, "align_corners": True},
    {"size": 1, "align_corners": True},
]


def resized(x):
    return [functional.interpolate(x, mode=MODES[x.dim() - 2], **given) for given in SETTINGS]


def extremes(rank):
    """Its channels hold infinities, values whose differences overflow, and ordinary values."""
    x = torch.randn(2, 3, *[4] * rank)
    x[:, 0, ..., 1:3] = -math.inf
    x[:, 1] = torch.tensor([3e38, -1.5e38, 3.2e38, -1.4e38])
    return x


@pytest.mark.parametrize("rank", MODES)
def test_compiled(watch, rank):
    check(resized, extremes(rank), torch.randn(2, 3, *[5] * rank))
    assert (watch.runs, watch.warnings) == (2, [])


@pytest.mark.parametrize("rank", MODES)
def test_exported(rank):
    x = extremes(rank)
    model = pliant.compile(torch.export.export(Function(resized), (x,)))
    assert_close(list(run(model, x=x).values()), resized(x), equal_nan=True)


def test_inference_mode_keeps_the_dtype_and_layout(watch):
    def function(x):
        return functional.interpolate(x, scale_factor=2.0, mode="bilinear")

    x = extremes(2).bfloat16().contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        assert_close(compiled(function)(x), function(x), equal_nan=True, check_stride=True)
    assert (watch.runs, watch.warnings) == (1, [])


def test_gradients(watch):
    def function(x):
        return functional.interpolate(x, (7, 3), mode="bilinear").sin().sum()

    x = torch.randn(2, 3, 4, 5, requires_grad=True)
    assert_close(*(torch.autograd.grad(way(x), x) for way in (compiled(function), function)))
    assert (watch.runs, watch.warnings) == (1, [])
