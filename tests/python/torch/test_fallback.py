"""What Pliant cannot take stays in PyTorch, with one warning, and the rest does not."""

import dataclasses

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from pliant._torch import allow_list, values

INPUTS = [torch.linspace(-1, 2, rows * 6).reshape(rows, 6).sin() for rows in (4, 7, 9)]


@torch.library.custom_op("pliant_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * 2)


twice.register_fake(torch.empty_like)


def check(function):
    fast = torch.compile(function, backend="pliant", dynamic=True)
    for x in INPUTS:
        torch.manual_seed(1)
        actual = fast(x)
        torch.manual_seed(1)
        assert_close(actual, function(x), rtol=1e-4, atol=1e-4)


def runs_per_call(watch, function):
    before = watch.runs
    torch.compile(function, backend="pliant", dynamic=True)(INPUTS[0])
    return watch.runs - before


def sample(x):
    grid = x.view(1, -1, 3, 2)
    return functional.grid_sample(x[None, None], grid, align_corners=False)


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        (twice, "pliant_test.twice.default is not on the allow-list"),
        (lambda x: torch.fft.rfft(x).abs(), "_fft_r2c"),
        (lambda x: torch.linalg.det(x.T @ x + torch.eye(6)), "det"),
        (lambda x: x.to(torch.uint32).float(), "is not admitted for torch.uint32"),
        (lambda x: x.topk(2).indices * 1.0, "where its result 1 is read"),
        (lambda x: functional.avg_pool2d(x[None], 2, divisor_override=3), "divisor_override=3"),
        (lambda x: functional.dropout(x, 0.5), "draws random numbers"),
        (lambda x: x + torch.randn_like(x), "draws random numbers"),
        (lambda x: x.T.as_strided((2, 2), (1, 3), 1), "as_strided"),
        (lambda x: torch.cond(x.sum() > 20, torch.sin, torch.cos, (x,)), "cond"),
        (sample, "grid_sampler"),
    ],
)
def test_one_operator_stays(watch, middle, cause):
    def function(x):
        return middle(x.cos() * 0.9).tanh() + x.sum()

    check(function)
    [warning] = watch.warnings
    assert cause in warning
    assert runs_per_call(watch, function) >= 2


def test_a_graph_with_nothing_for_pliant(watch):
    check(lambda x: twice(twice(x)))
    [warning] = watch.warnings
    assert "(2 times)" in warning
    assert watch.runs == 0


@pytest.mark.parametrize("capture", [False, True])
def test_shapes_and_scalars_that_depend_on_data(watch, capture):
    def function(x):
        picked = x[x.cos() > 0.8] * 2
        return picked, picked.sum() + x.sum().item(), (x > 0).nonzero().flip(0)

    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=capture, capture_scalar_outputs=capture
    ):
        check(function)
    assert watch.runs >= len(INPUTS)


def test_an_assertion_is_kept(watch):
    def function(x):
        torch._assert_async((x * 2).sum() > 0, "not positive")
        return x + 1

    fast = torch.compile(function, backend="pliant", dynamic=True)
    assert_close(fast(torch.ones(3)), torch.full((3,), 2.0))
    with pytest.raises(RuntimeError, match="not positive"):
        fast(-torch.ones(3))
    assert watch.warnings == []


def test_an_operator_that_the_compiler_refuses_is_left_to_pytorch(watch, monkeypatch):
    entry = allow_list.ENTRIES[torch.ops.aten.cos.default]
    lacking = dataclasses.replace(entry, translation=lambda x: values.op("StringNormalizer", x))
    monkeypatch.setitem(allow_list.ENTRIES, torch.ops.aten.cos.default, lacking)

    def function(x):
        return ((x + 1).exp().cos() * 3).abs()

    check(function)
    [warning] = watch.warnings
    assert "aten.cos.default is refused" in warning
    assert runs_per_call(watch, function) >= 2


def test_training_with_dropout_stays_whole(watch):
    model = nn.Sequential(nn.Linear(6, 8), nn.Dropout(0.5))
    gradients = []
    for call in (torch.compile(model, backend="pliant", dynamic=True), model):
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(call(INPUTS[0]).sum(), list(model.parameters())))
    assert_close(*gradients)
    [warning] = watch.warnings
    assert "torch.no_grad()" in warning


def test_another_device(watch):
    result = torch.compile(lambda x: x.sin(), backend="pliant")(torch.empty(3, device="meta"))
    assert (result.device.type, result.shape) == ("meta", (3,))
    [warning] = watch.warnings
    assert "'meta'" in warning
