"""pliant.compile of an ExportedProgram."""

import collections

import pytest
import torch
from test_models import CLOSE, bert, tokens
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close

import pliant


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def run(model, **inputs):
    return {name: torch.from_dlpack(array) for name, array in model.run(inputs).items()}


def test_bert_runs_at_50_lengths_and_can_be_saved(tmp_path, capfd, no_grad):
    model = bert()
    dims = {0: Dim("batch"), 1: Dim("length", max=512)}
    shapes = {"input_ids": dims, "attention_mask": dims}
    program = export(model, (), tokens(2, 7), dynamic_shapes=shapes)
    capfd.readouterr()
    pliant.compile(program).save(tmp_path / "bert.pliant")
    assert capfd.readouterr() == ("", "")
    fast = pliant.load(tmp_path / "bert.pliant")
    assert [(spec.name, spec.shape) for spec in (*fast.inputs, *fast.outputs)] == [
        ("input_ids", ("batch", "length")),
        ("attention_mask", ("batch", "length")),
        ("last_hidden_state", ("batch", "length", 32)),
        ("pooler_output", ("batch", 32)),
    ]
    for length in range(1, 51):
        inputs = tokens(1 + length % 4, length)
        assert_close(run(fast, **inputs), dict(model(**inputs)), **CLOSE)


def test_ranges_are_limits():
    shapes = {"x": {0: Dim("rows", min=4, max=9), 1: Dim.DYNAMIC}}
    program = export(Function(torch.sin), (torch.ones(5, 3),), dynamic_shapes=shapes)
    model = pliant.compile(program)
    assert model.inputs[0].shape == ("rows", "x_1")
    for shape in [(4, 1), (9, 0), (9, 1000)]:
        assert_close(run(model, x=torch.ones(shape))["output"], torch.ones(shape).sin())
    for rows in (3, 10):
        with pytest.raises(pliant.InvalidArgumentError, match="rows"):
            run(model, x=torch.ones(rows, 3))

    narrowed = pliant.compile(program, dims={"rows": (0, 6)}, threads=1)
    assert narrowed.threads == 1
    for rows in (3, 7):
        with pytest.raises(pliant.InvalidArgumentError, match="rows"):
            run(narrowed, x=torch.ones(rows, 3))
    with pytest.raises(pliant.InvalidArgumentError, match="exported for 4 to 9"):
        pliant.compile(program, dims={"rows": 20})


def test_a_derived_dim():
    shapes = {"x": {0: 2 * Dim("pairs", max=8)}}
    function = Function(lambda x: x.view(-1, 2).sum(1))
    model = pliant.compile(export(function, (torch.ones(6),), dynamic_shapes=shapes))
    for size in (2, 16):
        assert_close(run(model, x=torch.ones(size))["output"], function(torch.ones(size)))
    for size in (5, 18):
        with pytest.raises(pliant.InvalidArgumentError):
            run(model, x=torch.ones(size))


Pair = collections.namedtuple("Pair", ["low", "high"])


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: (x + 1, None, x, x + 1), ["output_0", "output_2", "output_3"]),
        (lambda x: {"x": x + 1, "add": [x, x + 2]}, ["x_out", "add_0", "add_1"]),
        (lambda x: {"add": x.sin() + 1, "sin": x + 2}, ["add", "sin"]),
        (lambda x: Pair(x - 1, x + 1), ["low", "high"]),
    ],
)
def test_output_names(function, names):
    x = torch.randn(3)
    results = run(pliant.compile(export(Function(function), (x,))), x=x)
    assert list(results) == names
    expected = [leaf for leaf in torch.utils._pytree.tree_leaves(function(x)) if leaf is not None]
    assert_close(list(results.values()), expected)


def test_a_saved_program_with_a_branch(tmp_path):
    function = Function(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    program = export(function, (torch.ones(3),), dynamic_shapes={"x": {0: Dim("n", max=9)}})
    torch.export.save(program, tmp_path / "branch.pt2")
    model = pliant.compile(torch.export.load(tmp_path / "branch.pt2"))
    for x in (torch.ones(4), -torch.ones(1)):
        assert_close(run(model, x=x)["output"], function(x))


def test_weights_too_large_for_one_message(monkeypatch, no_grad):
    monkeypatch.setattr("pliant._torch.onnx_model._MOST_INLINE_BYTES", 0)
    linear, x = nn.Linear(40, 40), torch.randn(3, 40)
    assert_close(run(pliant.compile(export(linear, (x,))), input=x)["output"], linear(x))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Function(lambda x: x.add_(1) * 2), "changes 'x' in place"),
        (nn.BatchNorm1d(3), "changes 'running_mean' in place"),
        (Function(torch.linalg.det), "Det"),
        (Function(torch.special.bessel_j0), "bessel_j0"),
    ],
)
def test_refusals_name_the_cause(module, message):
    program = export(module, (torch.randn(3, 3),))
    with pytest.raises(pliant.UnimplementedError, match=message):
        pliant.compile(program)
