"""A compiled function means what it does in eager PyTorch."""

import concurrent.futures
import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import pliant

SHAPES = [(3, 5), (4, 7), (6, 6), (1, 4), (2, 1), (0, 3)]


def compiled(function, **settings):
    return torch.compile(function, backend="pliant", **({"dynamic": True} | settings))


def check(function, *calls, **settings):
    fast = compiled(function, **settings)
    for arguments in calls:
        arguments = arguments if isinstance(arguments, tuple) else (arguments,)
        assert_close(fast(*arguments), function(*arguments), equal_nan=True)


@pytest.mark.parametrize("dynamic", [True, False, None])
def test_special_and_equal_sizes(watch, dynamic):
    shapes = [(5, 5), *SHAPES]
    check(lambda x: (x.exp().sum(0), x @ x.T), *map(torch.randn, shapes), dynamic=dynamic)
    assert (watch.runs, watch.warnings) == (len(shapes), [])


def test_python_scalars_in_and_out(watch):
    def function(x, count, factor):
        y = x * factor + count + x.size(0)
        return (
            y / math.sqrt(x.size(1)),
            x.size(0) * count,
            x.size(1) / 2,
            None,
            (count - 9) // 2 * x,
        )

    calls = [
        (torch.randn(3, 5), 4, 0.5),
        (torch.randn(4, 7), 6, 2.25),
        (torch.randn(2, 9), -3, 1e3),
    ]
    check(function, *calls)
    assert (watch.runs, watch.warnings) == (3, [])


def test_a_float_computed_from_sizes(watch):
    def function(x):
        return functional.interpolate(x[None, None], size=(5, 9), mode="bilinear")

    check(function, torch.randn(6, 8), torch.randn(7, 11))
    assert watch.warnings == []


def test_sizes_that_are_expressions(watch):
    def function(x, rows):
        y = torch.cat([x, x]).flatten().sin()
        torch._dynamo.graph_break()
        return y.view(2, -1)[:, 1:].cos() + torch.ones(rows, 1, 1)

    check(function, (torch.randn(3, 5), 4), (torch.randn(4, 7), 9))
    assert (watch.compilations, watch.runs, watch.warnings) == (2, 4, [])


def test_splits(watch):
    def function(x):
        pieces = *x.chunk(2), *x.split(3, -1), *x.split([1, x.size(0) - 1]), *x.T[:2].unbind()
        return [piece.exp() for piece in pieces]

    check(function, torch.randn(5, 7), torch.randn(9, 8))
    assert (watch.runs, watch.warnings) == (2, [])


def test_extremes_that_the_first_call_did_not_have():
    def function(x):
        return x.log1p(), x.expm1(), torch.logaddexp(x, x * 2), x.diagonal() * 2, x.signbit()

    fast = compiled(function)
    fast(torch.rand(3, 4))
    x = torch.tensor([[1e-9, math.inf, 200, -0.0]]).repeat(3, 1)
    assert_close(fast(x), function(x), atol=0, rtol=1e-5)


def test_cumulative_and_rounded_floats_that_the_first_call_did_not_have():
    def function(x):
        return x.logcumsumexp(1), torch.div(x, 0.1, rounding_mode="floor"), x.copysign(-x) * 2

    fast = compiled(function)
    fast(torch.rand(3, 5))
    x = torch.tensor([[-200.0, -110, 1, 5, 200]]).repeat(3, 1)
    assert_close(fast(x), function(x), atol=0, rtol=1e-5)


def test_large_integers_that_the_first_call_did_not_have():
    def function(i):
        j = i % 5 - 7
        quotients = [torch.div(i, d, rounding_mode=m) for d in (3, j) for m in ("floor", "trunc")]
        rounded = [i.round(), i.floor(), i.trunc(), i.abs(), i.clamp(min=-(2**40) - 1), i.relu()]
        combined = [i.sum(1), i.cumsum(1), i.amax(1), i.argmax(1), (i % 99991).prod(0), i @ j.T]
        return *quotients, *rounded, *combined, i // j, i.fmod(j), (i % 99991) ** 3, i >> 1

    fast = compiled(function)
    fast(torch.arange(15).reshape(3, 5))
    i = torch.tensor([[100000007, -100000007, 2**53, 2**53 + 1, -(2**55) - 3]]).repeat(3, 1)
    assert_close(fast(i), function(i), atol=0, rtol=0)


def scatter_mean(source, index):
    return torch.zeros(3).scatter_reduce(0, index, source, "mean", include_self=False)


def pool_and_divide_by(divisor, **settings):
    return lambda x: functional.avg_pool2d(x, 2, divisor_override=divisor, **settings)


T = torch.tensor
TABLE = torch.arange(10.0).reshape(5, 2)
# A function, the arguments of a harmless first call, and those of a second
SECOND_CALLS = {
    "remainder of a quotient": (lambda n: (n / 41) % 1, [T([5.0, 10])], [T([41.0, 82])]),
    "floor of a quotient": (lambda n: (n / 41) // 1, [T([5.0, 10])], [T([41.0, 82])]),
    "greatest quotient": (lambda n: (n / 7).max().ceil(), [T([5.0, 10])], [T([21.0, 10])]),
    "scatter mean": (
        scatter_mean,
        [T([1.0, 2, 3]), T([0, 1, 2])],
        [T([1.0, 3, 5, 7]), T([0, 0, 2, 2])],
    ),
    "divisor": (pool_and_divide_by(1), [torch.zeros(1, 1, 2, 4)], [torch.ones(1, 1, 2, 4)]),
    "divisor at an edge": (
        pool_and_divide_by(4, ceil_mode=True),
        [torch.ones(1, 1, 2, 4)],
        [torch.ones(1, 1, 2, 5)],
    ),
    "float step": (lambda x: torch.arange(0, len(x), 0.7), [torch.zeros(4)], [torch.zeros(7)]),
    "log_ndtr": (torch.special.log_ndtr, [T([-1.0, 0, 1])], [T([-6.0, -10, -14])]),
    "erfcx": (torch.special.erfcx, [T([0.1, 0.5])], [T([5.0, 20])]),
    "erfc": (lambda x: x.erfc().log(), [T([0.1, 0.5])], [T([4.0, 5])]),
    "nan_to_num": (
        lambda x: x.nan_to_num() / 1e300,
        [torch.zeros(2).double()],
        [T([1e300, 1], dtype=torch.float64)],
    ),
    "wrapping cast": (lambda x: x.to(torch.uint8), [T([1.0, 2])], [T([-1.0, 300])]),
    "ties": (lambda x: x.topk(3), [torch.arange(40.0)], [torch.arange(40.0) % 2]),
}


@pytest.mark.filterwarnings("ignore:Pliant")
@pytest.mark.parametrize("name", SECOND_CALLS)
def test_a_second_call_with_harder_values(name):
    function, first, second = SECOND_CALLS[name]
    check(function, tuple(first), tuple(second))


@pytest.mark.filterwarnings("ignore:Pliant")
@pytest.mark.parametrize("method", ["index_add", "index_copy"])
def test_a_negative_index_in_a_second_call(method):
    fast = compiled(lambda x, index: getattr(x, method)(0, index, x[:3]))
    fast(TABLE, T([0, 1, 2]))
    with pytest.raises((IndexError, RuntimeError), match="index"):
        fast(TABLE, T([0, -1, 2]))


def test_outputs_alias_as_they_do_in_eager(watch):
    def function(x):
        y = x + 1
        return x, x[1:], y, y, y.T, y[0], x.clone(), y.clone(), x + 1

    x = torch.randn(3, 5)
    actual, expected = compiled(function)(x), function(x)
    assert_close(actual, expected, check_stride=True)

    def sharing(tensors):
        storages = [tensor.untyped_storage().data_ptr() for tensor in (x, *tensors)]
        return [storages.index(storage) for storage in storages]

    assert sharing(actual) == sharing(expected)
    assert (watch.runs, watch.warnings) == (1, [])


def test_a_constant_result_can_be_overwritten(watch):
    weight = nn.Parameter(torch.ones(4), requires_grad=False)
    fast = compiled(lambda: (weight.clone(), torch.zeros(3)))
    for _ in range(2):
        results = fast()
        assert_close(results, (torch.ones(4), torch.zeros(3)))
        for result in results:
            result.add_(5)
    assert watch.runs == 2


def test_mutation_of_inputs_that_overlap(watch):
    def function(x, y):
        x.mul_(2)
        x[0] = 1
        return x + y

    actual = torch.randn(4, 5)
    expected = actual.clone()
    assert_close(compiled(function)(actual[1:], actual[:3]), function(expected[1:], expected[:3]))
    assert_close(actual, expected)
    assert watch.runs > 0


def test_strides_survive_a_graph_break(watch):
    def function(x):
        y = x.permute(2, 0, 1) * 2
        torch._dynamo.graph_break()
        return y, y.permute(1, 2, 0).view(-1) + 1

    fast = compiled(function)
    for shape in [(2, 3, 4), (5, 2, 7)]:
        x = torch.randn(shape)
        assert_close(fast(x), function(x), check_stride=True)
    assert (watch.runs, watch.warnings) == (4, [])


def test_inputs_that_are_not_contiguous(watch):
    x = torch.randn(6, 8)
    fast = compiled(lambda x: x * 2 + 1)
    for view in (x.T, x[1:, ::2], x[0].expand(3, 8), x[2:]):
        assert_close(fast(view), view * 2 + 1, check_stride=True)
    assert (watch.runs, watch.warnings) == (4, [])


def test_tensors_go_in_and_out_without_copies(monkeypatch):
    run, seen = pliant.Model.run, []

    def spy(model, inputs):
        outputs = run(model, inputs)
        seen.extend(array.ctypes.data for array in (*inputs.values(), *outputs.values()))
        return outputs

    monkeypatch.setattr(pliant.Model, "run", spy)
    x = torch.randn(3, 5)
    y = compiled(lambda x: x.sin())(x)
    assert seen == [x.data_ptr(), y.data_ptr()]
    assert x.resize_(100).numel() == 100


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "int64", "int32", "int8", "uint8", "bool"]
)
def test_dtypes(watch, dtype):
    x = (torch.rand(3, 5) * 4).round().to(getattr(torch, dtype))
    check(lambda x: (x * x, x.sum(1), x > 0, x / 3, x * 0.1), x, x[:2])
    assert (watch.runs, watch.warnings) == (2, [])


def test_float64_keeps_its_precision(watch, no_grad):
    model = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.GELU(), nn.LeakyReLU(0.1)).double()
    x = torch.randn(3, 5, dtype=torch.float64)
    assert_close(compiled(model)(x), model(x), rtol=1e-9, atol=1e-9)
    assert watch.runs > 0


def test_f16_is_not_forced_on_numbers_or_statistics(watch, no_grad):
    norm = nn.BatchNorm1d(3).eval()
    norm.running_var.fill_(1e6)
    check(
        lambda x: (norm(x), x / 1e5, x / 1024 * 7e4), torch.linspace(90, 900, 6).view(2, 3).half()
    )
    assert (watch.runs, watch.warnings) == (1, [])


def test_autocast(watch, no_grad):
    model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3))
    fast, x = compiled(model), torch.randn(4, 5)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(fast(x), model(x), rtol=0.02, atol=0.02)
    assert_close(fast(x), model(x))
    assert (watch.runs, watch.warnings) == (2, [])


@pytest.mark.parametrize("mask_shape", [(5, 7), (2, 1, 5, 1), (2, 1, 1, 7)])
def test_attention_masks(watch, mask_shape):
    q, k, v = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 7, 8), torch.randn(2, 3, 7, 8)
    mask = torch.rand(mask_shape) > 0.4
    hides_all = mask.clone()
    hides_all[0] = False
    check(
        lambda *operands: functional.scaled_dot_product_attention(*operands),
        (q, k, v, mask),
        (q, k, v, hides_all),
    )
    assert (watch.runs, watch.warnings) == (2, [])


@pytest.mark.parametrize("index", [10, -1])
def test_an_index_out_of_range_raises_as_in_eager(watch, no_grad, index):
    model = nn.Embedding(10, 4)
    fast = compiled(model)
    good, bad = torch.tensor([1, 9, 0]), torch.tensor([1, index, 0])
    for _ in range(2):
        with pytest.raises(IndexError):
            fast(bad)
        assert_close(fast(good), model(good))
    assert (watch.runs, watch.warnings) == (2, [])


def test_gradients_are_kept(watch):
    def function(x):
        return (x.T * 2).tanh() @ x

    x = torch.randn(3, 5, requires_grad=True)
    actual, expected = compiled(function)(x).mul_(3), function(x).mul_(3)
    assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))
    assert (watch.runs, watch.warnings) == (1, [])


def test_threads_share_a_compilation(watch):
    model = nn.Linear(5, 8).requires_grad_(False)
    fast = compiled(model)
    fast(torch.randn(3, 5))
    inputs = [torch.randn(rows, 5) for rows in range(2, 200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(fast, inputs)), list(map(model, inputs)))
    assert (watch.compilations, watch.warnings) == (1, [])


def test_graphs_share_a_pool_of_torchs_size(monkeypatch):
    compile_model, pools = pliant.compile, []

    def spy(source, **options):
        model = compile_model(source, **options)
        pools.append((options["thread_pool"], model.threads))
        return model

    monkeypatch.setattr(pliant, "compile", spy)
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        check(lambda x: x.sin(), torch.randn(3))
        check(lambda x: x.cos(), torch.randn(3))
    finally:
        torch.set_num_threads(before)
    assert set(pools) == {(pools[0][0], 1)}


def test_options(watch, tmp_path):
    options = {"threads": 1, "fusion": "none", "cache": True, "cache_dir": tmp_path / "own"}
    check(lambda x: x.sin() + 1, torch.randn(3), options=options)
    assert watch.models[0]().threads == 1
    assert any((tmp_path / "own").iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"fusion": "most"},
        {"precision": "f8"},
        {"thread": 2},
        {"dims": {"s0": 4}},
        {"freezing": "no"},
    ],
)
def test_a_wrong_option_is_an_error(options):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=next(iter(options))):
        compiled(lambda x: x.sin(), options=options)(torch.randn(3))


def test_the_memory_limit_is_not_evaded():
    fast = compiled(lambda x: x @ x.T, options={"memory_limit": "1M"})
    with pytest.raises(pliant.ResourceExhaustedError):
        fast(torch.randn(2000, 3))
