"""pliant.compile of an ExportedProgram."""

import collections

import pytest
import torch
import transformers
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


@pytest.mark.parametrize("family", ["gpt2", "llama", "resnet"])
def test_whole_models(family, no_grad):
    if family == "resnet":
        sizes = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}
        name, first, second = "pixel_values", torch.randn(2, 3, 32, 32), torch.randn(3, 3, 32, 32)
    else:
        sizes = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 1, "use_cache": False}
        sizes |= {"num_attention_heads": 2, "intermediate_size": 48}
        name, first, second = "input_ids", torch.randint(100, (2, 7)), torch.randint(100, (3, 7))
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    fast = pliant.compile(export(model, (first,), dynamic_shapes=[{0: Dim.DYNAMIC}]))
    assert_close(run(fast, **{name: second}), dict(model(second)), **CLOSE)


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


def test_the_model_has_its_own_copy_of_the_weights(no_grad):
    linear, x = nn.Linear(40, 40), torch.randn(3, 40)
    program, before = export(linear, (x,)), linear(x)
    model = pliant.compile(program, cache=True)
    linear.weight.data[7] = 1
    linear.bias.data[3] = 5
    assert_close(run(model, input=x)["output"], before)
    assert_close(run(pliant.compile(program, cache=True), input=x)["output"], linear(x))


def test_an_assertion_is_kept():
    def function(x):
        torch._assert_async(x.sum() > 0, "not positive")
        return x + 1

    model = pliant.compile(export(Function(function), (torch.ones(3),)))
    assert_close(run(model, x=torch.ones(3))["output"], torch.full((3,), 2.0))
    with pytest.raises(pliant.InvalidArgumentError, match="not positive"):
        run(model, x=-torch.ones(3))


@pytest.mark.parametrize("index", [10, -1])
def test_an_index_that_pytorch_refuses_is_an_error(index):
    model = pliant.compile(export(nn.Embedding(10, 4), (torch.tensor([1, 2]),)))
    with pytest.raises(pliant.InvalidArgumentError):
        run(model, input=torch.tensor([1, index]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.log1p(), x.expm1(), x.sign(), x % 0.3, x // 0.1),
        lambda x: (x[x > 0.5] * 2, (x > 0).nonzero()),
        lambda x: x * x[0, 0].item() + x.numel(),
        lambda x: x[: (x.size(0) + 1) // 2] / x.size(0) ** 0.5 + (3 - x.size(0)) // 2,
        lambda x: nn.functional.interpolate(x[None, None], scale_factor=1.5),
        lambda x: nn.functional.interpolate(x[None, None], (7, 5), mode="bilinear"),
    ],
)
def test_other_values_and_sizes_than_those_exported(function):
    program = export(Function(function), (torch.rand(6, 4),), dynamic_shapes={"x": {0: Dim.AUTO}})
    x = torch.tensor([[1e-9, -0.75, 1, 80]]) * torch.linspace(1, 0.1, 9)[:, None]
    expected = torch.utils._pytree.tree_leaves(function(x))
    actual = list(run(pliant.compile(program), x=x).values())
    assert_close(actual, expected, atol=0, rtol=1e-4)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Function(lambda x: x.add_(1) * 2), "changes 'x' in place"),
        (nn.BatchNorm1d(3), "changes 'running_mean' in place"),
        (Function(torch.linalg.det), "aten._linalg_det.default is not on the allow-list"),
        (Function(torch.special.bessel_j0), "bessel_j0"),
        (Function(torch.special.erfcx), "erfcx"),
        (
            Function(lambda x: x.to(torch.uint32)),
            "_to_copy.default is not admitted for torch.uint32",
        ),
        (
            Function(lambda x: nn.functional.avg_pool2d(x[None], 2, divisor_override=1)),
            "avg_pool2d.default is not admitted with divisor_override=1",
        ),
        (Function(lambda x: torch.cond(x.sum() > 0, torch.erfc, torch.cos, (x,))), "erfc"),
    ],
)
def test_refusals_name_the_cause(module, message):
    program = export(module, (torch.randn(3, 3),))
    with pytest.raises(pliant.UnimplementedError, match=message):
        pliant.compile(program)
