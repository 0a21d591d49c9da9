"""The attention kernels, against NumPy in f64, however the graph spells its mask."""

import functools
import itertools
import json

import numpy as np
import pytest

import pliant
from peer import floats, parse

HEADS, SIZE = 4, 16
LOWEST = float(np.finfo(np.float32).min)
LENGTHS = (1, 2, 63, 64, 65, 127, 128, 129, 255, 256, 257, 600)
# Queries and keys: prompts, next tokens, and several tokens after a past.
SIZES = [
    *((n, n) for n in LENGTHS),
    *((1, n) for n in LENGTHS),
    *((2, 257), (5, 64), (65, 129), (129, 600), (0, 5), (0, 0)),
]
WINDOW = 70

# The queries are the last of the keys.
POSITIONS = """
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()  second = Constant<value_ints = [1]>()
    q_dims = Shape(q)  k_dims = Shape(k)
    queries = Gather(q_dims, two)  keys = Gather(k_dims, two)  past = Sub(keys, queries)
    rows = Range(past, keys, one)  query = Unsqueeze(rows, second)  key = Range(zero, keys, one)
    age = Sub(query, key)  causal = GreaterOrEqual(age, zero)
"""
# Each gives `visible`.
MASKS = {
    "none": "visible = Equal(age, age)",
    "causal": "visible = Identity(causal)",
    "window": "recent = Less(age, window)  visible = And(causal, recent)",
    "input": "visible = Identity(given)",
}
# Each gives `masked`, from `scores`.
SPELLINGS = {
    "add": "penalty = Where(visible, nothing, fill)  masked = Add(scores, penalty)",
    "where": "masked = Where(visible, scores, fill)",
}


def signature(shared=HEADS, extra="", dtype="float"):
    keys = f"{dtype}[batch, {shared}, m, {SIZE}]"
    queries = f"{dtype}[batch, {HEADS}, n, {SIZE}]"
    return f"({queries} q, {keys} k, {keys} v {extra}) => ({queries} y)"


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def ages(feed):
    queries, keys = feed["q"].shape[2], feed["k"].shape[2]
    return np.arange(keys - queries, keys)[:, None] - np.arange(keys)


def wide_heads(feed):
    q, k, v = (feed[name].astype(np.float64) for name in "qkv")
    return q, *(np.repeat(x, HEADS // x.shape[1], 1) for x in (k, v))


class Subject:
    """A model on one thread and on two, and what it should give."""

    tolerance = 2e-5

    def __init__(self, graph, shared):
        self.shared = shared
        self.model = pliant.compile(graph, threads=1)

    def load_on_two_threads(self, folder):
        self.model.save(folder / "attention.pliant")
        return pliant.load(folder / "attention.pliant", threads=2)

    def feed(self, queries, keys, batch=1):
        feed = {name: floats(batch, self.shared, keys, SIZE) for name in "kv"}
        feed["q"] = floats(batch, HEADS, queries, SIZE)
        optional = {"given": floats(queries, keys) > 0, "bias": floats(HEADS, queries, keys)}
        feed |= {spec.name: optional[spec.name] for spec in self.model.inputs[3:]}
        return {spec.name: feed[spec.name].astype(spec.dtype) for spec in self.model.inputs}

    def check(self, feed, *others):
        with np.errstate(all="ignore"):
            wanted = self.expected(feed)
        for model in (self.model, *others):
            np.testing.assert_allclose(
                model.run(feed)["y"],
                wanted,
                0,
                self.tolerance,
                err_msg=f"{feed['q'].shape} by {feed['k'].shape} on {model.threads} threads",
            )
        return wanted


@functools.cache
class Spelled(Subject):
    """Matmul, softmax and matmul. `zeroes_nan` is PyTorch's guard for rows that see nothing."""

    def __init__(self, mask, spelling, fill, shared=HEADS, biased=False, zeroes_nan=False):
        self.form = mask, spelling, fill, biased, zeroes_nan
        extra = ", bool[n, m] given" * (mask == "input") + f", float[{HEADS}, n, m] bias" * biased
        repeated = "".join(
            f"""{x}_5 = Unsqueeze({x}, third)  {x}_wide = Expand({x}_5, group)
                {x}_all = Reshape<allowzero = 1>({x}_wide, all_dims) """
            for x in "kv"
        )
        graph = f"""{signature(shared, extra)} {{ {POSITIONS} {MASKS[mask]}
            batches = Shape<end = 1>(k)  rest = Shape<start = 2>(k)
            all_dims = Concat<axis = 0>(batches, heads, rest) {repeated}
            turned = Transpose<perm = [0, 1, 3, 2]>(k_all)
            products = MatMul(q, turned)  scaled = Mul(products, scale)
            scores = {"Add(scaled, bias)" if biased else "Identity(scaled)"} {SPELLINGS[spelling]}
            shares = Softmax(masked)  is_nan = IsNaN(shares)
            weights = {"Where(is_nan, nothing, shares)" if zeroes_nan else "Identity(shares)"}
            y = MatMul(weights, v_all) }}"""
        numbers = {"fill": np.float32(fill), "nothing": np.float32(0), "scale": np.float32(0.25)}
        sizes = {"third": [2], "heads": [HEADS], "group": [HEADS // shared, 1, 1], "window": WINDOW}
        super().__init__(parse(graph, **numbers, **sizes), shared)

    def expected(self, feed):
        mask, spelling, fill, _, zeroes_nan = self.form
        q, k, v = wide_heads(feed)
        age = ages(feed)
        masks = {"none": True, "causal": age >= 0, "window": (age >= 0) & (age < WINDOW)}
        visible = masks.get(mask, feed.get("given"))
        scores = q @ k.swapaxes(2, 3) / 4 + feed.get("bias", 0)
        weights = softmax(np.where(visible, scores, fill + (scores if spelling == "add" else 0)))
        return (np.where(np.isnan(weights), 0, weights) if zeroes_nan else weights) @ v


@functools.cache
class Operator(Subject):
    """ONNX's Attention. With no past, its first query has the position of its first key."""

    def __init__(self, shared=HEADS, extra="", dtype="float", **attributes):
        self.attributes = attributes
        self.tolerance = 2e-5 if dtype == "float" else 3e-3
        inputs = {"": "", "given": ", bool[n, m] given", "bias": f", float[{HEADS}, n, m] bias"}
        listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
        operands = f"q, k, v, {extra}" if extra else "q, k, v"
        node = f"y = Attention{listed and f'<{listed}>'}({operands})"
        graph = f"{signature(shared, inputs[extra], dtype)} {{ {node} }}"
        super().__init__(parse(graph, opset=25 if "left_window_size" in attributes else 23), shared)

    def expected(self, feed):
        q, k, v = wide_heads(feed)
        age = ages(feed) + q.shape[2] - k.shape[2]
        scores = q @ k.swapaxes(2, 3) / 4
        if cap := self.attributes.get("softcap"):
            scores = np.tanh(scores / cap) * cap
        scores = scores + feed.get("bias", 0) + np.where(feed.get("given", True), 0, -np.inf)
        visible = age <= self.attributes.get("left_window_size", np.inf)
        if self.attributes.get("is_causal"):
            visible &= age >= 0
        scores = np.where(visible, scores, -np.inf)
        # Only a mask can hide every key. A row whose own products are all -inf is NaN.
        sees_nothing = np.isneginf(scores).all(-1, keepdims=True) & ("given" in feed)
        return np.where(sees_nothing, 0, softmax(scores)) @ v


SUBJECTS = {
    "no mask": lambda: Spelled("none", "where", 0),
    "adds -inf": lambda: Spelled("causal", "add", -np.inf),
    "adds the lowest": lambda: Spelled("causal", "add", LOWEST, shared=2),
    "adds -10000": lambda: Spelled("causal", "add", -10000),
    "selects -inf": lambda: Spelled("causal", "where", -np.inf, shared=1),
    "selects the lowest": lambda: Spelled("causal", "where", LOWEST, biased=True),
    "selects -10000": lambda: Spelled("causal", "where", -10000),
    "window": lambda: Spelled("window", "add", -np.inf, shared=2, biased=True),
    "given -inf": lambda: Spelled("input", "add", -np.inf),
    "given lowest": lambda: Spelled("input", "where", LOWEST),
    "given guarded": lambda: Spelled("input", "add", -np.inf, zeroes_nan=True),
    "op": lambda: Operator(),
    "op causal": lambda: Operator(2, is_causal=1),
    "op window": lambda: Operator(1, is_causal=1, left_window_size=WINDOW),
    "op given": lambda: Operator(2, "given"),
    "op capped bias": lambda: Operator(HEADS, "bias", is_causal=1, softcap=2.0),
    "op f16": lambda: Operator(2, dtype="float16", is_causal=1),
}
SPELLED = [name for name in SUBJECTS if not name.startswith("op")]
GIVEN = [name for name in SUBJECTS if "given" in name]


@pytest.mark.parametrize("name", SUBJECTS)
def test_every_length_on_one_thread_and_on_two(name, tmp_path):
    subject = SUBJECTS[name]()
    parallel = subject.load_on_two_threads(tmp_path)
    for queries, keys in SIZES:
        subject.check(subject.feed(queries, keys, batch=3 if keys == 65 else 1), parallel)


@pytest.mark.parametrize("name", SUBJECTS)
def test_the_scores_are_never_stored(name):
    subject = SUBJECTS[name]()
    for queries, version in [(1, "one row"), (129, "online softmax")]:
        trace = pliant.Trace()
        subject.model.run(subject.feed(queries, 129), trace=trace)
        events = json.loads(trace.to_json())["traceEvents"]
        versions = {e["args"]["version"] for e in events if e["cat"] == "attention"}
        assert any(each.startswith(version) for each in versions), versions


@pytest.mark.parametrize("name", ["no mask", "given -inf", "op", "op causal", "op given"])
def test_no_keys_give_zeros(name):
    subject = SUBJECTS[name]()
    for queries in (1, 3, 65):
        assert not subject.check(subject.feed(queries, 0)).any()


@pytest.mark.parametrize(
    ("name", "row"),
    [("given -inf", "nan"), ("given lowest", "mean"), ("given guarded", 0), ("op given", 0)],
)
def test_a_row_that_sees_nothing_is_what_the_graph_says(name, row):
    subject = SUBJECTS[name]()
    for (queries, keys), hidden in itertools.product([(1, 5), (1, 600), (200, 257)], [1, 130]):
        feed = subject.feed(queries, keys)
        feed["given"] &= ages(feed) >= 0
        feed["given"][:hidden] = False
        wanted = {"nan": np.nan, "mean": feed["v"][0, 0].mean(0), 0: 0}[row]
        np.testing.assert_allclose(subject.check(feed)[0, 0, 0], wanted, atol=1e-6)


@pytest.mark.parametrize("name", GIVEN)
def test_visible_keys_may_be_anywhere(name):
    subject = SUBJECTS[name]()
    spans = [np.s_[:1], np.s_[-1:], np.s_[300:301], np.s_[64:128], np.s_[::599]]
    for queries, span in itertools.product([1, 70], spans):
        feed = subject.feed(queries, 600)
        feed["given"][:] = False
        feed["given"][:, span] = True
        subject.check(feed)
        feed["given"][-1, 450] = True  # One row of a block is enough to keep a key.
        subject.check(feed)


@pytest.mark.parametrize("name", [*SPELLED, "op", "op causal", "op window"])
def test_huge_scores(name):
    """Whole numbers keep them exact. Many outweigh a penalty of 10000, which then hides nothing."""
    subject = SUBJECTS[name]()
    for (queries, keys), sign in itertools.product([(1, 600), (257, 257)], [None, 1, -1]):
        feed = subject.feed(queries, keys)
        q, k = np.round(feed["q"] * 4) * 32, np.round(feed["k"] * 4) * 32
        feed["q"], feed["k"] = (q, k) if sign is None else (abs(q), sign * abs(k))
        if "bias" in feed:
            feed["bias"] = np.round(feed["bias"])
        subject.check(feed)


@pytest.mark.parametrize("name", ["adds -10000", "selects -10000"])
def test_a_hidden_key_counts_if_the_visible_ones_score_as_low(name):
    subject = SUBJECTS[name]()
    feed = subject.feed(257, 257)
    feed["q"][:], feed["k"][:] = 0, 0
    feed["q"][..., 0], feed["k"][:, :, :200, 0] = 4, -10001
    subject.check(feed)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", [*SPELLED, "op causal", "op given"])
def test_nan_and_infinity_spread_as_the_graph_says(name, poison):
    """A weight of 0 times either is NaN, and so is a penalty plus NaN."""
    subject = SUBJECTS[name]()
    for (queries, keys), where in itertools.product([(1, 257), (200, 257)], "qkv"):
        for position in (0, -1):
            feed = subject.feed(queries, keys)
            if "given" in feed:
                feed["given"] = (ages(feed) > 0) & (ages(feed) < WINDOW)
            feed[where][0, 0, position, 3] = poison
            subject.check(feed)


def test_a_window_of_the_operator_may_skip_the_values_that_it_hides():
    subject = SUBJECTS["op window"]()
    feed = subject.feed(257, 257)
    feed["k"][:, :, 0] = np.nan
    wanted = subject.check(feed)
    assert not np.isnan(wanted[:, :, WINDOW + 1 :]).any()
    feed["v"][:, :, 0] = np.nan
    y = subject.model.run(feed)["y"]
    assert np.isnan(y[:, :, : WINDOW + 1]).all()
    np.testing.assert_allclose(np.where(np.isnan(y), wanted, y), wanted, 0, 2e-5)
