"""Kernels on PyTorch's tensors, and as torch.library operators under torch.compile."""

import warnings

import pytest
import torch

import pliant
import pliant.language as tl

eager_calls = []


@pliant.kernel
def affine_kernel(x, shift, out, signs, n, factor, NEGATE: tl.constexpr):  # noqa: N803
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    y = tl.load(x + at, mask=at < n) * factor
    if shift is not None:
        y += tl.load(shift + at, mask=at < n)
    tl.store(out + at, -y if NEGATE else y, mask=at < n)
    tl.store(signs + at, y > 0, mask=at < n)


@torch.library.custom_op("pliant_test::affine", mutates_args=())
@pliant.operator("test.torch", "Affine", torch_op="pliant_test::affine")
def affine(
    x: torch.Tensor, factor: float, shift: torch.Tensor | None = None, negate: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    if isinstance(x, torch.Tensor):
        eager_calls.append(x.shape)
    x, n = x.contiguous(), x.numel()
    out, signs = x.new_zeros(x.shape), torch.empty_like(x, dtype=torch.bool)
    affine_kernel[(tl.cdiv(n, 64),)](x, shift, out, signs, n, factor, negate)
    return out, signs


@affine.register_fake
def _(x, factor, shift=None, negate=False):
    return x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.bool)


class Net(torch.nn.Module):
    def forward(self, x):
        y, signs = affine(x.t().sin(), 0.1)
        z, _ = affine(y, 3.0, shift=signs.to(x.dtype), negate=True)
        return z.t() + x


def reference(x):
    y = x.sin() * 0.1
    return x - (y * 3 + (y > 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_one_registration_serves_eager_mode_and_torch_compile(dtype):
    compiled = torch.compile(Net(), backend="pliant", dynamic=True, fullgraph=True)
    for shape in [(3, 5), (40, 7), (2, 129)]:
        x = torch.randn(shape, dtype=dtype)
        eager_calls.clear()
        with warnings.catch_warnings(), torch.no_grad():
            warnings.filterwarnings("error", "Pliant")
            result = compiled(x)
        assert eager_calls == []
        torch.testing.assert_close(result, Net()(x))
        error = {torch.float32: 1e-6, torch.float64: 1e-7, torch.bfloat16: 0.03}[dtype]
        torch.testing.assert_close(result, reference(x), atol=error, rtol=error)


def test_an_exported_program_becomes_one_file(tmp_path):
    dims = {"x": {0: torch.export.Dim("rows")}}
    program = torch.export.export(Net(), (torch.randn(4, 6),), dynamic_shapes=dims)
    pliant.compile(program).save(tmp_path / "net.pliant")
    x = torch.randn(9, 6)
    [result] = pliant.load(tmp_path / "net.pliant").run({"x": x}).values()
    torch.testing.assert_close(torch.from_numpy(result), reference(x))


def test_an_argument_that_varies_leaves_the_operator_in_pytorch():
    @torch.library.custom_op("pliant_test::scale", mutates_args=())
    @pliant.operator("pliant_test", "scale")
    def scale(x: torch.Tensor, factor: int) -> torch.Tensor:
        out, signs = x.new_zeros(x.shape), x.new_zeros(x.shape, dtype=torch.bool)
        affine_kernel[(tl.cdiv(x.numel(), 64),)](x, None, out, signs, x.numel(), factor, False)
        return out

    scale.register_fake(lambda x, factor: torch.empty_like(x))
    compiled = torch.compile(lambda x: scale(x + 1, x.shape[0]), backend="pliant", dynamic=True)
    with pytest.warns(UserWarning, match="takes as 'factor' what is neither"), torch.no_grad():
        assert compiled(torch.ones(3)).tolist() == [6, 6, 6]


def test_a_launch_writes_to_a_parameter_in_place():
    weight, signs = torch.nn.Parameter(torch.ones(3)), torch.zeros(3, dtype=torch.bool)
    affine_kernel[(1,)](weight, None, weight, signs, 2, 5.0, False)
    assert (weight.tolist(), signs.tolist()) == ([5, 5, 1], [True, True, False])
