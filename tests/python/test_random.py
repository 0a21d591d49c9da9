"""The random operators: their distributions, and where their streams come from."""

import math

import numpy as np
import pytest

import pliant
from peer import floats, parse

COUNT = 200_000
ZEROS = {"x": np.zeros(COUNT, np.float32)}


def load(nodes, outputs="y", inputs="float[n] x", **options):
    return pliant.compile(
        parse(f"({inputs}) => ({outputs}) {{ {nodes} }}").SerializeToString(), **options
    )


def expect_uniform(values):
    """Kolmogorov and Smirnov's test, which a right sample fails once in 10^9."""
    distance = np.abs(np.sort(values.astype(float)) - (np.arange(len(values)) + 0.5) / len(values))
    assert distance.max() < 3.3 / math.sqrt(len(values))


def expect_unrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 6.2 / math.sqrt(len(a))


@pytest.mark.parametrize("dtype", [1, 10, 11])
def test_uniform_and_normal_numbers(dtype):
    results = load(
        f"u = RandomUniformLike<dtype={dtype}, low=-1.0, high=3.0>(x) "
        f"g = RandomNormal<dtype={dtype}, mean=1.0, scale=2.0, shape=[{COUNT}]>()",
        "u, g",
    ).run(ZEROS)
    u, g = results["u"], results["g"]
    assert u.dtype == g.dtype == {1: np.float32, 10: np.float16, 11: np.float64}[dtype]
    expect_uniform((u.astype(float) + 1) / 4)
    expect_uniform(np.array([(1 + math.erf((float(x) - 1) / math.sqrt(8))) / 2 for x in g]))
    expect_unrelated(u, g)
    for values in u, g:
        expect_unrelated(values[1:], values[:-1])


def expect_share(hits, chance):
    assert abs(hits.mean() - chance) <= 6.2 * math.sqrt(chance * (1 - chance) / hits.size)


def test_bernoulli():
    model = load("y = Bernoulli(x)")
    for chance in 0, 0.3, 1:
        expect_share(model.run({"x": np.full(COUNT, chance, np.float32)})["y"], chance)


def test_multinomial():
    chances = np.array([[0.5, 0, 0.2, 0.3], [0, 0.1, 0.9, 0]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances).astype(np.float32) + 80
    y = load(f"y = Multinomial<sample_size={COUNT}>(x)", inputs="float[b,c] x").run({"x": logits})[
        "y"
    ]
    for (row, column), chance in np.ndenumerate(chances):
        expect_share(y[row] == column, chance)


def test_dropout_drops_only_in_training():
    model = load(
        "y, kept = Dropout(x, ratio, trains)", "y, kept", "float[n] x, float ratio, bool trains"
    )
    feed = {"x": floats(COUNT), "ratio": np.array(0.25, np.float32)}
    trained = model.run({**feed, "trains": np.array(True)})
    expect_share(trained["kept"], 0.75)
    np.testing.assert_allclose(trained["y"], feed["x"] * trained["kept"] / 0.75, 1e-6)
    np.testing.assert_array_equal(model.run({**feed, "trains": np.array(False)})["y"], feed["x"])


def test_each_call_node_and_iteration_draws_afresh():
    model = load(
        """a = RandomUniformLike(x)
        b = RandomUniformLike(x)
        two = Constant<value_int=2>()
        all = Loop(two, "") <body = body (int64 i, bool go) => (bool again, float[] drawn) {
          again = Identity(go)
          drawn = RandomUniformLike(x)
        }>""",
        "a, b, all",
    )
    first, second = model.run(ZEROS), model.run(ZEROS)
    expect_unrelated(first["a"], first["b"])
    expect_unrelated(first["a"], second["a"])
    expect_unrelated(*first["all"])


def test_a_seed_fixes_every_call_whatever_the_threads():
    def draw(**options):
        model = load("y = RandomNormalLike(x)", **options)
        first = model.run(ZEROS)["y"]
        np.testing.assert_array_equal(model.run(ZEROS)["y"], first)
        return first

    np.testing.assert_array_equal(draw(seed=7, threads=1), draw(seed=7, threads=2))
    expect_unrelated(draw(seed=7), draw(seed=8))


def test_a_nodes_own_seed_fixes_the_calls_of_each_load():
    loads = [load("y = RandomUniformLike<seed=3.0>(x)") for _ in range(2)]
    (a, b), (c, d) = [[model.run(ZEROS)["y"] for _ in range(2)] for model in loads]
    np.testing.assert_array_equal([a, b], [c, d])
    expect_unrelated(a, b)
