"""The kernels of examples/kernels give NumPy's results."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import block_kernels as examples
import pliant
import pliant.language as tl


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("length", [0, 1, 17, 255, 256, 257, 4097])
def test_vector_sum(here, length):
    x, y = numbers(2, length)
    assert_array_equal(examples.run_add(here(examples.add), x, y), x + y, strict=True)


@pytest.mark.parametrize("length", [0, 1, 257, 4096, 10007])
def test_reduction_in_two_stages(here, length):
    x = numbers(length) + 1
    total = examples.run_sum(here(examples.partial_sums), x)
    assert_allclose(total, x.sum(dtype=np.float64), rtol=1e-5)


@pytest.mark.parametrize("width", [1, 7, 513, 1000, 1023, 1024])
def test_softmax(here, width):
    x = numbers(3, width) * 30
    expected = softmax(x.astype(np.float64))
    assert_allclose(examples.run_softmax(here(examples.softmax), x), expected, 2e-5, 1e-30)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-5), (np.float16, 5e-3)])
@pytest.mark.parametrize("width", [300, 512])
def test_layer_norm(here, width, dtype, error):
    x, scale, bias = numbers(3, width, dtype=dtype) + 20, *numbers(2, width, dtype=dtype)
    wide = x.astype(np.float64)
    normal = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    result = examples.run_layer_norm(here(examples.layer_norm), x, scale, bias)
    assert_allclose(result, normal * scale + bias, atol=error)


@pytest.mark.parametrize(
    ("dtype", "tile", "error"),
    [
        (np.float32, (128, 128, 64), 1e-5),
        (np.float32, (16, 32, 8), 1e-5),
        (np.float32, (4, 2, 1), 1e-5),
        (np.float16, (32, 64, 32), 1e-3),
        (ml_dtypes.bfloat16, (16, 16, 16), 8e-3),
    ],
)
def test_matmul(here, dtype, tile, error):
    sizes = [(1, 1, 1), (5, 0, 3), (37, 41, 67), (131, 65, 129)]
    for m, k, n in sizes[: 3 if tile[0] < 32 else 4]:
        a, b = numbers(m, k, dtype=dtype), numbers(k, n, dtype=dtype)
        result = examples.run_matmul(here(examples.matmul), a, b, tile=tile)
        expected = a.astype(np.float64) @ b.astype(np.float64)
        assert_allclose(result.astype(np.float64), expected, rtol=error, atol=2e-5)


@pliant.kernel
def strided_matmul(a, b, c, m, n, k, a_row, a_step, b_step, b_column, TILE: tl.constexpr):
    """As Triton's users write one: with strides, moving pointers, and indices that wrap."""
    across = tl.cdiv(n, TILE)
    rows = tl.program_id(0) // across * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    steps = tl.arange(0, TILE)
    left = a + ((rows % m)[:, None] * a_row + steps[None, :] * a_step)
    right = b + (steps[:, None] * b_step + (columns % n)[None, :] * b_column)
    sums = tl.zeros((TILE, TILE), dtype=c.dtype.element_ty)
    for turn in range(tl.cdiv(k, TILE)):
        x = tl.load(left, mask=steps[None, :] < k - turn * TILE, other=0)
        y = tl.load(right, mask=steps[:, None] < k - turn * TILE, other=0)
        sums = tl.dot(x, y, sums)
        left += TILE * a_step
        right += TILE * b_step
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + n * rows[:, None] + columns[None, :], sums, mask=inside)


@pytest.mark.parametrize(("factors", "sums"), [("f4", "f4"), ("i1", "i4"), ("f8", "f8")])
@pytest.mark.parametrize("order", ["C", "F"])
def test_matmul_with_strides(here, factors, sums, order):
    m, k, n = 45, 70, 33
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, s).astype(factors, order=order) for s in [(m, k), (k, n)])
    c = np.empty((m, n), sums)
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    here(strided_matmul)[(2 * 2,)](a, b, c, m, n, k, *strides, TILE=32)
    assert_array_equal(c, a.astype(sums) @ b.astype(sums))


@pytest.mark.parametrize(
    ("causal", "dtype", "error"),
    [(False, np.float32, 1e-5), (True, np.float32, 1e-5), (True, np.float16, 3e-3)],
)
def test_attention(here, causal, dtype, error):
    for length, size in [(1, 32), (33, 24), (70, 32)]:
        q, k, v = numbers(3, 2, length, size, dtype=dtype)
        scores = q.astype(np.float64) @ k.swapaxes(1, 2) / np.sqrt(size)
        if causal:
            scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
        result = examples.run_attention(here(examples.attention), q, k, v, causal)
        assert_allclose(result, softmax(scores) @ v, atol=error)
