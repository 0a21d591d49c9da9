"""16-bit floats are rounded where eager PyTorch rounds them."""

import pytest
import torch
from test_exported import Function
from test_semantics import compiled
from torch.nn import functional
from torch.testing import assert_close

import pliant

each_dtype = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def test_what_reads_an_overflow_or_underflow_sees_it(watch):
    def function(x, small):
        product = x @ x.t()
        return (
            (product.nan_to_num(), product.isfinite(), product.float(), product / 8),
            ((x * x).isposinf(), (-x * x).isneginf(), torch.where(x > 0, x * x, x).float()),
            ((small * small).any(1), (small * small).bool(), (x.float() * 1e3).half() @ small.t()),
        )

    arguments = torch.full((1, 2), 300.0).half(), torch.full((3, 2), 1e-5).half()
    assert_close(compiled(function)(*arguments), function(*arguments), rtol=0, atol=0)
    assert (watch.runs, watch.warnings) == (1, [])


@each_dtype
def test_each_result_is_rounded_before_the_next_operator(watch, dtype):
    def function(x, wide):
        image = x[None, None]
        results = (
            *(x * x, x.exp(), x.sum(0), x.var(0), x.cumsum(0), x.softmax(0), x @ x, x @ x[0]),
            *(torch.addmm(x, x, x), functional.conv2d(image, image[..., :3, :3])),
            functional.scaled_dot_product_attention(image, image, image),
            *(wide.to(dtype), torch.where(x > 0, x, wide[0, 0]), x.masked_fill(x > 0, wide[0, 0])),
            *(torch.empty_like(x).copy_(wide), torch.arange(4090, 4100, dtype=dtype)),
        )
        return [(y, y.float(), torch.cat([y, y]).frac()) for y in results]

    for y, widened, fractions in compiled(function)(torch.randn(8, 8).to(dtype), torch.randn(8, 8)):
        assert_close((widened, fractions), (y.float(), torch.cat([y, y]).frac()), rtol=0, atol=0)
    assert (watch.runs, watch.warnings) == (1, [])


def test_rounding_makes_the_ties_of_an_argmax(watch):
    def function(x, w):
        return (x @ w).argmax(-1)

    x, w = torch.ones(2, 2).bfloat16(), torch.tensor([[256.0, 256], [0.25, 0.5]]).bfloat16()
    assert compiled(function)(x, w).tolist() == function(x, w).tolist() == [0, 0]
    assert watch.runs == 1


WITH_A_NUMBER = {
    "add": lambda x, y, s: (x + s, x - s, s - x),
    "mul": lambda x, y, s: (x * s, x / s, torch.mul(s, x), torch.div(s, x)),
    "alpha": lambda x, y, s: (x.add(y, alpha=s), x.sub(y, alpha=s), torch.rsub(x, y, alpha=s)),
    "value": lambda x, y, s: (x.addcmul(y, y, value=s), x.addcdiv(y, x, value=s)),
    "remainder": lambda x, y, s: (x % s, x.fmod(s)),
    "pow": lambda x, y, s: (x.abs() ** s, torch.pow(s, x)),
    "lerp": lambda x, y, s: (x.lerp(y, s),),
    "slope": lambda x, y, s: (functional.leaky_relu(x, s), functional.softplus(x, s)),
    "elu": lambda x, y, s: (functional.elu(x, s), functional.celu(x, s)),
}


@each_dtype
@pytest.mark.parametrize("kind", ["constant", "varying", "tensor"])
def test_a_number_is_rounded_only_where_pytorch_rounds_it(watch, dtype, kind):
    names = {"tensor": ["add", "mul", "remainder", "pow", "lerp"]}.get(kind, WITH_A_NUMBER)

    def function(x, y, number):
        return {name: WITH_A_NUMBER[name](x, y, number) for name in names}

    x, y = (torch.randn(2, 1024) * 3).to(dtype)
    number = torch.tensor(1.7) if kind == "tensor" else 1.7
    actual = compiled(function, dynamic=kind == "varying")(x, y, number)
    for name, results in function(x, y, number).items():
        for place, expected in enumerate(results):
            assert_close(actual[name][place], expected)
            # The wrong choice changes the last bit of 4% or more. Another f32 kernel seldom does.
            assert (actual[name][place] != expected).sum() <= 5, (name, place)
    assert (watch.runs, watch.warnings) == (1, [])


def test_operands_that_overflow_when_rounded(watch):
    def function(x, wide):
        return x + 7e4, x % 1e5, wide.sum(dtype=torch.half), wide.mean(dtype=torch.half)

    arguments = torch.tensor([-6e4, 3]).half(), torch.tensor([1e5, -1e5 + 8])
    assert_close(compiled(function)(*arguments), function(*arguments), equal_nan=True)
    assert (watch.runs, watch.warnings) == (1, [])


@each_dtype
def test_rounding_stores_neither_a_table_nor_the_scores_of_attention(dtype, tmp_path):
    length, embedding = 2048, torch.nn.Embedding(20_000, 32, dtype=dtype)
    attention = Function(lambda x: (x @ x.transpose(1, 2) * 0.17).softmax(-1) @ x)
    ids = torch.randint(20_000, (1, length))
    model = pliant.compile(
        torch.export.export(torch.nn.Sequential(embedding, attention), (ids,)), threads=1
    )
    model.save(tmp_path / "model.pliant")
    assert (tmp_path / "model.pliant").stat().st_size < 1.5 * embedding.weight.nbytes
    assert model.preview({"input": ids.shape}).peak_bytes < length * length
