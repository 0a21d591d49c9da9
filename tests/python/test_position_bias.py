"""Biases and masks that come from positions alone take no memory for each pair of them."""

import pytest

import pliant
from peer import agrees, floats, parse

ATTENTION = """(float[b, 2, q, 8] x, float[b, 2, 8, k] keys, float[b, 2, k, 8] values)
    => (float[b, 2, q, 8] y) {{
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()  nine = Constant<value_int = 9>()
    last = Constant<value_ints = [1]>()
    q_shape = Shape(x)  k_shape = Shape(values)
    queries = Gather(q_shape, two)  length = Gather(k_shape, two)
    past = Sub(length, queries)  positions = Range(past, length, one)
    row = Unsqueeze(positions, last)  column = Range(zero, length, one)
    distance = {distance}
    size = Abs(distance)  more = Add(size, one)  wide = Cast<to = 1>(more)  log = Log(wide)
    far = Cast<to = 7>(log)  is_ahead = Less(zero, distance)  side = Where(is_ahead, nine, zero)
    bucket = Add(far, side)  looked_up = Gather(table, bucket)
    bias = Transpose<perm = [2, 0, 1]>(looked_up)
    products = MatMul(x, keys)  scores = Add(products, bias)  weights = Softmax(scores)
    y = MatMul(weights, values) }}"""


def call(queries, keys, batch=2):
    return floats(batch, 2, queries, 8), floats(batch, 2, 8, keys), floats(batch, 2, keys, 8)


@pytest.mark.parametrize("distance", ["Sub(column, row)", "Sub(row, column)", "Add(row, column)"])
def test_a_bias_is_right_at_every_size(distance):
    model = parse(ATTENTION.format(distance=distance), table=floats(20, 2))
    agrees(model, *(call(*sizes) for sizes in [(1, 1), (1, 70), (5, 5), (9, 3), (67, 300)]))


def test_a_relative_bias_is_not_stored():
    model = parse(ATTENTION.format(distance="Sub(column, row)"), table=floats(20, 2))
    agrees(model, call(1000, 1000, batch=1), memory_limit=2 << 20, threads=1)


def test_no_distance_is_looked_up_without_queries():
    model = pliant.compile(parse(ATTENTION.format(distance="Sub(column, row)"), table=floats(1, 2)))
    feed = dict(zip(["x", "keys", "values"], call(0, 50), strict=True))
    assert model.run(feed)["y"].shape == (2, 2, 0, 8)
    with pytest.raises(pliant.InvalidArgumentError):
        model.run(dict(zip(feed, call(1, 50), strict=True)))


@pytest.mark.parametrize("order", ["Range(zero, n, one)", "Range(top, down, down)"])
def test_a_scatter_to_every_row(order):
    text = f"""(float[n, 3] x, float[n, 3] rows) => (float[n, 3] y) {{
        zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()  down = Neg(one)
        last = Constant<value_ints = [1]>()  shape = Shape(x)  n = Gather(shape, zero)
        top = Sub(n, one)  order = {order}  places = Unsqueeze(order, last)
        y = ScatterND(x, places, rows) }}"""
    agrees(parse(text), (floats(5, 3), floats(5, 3) + 1))
