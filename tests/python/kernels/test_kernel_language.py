"""Each construct of the language computes what the manual says."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pliant
import pliant.language as tl
from kernel_text import kernel_of

LANES = 32


def evaluate(kernel_here, expressions, dtype, x, y):
    """Gives a row for each expression over the blocks `x` and `y`."""
    lines = [f"at = tl.arange(0, {LANES})", "x, y = tl.load(a + at), tl.load(b + at)"]
    lines += [f"tl.store(out + {i * LANES} + at, {text})" for i, text in enumerate(expressions)]
    out = np.zeros((len(expressions), LANES), dtype)
    kernel_here(kernel_of("a, b, out", "\n".join(lines)))[(1,)](x, y, out)
    return out


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_integers_wrap_and_divide_as_in_c(here, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    x = rng.integers(limits.min, limits.max, LANES, dtype, endpoint=True)
    y = rng.integers(max(limits.min, -7), 8, LANES).astype(dtype)
    x[:2], y[:4] = (limits.min, limits.max), (3, 1, 0, 0)
    with np.errstate(all="ignore"):
        remainder = np.fmod(x, y)
        expected = {
            **{f"x {symbol} y": eval(f"x {symbol} y", {"x": x, "y": y}) for symbol in "+-*&|^"},
            "x // y": (x - remainder) // y,
            "x % y": remainder,
            "-x + ~y": -x + ~y,
            "x << (y & 7)": x << (y & 7),
            "x >> (y & 7)": x >> (y & 7),
            "x >> 100": np.where(x < 0, -1, 0).astype(dtype),
            "tl.abs(x)": abs(x),
            "min(x, y) ^ max(x, y, 3)": np.minimum(x, y) ^ np.maximum(np.maximum(x, y), 3),
            "(x < y) + 2 * (x >= 5) + 4 * (y != 0)": (x < y) + 2 * (x >= 5) + 4 * (y != 0),
            "1 < y <= 5 or not x & 1": ((y > 1) & (y <= 5)) | (x & 1 == 0),
        }
    for text, row in zip(expected, evaluate(here, expected, dtype, x, y), strict=True):
        assert_array_equal(row, expected[text], text)


@pytest.mark.parametrize(
    ("dtype", "error"), [("f4", 2e-6), ("f8", 1e-14), ("f2", 2e-3), (ml_dtypes.bfloat16, 2e-2)]
)
def test_functions_of_floats(here, dtype, error):
    rng = np.random.default_rng(1)
    x, y = (rng.standard_normal(LANES) * 3).astype(dtype), rng.uniform(0.1, 9, LANES).astype(dtype)
    x[:3] = np.nan, np.inf, -np.inf
    a, b = x.astype(np.float64), y.astype(np.float64)
    with np.errstate(all="ignore"):
        names = ["exp", "exp2", "tanh", "sin", "cos", "floor", "ceil", "abs"]
        expected = {f"tl.{name}(x)": getattr(np, name)(a) for name in names}
        expected |= {f"tl.math.{name}(y)": getattr(np, name)(b) for name in ["log", "log2", "sqrt"]}
        expected |= {
            "tl.rsqrt(y)": b**-0.5,
            "x.sigmoid()": 1 / (1 + np.exp(-a)),
            "tl.erf(x)": [math.erf(number) for number in a],
            "x / y": a / b,
            "x % y": np.fmod(a, b),
            "y ** 1.5 + x ** 2": b**1.5 + a**2,
            "tl.clamp(x, -1, 2.5)": np.clip(a, -1, 2.5),
            "tl.where(x > 0, x, y * math.pi)": np.where(a > 0, a, b * np.pi),
        }
    for text, row in zip(expected, evaluate(here, expected, "f8", x, y), strict=True):
        assert_allclose(row, expected[text], rtol=error, atol=error / 10, err_msg=text)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_whole_powers_of_two_are_exact(here, place, dtype):
    limits = np.finfo(dtype)
    denormals = 0 if place == "vulkan" else limits.nmant  # Vulkan may take them as 0.
    exponents = np.linspace(limits.minexp - denormals, limits.maxexp - 1, LANES).round()
    powers = np.exp2(exponents).astype(dtype)
    out = evaluate(here, ["tl.exp2(x)", "tl.log2(y)"], dtype, exponents.astype(dtype), powers)
    assert_array_equal(out, [powers, exponents])


def test_halves_are_rounded_after_each_operation(here):
    x, y = np.full(LANES, 2048, "f2"), np.ones(LANES, "f2")
    out = evaluate(here, ["x + y - x", "x.to(tl.float32) + y - x"], "f4", x, y)
    assert_array_equal(out[:, 0], [0, 1])


def test_casts(here):
    x = np.resize(np.array([-2.7, 2.7, 300, -1e30, np.nan, 0.5], "f4"), LANES)
    texts = [
        "x.to(tl.int8)",
        "x.to(tl.int1)",
        "tl.cast(x, y.dtype, bitcast=True)",
        "y.to(tl.uint8)",
    ]
    y = np.arange(LANES, dtype="i4") * -37
    saturated = np.resize([-2, 2, 127, -128, 0, 0], LANES)
    expected = [saturated, np.ones(LANES), x.view("i4"), y.astype("u1")]
    assert_array_equal(evaluate(here, texts, "i8", x, y), expected)


@pytest.mark.parametrize("shape", [(1, 64), (64, 1), (4, 8), (32, 128), (512, 2)])
def test_reductions_and_views(here, shape):
    kernel = kernel_of(
        "x, by_row, by_column, rest, R: tl.constexpr, C: tl.constexpr",
        """
        rows, columns = tl.arange(0, R), tl.arange(0, C)
        at = rows[:, None] * C + tl.expand_dims(columns, 0)
        tile = tl.load(x + at)
        tl.store(by_row + rows, tl.sum(tile, axis=1) + tile.T.max(0))
        tl.store(by_column + columns[None], tl.min(tile, 0, keep_dims=True) - tl.sum(tile, -2))
        tl.store(rest + at.T, tl.trans(tile) * tl.sum(tile > 0) + tl.max(tile))
        """,
    )
    x = np.random.default_rng(2).integers(-128, 128, shape, np.int8)
    by_row, by_column, rest = (np.empty(dims, "i4") for dims in (*shape, shape))
    here(kernel)[(1,)](x, by_row, by_column, rest, *shape)
    wide = x.astype("i4")
    assert_array_equal(by_row, wide.sum(1) + wide.max(1))
    assert_array_equal(by_column, wide.min(0) - wide.sum(0))
    assert_array_equal(rest, wide * (x > 0).sum() + wide.max())


def test_a_grid_of_three_dims(here):
    @pliant.kernel
    def number(out, SCALE: tl.constexpr):
        i, j, k = tl.program_id(0), tl.program_id(1), tl.program_id(axis=2)
        at = (k * tl.num_programs(1) + j) * tl.num_programs(0) + i
        tl.store(out + at, (k * SCALE + j) * SCALE + i + 1000 * tl.num_programs(2))

    out = np.zeros((2, 3, 5), np.int64)
    here(number)[lambda given: given["out"].shape[::-1]](out, SCALE=10, num_warps=4)
    k, j, i = np.indices(out.shape)
    assert_array_equal(out, 100 * k + 10 * j + i + 2000)


@pytest.mark.parametrize(
    "bounds",
    [(0, 10, 3), (10, 0, -4), (5, 5, 1), (5, 0, 1), (-3, 3, 6), (2**63 - 9, 2**63 - 1, 5)],
)
def test_a_range_whose_bounds_are_data(here, bounds):
    out = np.zeros(2, np.int64)
    here(count_range)[(1,)](np.array(bounds), out)
    assert list(out) == [len(range(*bounds)), range(*bounds)[-1] if range(*bounds) else -1]


@pliant.kernel
def count_range(bounds, out):
    count, last = 0, -1
    for i in range(tl.load(bounds), tl.load(bounds + 1), tl.load(bounds + 2)):
        count += 1
        last = i
    tl.store(out, count)
    tl.store(out + 1, last)


@pliant.kernel
def collatz_step(n):
    if n % 2 == 0:
        return n // 2, 0
    return 3 * n + 1, 1


def test_while_if_and_calls(here):
    @pliant.kernel
    def collatz(out):
        n = tl.program_id(0)
        if n == 0:
            return
        steps = odd_steps = 0
        while n != 1:
            n, was_odd = collatz_step(n)
            steps, odd_steps = steps + 1, odd_steps + was_odd
        tl.store(out + tl.program_id(0), steps * 100 + odd_steps if steps > 0 else -1)

    out = np.full(8, 77, np.int32)
    here(collatz)[(8,)](out)
    assert list(out) == [77, -1, 100, 702, 200, 501, 802, 1605]


def test_carried_blocks_may_read_each_other(here):
    @pliant.kernel
    def mix(x, out, turns):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        a = tl.load(x + at)
        b, c, d = a + 1, a * 2, a % 3
        for _ in range(turns):
            a, b, c, d = b, a + b, c.T - a, tl.dot(d, d, d)
        for i in tl.static_range(4):
            tl.store(out + i * 256 + at, (a, b, c, d)[i])

    a = x = np.arange(256, dtype=np.int32).reshape(16, 16)
    b, c, d = a + 1, a * 2, a % 3
    for turns in range(4):
        out = np.empty((4, 16, 16), np.int32)
        here(mix)[(1,)](x, out, turns)
        assert_array_equal(out, [a, b, c, d])
        a, b, c, d = b, a + b, c.T - a, d @ d + d


def test_and_does_not_load_once_it_is_decided(here):
    @pliant.kernel
    def length_before_zero(x, n, out):
        i = 0
        while i < n and tl.load(x + i) != 0:
            i += 1
        tl.store(out, i)

    out = np.zeros(1, np.int64)
    for values, expected in [([3, 1, 0, 2], 2), ([1, 1, 1], 3), ([], 0)]:
        here(length_before_zero)[(1,)](np.array(values, np.uint8), len(values), out)
        assert out[0] == expected


def test_a_pointer_may_choose_its_array(here):
    @pliant.kernel
    def ping_pong(x, y, out, turns):
        at = tl.arange(0, 32)
        source, target = x + at, y + at
        for _ in range(turns):
            tl.store(target, tl.load(source) * 2)
            source, target = target, source
        tl.store(out + at, tl.load(tl.where(at % 2 == 0, x + at, y + at)))

    x, y, out = np.ones((3, 32), np.float32)
    here(ping_pong)[(1,)](x, y, out, 3)
    assert_array_equal([x, y, out], [[4] * 32, [8] * 32, [4, 8] * 16])


def test_scalar_arguments_keep_their_values(here):
    @pliant.kernel
    def copy(floats, integers, a, b, c, d, e, f, nothing=None):
        tl.store(floats, a)
        tl.store(floats + 1, 1 - a)
        tl.store(floats + 2, b)
        tl.store(integers, c)
        tl.store(integers + 1, d + d)
        tl.store(integers + 2, e >> 60)
        tl.store(integers + 3, f if nothing is None else 5)

    floats, integers = np.zeros(3), np.zeros(4, np.int64)
    for _ in range(2):
        scalars = 0.1, np.float16(0.1), -(2**63), np.int8(100), np.uint64(2**64 - 1), True
        here(copy)[(1,)](floats, integers, *scalars)
        assert list(floats) == [0.1, 1 - 0.1, float(np.float16(0.1))]
        assert list(integers) == [-(2**63), -56, 15, 1]


def test_a_float_argument_is_a_float32_beside_one(here):
    kernel = here(kernel_of("x, out, factor", "tl.store(out, tl.load(x) * factor)"))
    for dtype in (np.float32, np.float64, np.float32):
        out = np.zeros(1)
        kernel[(1,)](np.ones(1, dtype), out, 0.1)
        assert out[0] == float(dtype(0.1))


def test_a_branch_that_sets_a_number_leaves_the_type(here):
    @pliant.kernel
    def wrap(integers, halves, out, n):
        whole, half = tl.load(integers), tl.load(halves)
        if n < 0:
            whole, half = 0, 0.0
        tl.store(out, whole + 1)
        tl.store(out + 1, half + 1)

    out = np.zeros(2)
    here(wrap)[(1,)](np.array([2**31 - 1], "i4"), np.array([2048], "f2"), out, 1)
    assert list(out) == [-(2**31), 2048]


def test_hints_change_nothing(here):
    @pliant.kernel
    def total(x, out, n, BLOCK: tl.constexpr = 4, scale=2):
        tl.assume(n > 0)
        sums = tl.zeros((2, BLOCK), tl.int16)
        for start in tl.range(0, n, BLOCK, loop_unroll_factor=2):
            at = tl.max_contiguous(tl.multiple_of(start, BLOCK) + tl.arange(0, BLOCK), BLOCK)
            sums += tl.broadcast_to(tl.load(x + at), 2, BLOCK)
        tl.debug_barrier()
        tl.store(out, tl.sum(sums, dtype=tl.float32) * scale)

    kernel, x, out = here(total), np.arange(8, dtype="i2"), np.zeros(1)
    for keywords, expected in [({}, 112), ({"scale": 3, "num_ctas": 1}, 168), ({"BLOCK": 8}, 112)]:
        kernel[[np.int64(1)]](x, out, 8, **keywords)
        assert out[0] == expected


def test_each_constant_has_its_own_code(here):
    @pliant.kernel
    def reciprocal(out, X: tl.constexpr):
        tl.store(out, 1 / tl.full((), X, tl.float32) + (X is True))

    out = np.zeros(1, np.float32)
    for x, expected in [(0.0, np.inf), (-0.0, -np.inf), (1, 1), (True, 2), (np.int64(4), 0.25)]:
        here(reciprocal)[(1,)](out, x)
        assert out[0] == expected


OFFSET = tl.constexpr(1)


def test_a_name_outside_the_kernel_is_read_anew(here, monkeypatch):
    @pliant.kernel
    def fill(out):
        tl.store(out, OFFSET + factor * 10)

    out, results = np.zeros(1, np.int32), []
    for factor, offset in [(1, 1), (2, 1), (2, 5)]:  # noqa: B007 (The kernel reads `factor`.)
        monkeypatch.setitem(globals(), "OFFSET", offset)
        here(fill)[(1,)](out)
        results.append(out[0])
    assert results == [11, 21, 25]


def test_a_kernel_is_compiled_for_types_and_never_for_sizes(tmp_path):
    @pliant.kernel(cache_dir=tmp_path)
    def fill(out, n, stride):
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + at * stride, n, mask=at < n)

    for n, stride in [(0, 1), (1, 1), (16, 2), (1000, 3)]:
        out = np.zeros((n, stride), np.float32)
        fill[(tl.cdiv(n, 64), 1)](out, n, stride)
        assert out.sum() == n * n
    assert len(list(tmp_path.glob("*/*.pliant"))) == 1
    fill[(1,)](np.zeros(1, np.int8), 1, 1)
    assert len(list(tmp_path.glob("*/*.pliant"))) == 2
