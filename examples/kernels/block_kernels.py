"""Kernels in pliant.language. Each is followed by a function that launches it on NumPy arrays.

Those functions take the kernel first, so that `add.with_options(target="cuda")` can stand in.
"""

import numpy as np

import pliant
import pliant.language as tl


@pliant.kernel
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def run_add(kernel, x, y):
    out = np.empty_like(x)
    kernel[(tl.cdiv(len(x), 256),)](x, y, out, len(x), BLOCK=256)
    return out


@pliant.kernel
def partial_sums(x, sums, n, BLOCK: tl.constexpr):
    """The programs take the blocks of `x` in turn, and each writes the sum of its own."""
    totals = tl.zeros((BLOCK,), tl.float32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        totals += tl.load(x + at, mask=at < n)
    tl.store(sums + tl.program_id(0), tl.sum(totals))


def run_sum(kernel, x):
    """In two stages, since programs cannot wait for each other."""
    sums, total = np.empty(16, np.float32), np.empty(1, np.float32)
    kernel[(len(sums),)](x, sums, len(x), BLOCK=256)
    kernel[(1,)](sums, total, len(sums), BLOCK=256)
    return total[0]


@pliant.kernel
def softmax(x, out, width, BLOCK: tl.constexpr):
    """A program takes one row, which must fit its block."""
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, mask=columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=columns < width)


def run_softmax(kernel, x, out=None):
    out = np.empty_like(x) if out is None else out
    rows, width = x.shape
    kernel[(rows,)](x, out, width, BLOCK=tl.next_power_of_2(width))
    return out


@pliant.kernel
def layer_norm(x, scale, bias, out, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, mask=inside).to(tl.float32)
    mean = tl.sum(row) / width
    deviations = tl.where(inside, row - mean, 0.0)
    factor = tl.rsqrt(tl.sum(deviations * deviations) / width + epsilon)
    normal = (row - mean) * factor
    result = normal * tl.load(scale + columns, mask=inside) + tl.load(bias + columns, mask=inside)
    tl.store(out + at, result, mask=inside)


def run_layer_norm(kernel, x, scale, bias, out=None):
    out = np.empty_like(x) if out is None else out
    rows, width = x.shape
    kernel[(rows,)](x, scale, bias, out, width, 1e-5, BLOCK=tl.next_power_of_2(width))
    return out


@pliant.kernel
def load_tile(matrix, rows, columns, height, width):
    """Of a row-major matrix, with zeros past its edges."""
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    return tl.load(matrix + rows[:, None] * width + columns[None, :], mask=inside)


@pliant.kernel
def store_tile(matrix, rows, columns, height, width, tile):
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    tl.store(matrix + rows[:, None] * width + columns[None, :], tile, mask=inside)


@pliant.kernel
def matmul(a, b, out, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        steps = start + tl.arange(0, DEPTH)
        sums += tl.dot(load_tile(a, rows, steps, m, k), load_tile(b, steps, columns, k, n))
    store_tile(out, rows, columns, m, n, sums)


def run_matmul(kernel, a, b, out=None, tile=(128, 128, 64)):
    (m, k), (_, n) = a.shape, b.shape
    out = np.empty((m, n), a.dtype) if out is None else out
    kernel[(tl.cdiv(m, tile[0]), tl.cdiv(n, tile[1]))](a, b, out, m, n, k, *tile)
    return out


@pliant.kernel
def attention(
    q, k, v, out, length, size, CAUSAL: tl.constexpr, BLOCK: tl.constexpr, SIZE: tl.constexpr
):
    """A program takes some queries of one head through the keys, with an online softmax."""
    head = tl.program_id(1) * length * size
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    features = tl.arange(0, SIZE)
    queries = load_tile(q + head, rows, features, length, size)
    greatest = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    sums = tl.zeros((BLOCK, SIZE), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK if CAUSAL else length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        keys = load_tile(k + head, columns, features, length, size)
        visible = columns[None, :] < length
        if CAUSAL:
            visible &= columns[None, :] <= rows[:, None]
        scores = tl.where(visible, tl.dot(queries, keys.T) * tl.rsqrt(size), -float("inf"))
        new_greatest = tl.maximum(greatest, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_greatest[:, None])
        shrink = tl.exp(greatest - new_greatest)
        total = total * shrink + tl.sum(weights, axis=1)
        values = load_tile(v + head, columns, features, length, size)
        sums = sums * shrink[:, None] + tl.dot(weights.to(values.dtype), values)
        greatest = new_greatest
    store_tile(out + head, rows, features, length, size, sums / total[:, None])


def run_attention(kernel, q, k, v, causal):
    out = np.empty_like(q)
    heads, length, size = q.shape
    constants = {"CAUSAL": causal, "BLOCK": 32, "SIZE": tl.next_power_of_2(size)}
    kernel[(tl.cdiv(length, 32), heads)](q, k, v, out, length, size, **constants)
    return out
