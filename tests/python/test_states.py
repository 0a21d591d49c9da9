"""What a state keeps, and what can be done with one."""

import copy
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
from decoders import (
    BYTES_OF_A_POSITION,
    GROWING,
    KINDS,
    SIZE,
    WORDS,
    Decoder,
    decoder,
    expect_same,
    kernels,
)
from peer import expect_close, floats, ints, parse


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_stands_for_the_cache(kind):
    subject = decoder(kind)
    assert subject.model.state_pairs == {x: x.replace("past", "present") for x in subject.caches}
    state, length = subject.model.state(), 0
    assert (state.length, state.nbytes, state.keys()) == (0, 0, subject.caches)
    for new in (3, *[1] * 20, 40, 1, 2):
        subject.advance(state, length, new)
        length += new
    assert state.length == (0 if kind == "scatter" else length)


@pytest.mark.parametrize("kind", KINDS)
def test_the_last_position_with_a_state(kind):
    subject = decoder(kind)
    state = subject.model.state()
    for past, new in [(0, 40), (40, 1), (41, 3)]:
        subject.advance(state, past, new, last_position=True)


@pytest.mark.parametrize("kind", GROWING)
def test_it_grows_without_a_declared_maximum(kind):
    subject = decoder(kind)
    state = subject.model.state()
    for length in range(700):
        outputs = subject.model.run(subject.feed(length, 1, batch=2), state=state)
    subject.check(outputs, 700)
    assert (state.length, state.nbytes) == (700, 2 * 700 * BYTES_OF_A_POSITION)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_of_states_and_of_plain_calls(kind):
    subject = decoder(kind)
    states = [subject.started(30, 0), subject.model.state(), subject.started(1, 2), None]
    steps = [(30, 1), (0, 17), (1, 3), (0, 5)]
    feeds = [subject.feed(*step, text=i) for i, step in enumerate(steps)]
    feeds[-1] |= subject.zeros()
    for i, outputs in enumerate(subject.model.run_batch(feeds, states=states)):
        assert len(outputs) == (1 if states[i] else 5)
        subject.check(outputs, sum(steps[i]), text=i)
    for i, state in enumerate(states[:-1]):
        subject.advance(state, sum(steps[i]), 1, text=i)
    assert subject.model.run_batch([]) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_shares_its_matmuls_but_not_its_attention(kind):
    subject = decoder(kind)

    def counts(size):
        states = [subject.started(i + 1) for i in range(size)]
        feeds = [subject.feed(i + 1, 1) for i in range(size)]
        events = kernels(functools.partial(subject.model.run_batch, feeds, states=states))
        return [sum(e["cat"] == cat for e in events) for cat in ("matmul", "attention")]

    assert counts(5) == [counts(1)[0], 2 * 5]


def test_the_last_position_spares_the_last_matmul():
    subject = decoder("genai")
    feed = subject.feed(0, 64) | subject.zeros()
    whole, last = (
        kernels(functools.partial(subject.model.run, feed, last_position=each))[-1]["args"]["flops"]
        for each in (False, True)
    )
    assert whole == 64 * last


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_can_start_from_tensors(kind):
    subject = decoder(kind)
    outputs = subject.model.run(subject.feed(0, 9) | subject.zeros())
    tensors = {past: outputs[present] for past, present in subject.model.state_pairs.items()}
    before = copy.deepcopy(tensors)
    state = subject.model.state(tensors)
    expect_same(state, tensors)
    subject.advance(state, 9, 2)
    expect_same(tensors, before)
    state["past_k0"][:] = np.nan  # That is a copy too.
    subject.advance(subject.model.state(dict(state)), 11, 1)
    subject.advance(state, 11, 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("duplicate", [pliant.State.copy, copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(kind, duplicate):
    subject = decoder(kind)
    state = subject.started(5)
    other = duplicate(state)
    subject.advance(state, 5, 3)
    subject.model.run(subject.feed(5, 30, text=1), state=other)
    subject.advance(state, 8, 1)
    subject.advance(duplicate(subject.model.state()), 0, 2)


@pytest.mark.parametrize("kind", GROWING)
@pytest.mark.parametrize("length", [0, 1, 19, 20])
def test_what_is_cut_off_leaves_no_trace(kind, length):
    subject = decoder(kind)
    poisoned = dict(subject.started(20))
    for tensor in poisoned.values():
        tensor[:, :, length:] = np.nan
    state = subject.model.state(poisoned)
    state.truncate(length)
    assert (state.length, state.nbytes) == (length, length * BYTES_OF_A_POSITION)
    expect_same(state, {name: tensor[:, :, :length] for name, tensor in poisoned.items()})
    subject.advance(state, length, 1)
    subject.advance(state, length + 1, 2)


def test_a_state_can_keep_some_of_the_pairs():
    subject = decoder("attention")
    state = subject.model.state(pairs={"past_k0": "present_k0", "past_v1": "present_v1"})
    passed = {name: subject.zeros()[name] for name in ("past_v0", "past_k1")}
    for length in range(0, 30, 3):
        outputs = subject.model.run(subject.feed(length, 3) | passed, state=state)
        subject.check(outputs, length + 3)
        passed = {name: outputs[name.replace("past", "present")] for name in passed}


@functools.cache
def recurrent():
    text = """(float[batch, 3] x, float[batch, 3] h, int64[2] n)
        => (float[batch, 3] y, float[batch, 3] h_next) {
        sum = Add(x, h)  h_next = Tanh(sum)  y = Neg(h_next) }"""
    return pliant.compile(parse(text))


@pytest.mark.parametrize("start", [None, floats(2, 3)], ids=["zeros", "given"])
def test_named_pairs_of_a_recurrent_model(start):
    state = recurrent().state(None if start is None else {"h": start}, pairs={"h": "h_next"})
    h = 0 if start is None else start
    for x in floats(4, 2, 3):
        h = np.tanh(x + h)
        outputs = recurrent().run({"x": x, "n": [0, 0]}, state=state)
        expect_close([*outputs.values(), state["h"]], [-h, h])
    assert (state.length, state.nbytes) == (0, h.nbytes)
    with pytest.raises(pliant.FailedPreconditionError, match="cannot cut the state back"):
        state.truncate(0)


def test_pairs_are_found_by_structure_and_not_by_name():
    text = """(float[n, 4] past, float[a, 4] past_key, float[b, 4] past_value, float[3, 4] mask)
        => (float[?, 4] present_key, float[?, 4] present_value, float[3, 4] logits,
            float[?, 4] present) {
        present_key = Concat<axis = 0>(past_value, past)
        present_value = Concat<axis = 0>(past_key, past)
        both = Concat<axis = 0>(mask, past)  logits = Slice(both, first, end)
        present = Neg(past) }"""
    model = pliant.compile(parse(text, first=ints(-3), end=ints(2**62)))
    pairs = {"past_value": "present_key", "past_key": "present_value", "mask": "logits"}
    assert model.state_pairs == pairs
    state, rows = model.state({"past_key": np.ones((1, 4), np.float32)}), floats(6, 4)
    for part in np.split(rows, [1, 3]):
        assert list(model.run({"past": part}, state=state)) == ["present"]
    longer = np.concatenate([np.ones((1, 4), np.float32), rows])
    expect_same(state, {"past_value": rows, "past_key": longer, "mask": rows[-3:]})


@pytest.mark.parametrize(
    ("past", "keys", "present", "lengths"),
    [
        (
            "[1, p, 4]",
            "Transpose<perm = [0, 2, 1]>(past)",
            "Transpose<perm = [0, 2, 1]>(all)",
            [3, 5],
        ),
        ("[1, 4, p]", "Identity(past)", "Slice(all, window, end, axis)", [0, 0]),
    ],
    ids=["transposed", "sliding"],
)
def test_a_cache_that_is_moved_on_its_way(past, keys, present, lengths):
    text = f"""(float[1, n, 4] x, float{past} past) => (float[1, n, 4] y, float[1, ?, ?] present) {{
        keys = {keys}  new = Transpose<perm = [0, 2, 1]>(x)  all = Concat<axis = 2>(keys, new)
        present = {present}  scores = MatMul(x, all)  weights = Softmax(scores)
        values = Transpose<perm = [0, 2, 1]>(all)  y = MatMul(weights, values) }}"""
    model = pliant.compile(parse(text, window=ints(-4), end=ints(2**62), axis=ints(2)))
    empty = np.zeros([int(size) for size in past.strip("[]").replace("p", "0").split(",")], "f")
    state, cache = model.state({"past": empty}), empty
    for new, length in zip((3, 2), lengths, strict=True):
        x = floats(1, new, 4)
        y, cache = model.run({"x": x, "past": cache}).values()
        expect_close(model.run({"x": x}, state=state, last_position=True).values(), [y[:, -1:]])
        assert state.length == length


def test_new_rows_are_never_taken_for_a_cache():
    text = """(float[p, 4] past, float[n, 4] x) => (float[?, 4] present, float[?, 4] copy) {
        present = Concat<axis = 0>(past, x)  copy = Identity(present) }"""
    assert pliant.compile(parse(text)).state_pairs == {"past": "present"}


def test_thirty_layers_whose_cache_dims_have_no_names():
    subject = Decoder("concat", layers=30, names_dims=False)
    assert len(subject.model.state_pairs) == 60
    state = subject.started(5)
    subject.advance(state, 5, 1)
    subject.check(subject.model.run(subject.feed(6, 2) | dict(state)), 8)


def test_a_saved_model_keeps_its_pairs(tmp_path):
    subject = decoder("genai")
    loaded = subject.reload(tmp_path)
    assert loaded.state_pairs == subject.model.state_pairs
    states = [subject.started(length, model=loaded) for length in (4, 7)]
    feeds = [subject.feed(4, 3), subject.feed(7, 1)]
    first, second = loaded.run_batch(feeds, states=states, last_position=True)
    assert first["logits"].shape == (1, 1, WORDS)
    subject.check(first, 7)
    subject.check(second, 8)
    with pytest.raises(pliant.InvalidArgumentError, match="another model"):
        subject.model.run(subject.feed(7, 1), state=states[0])
    tensors = dict(states[0])
    del loaded
    expect_same(states[0].copy(), tensors)


ROWS = np.zeros((1, 2, 3, SIZE), np.float32)
VALUE, TYPE = pliant.InvalidArgumentError, pliant.InvalidTypeError
# Each takes a model, a state with three positions, and the inputs of its next call.
MISTAKES = [
    (lambda m, s, x: m.run(x, state={}), TYPE, "pliant.State"),
    (lambda m, s, x: m.run(x, state=s, last_position="yes"), TYPE, "last_position"),
    (lambda m, s, x: m.run(x | {"past_k0": ROWS}, state=s), VALUE, "'past_k0' is kept"),
    (lambda m, s, x: m.run(x, state=s, out={"present_k0": ROWS}), VALUE, "'present_k0' is kept"),
    (lambda m, s, x: m.run({}, state=s), VALUE, "'ids'"),
    (lambda m, s, x: m.run(x), VALUE, "'past_k0'"),
    (lambda m, s, x: m.run({"ids": [[1], [2]]}, state=s), VALUE, "batch"),
    (lambda m, s, x: m.run_batch(x), TYPE, "a list of dicts"),
    (lambda m, s, x: m.run_batch([x], states=s), TYPE, "a list of pliant.State"),
    (lambda m, s, x: m.run_batch([x], states=[3]), TYPE, "pliant.State"),
    (lambda m, s, x: m.run_batch([x, x], states=[s]), VALUE, "1 states for 2 calls"),
    (lambda m, s, x: m.run_batch([x, x], states=[s, s]), VALUE, "the same state"),
    (lambda m, s, x: m.run_batch([x, {}], states=[s, s.copy()]), VALUE, "call 1 .*'ids'"),
    (lambda m, s, x: m.state([ROWS]), TYPE, "a dict"),
    (lambda m, s, x: m.state({"ids": [[1]]}), VALUE, "does not keep an input 'ids'"),
    (lambda m, s, x: m.state({"past_k0": ROWS[0]}), VALUE, r"has shape \[2, 3, 16\]"),
    (lambda m, s, x: m.state({"past_k0": ROWS.astype(np.int8)}), pliant.Error, "int8"),
    (lambda m, s, x: m.run(x, state=m.state({"past_k0": ROWS})), VALUE, "past"),
    (lambda m, s, x: m.state(pairs={}), VALUE, "at least one pair"),
    (lambda m, s, x: m.state(pairs=[("past_k0", "present_k0")]), TYPE, "a dict"),
    (lambda m, s, x: m.state(pairs={"past_k0": "key"}), VALUE, "no output 'key'"),
    (lambda m, s, x: m.state(pairs={"ids": "logits"}), VALUE, "types differ"),
    (lambda m, s, x: m.state(pairs={"past_k0": "logits"}), VALUE, "shapes differ"),
    (lambda m, s, x: m.state(pairs=dict.fromkeys(s.keys(), "present_k0")), VALUE, "another pair"),
    (lambda m, s, x: m.state()["past_k0"], pliant.FailedPreconditionError, "until a call"),
    (lambda m, s, x: s["ids"], VALUE, "does not keep"),
    (lambda m, s, x: s.truncate(4), VALUE, "of 3 positions back to 4"),
    (lambda m, s, x: s.truncate(-1), VALUE, "length"),
    (lambda m, s, x: s.truncate(1.0), TYPE, "length"),
    (lambda m, s, x: pickle.dumps(s), TYPE, "cannot be pickled"),
    (lambda m, s, x: pliant.State(m, None, None), TYPE, "Model.state"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES, ids=[x[2] for x in MISTAKES])
def test_mistakes(mistake, error, message):
    subject = decoder("attention")
    state = subject.started(3)
    with pytest.raises(error, match=message):
        mistake(subject.model, state, subject.feed(3, 1))
    subject.advance(state, 3, 1)


def test_a_model_without_a_cache():
    model, x = pliant.compile(graphs.unary("Neg")), floats(2, 3)
    assert model.state_pairs == {}
    with pytest.raises(pliant.InvalidArgumentError, match="name the pairs"):
        model.state()
    with pytest.raises(pliant.InvalidArgumentError, match="cache"):
        model.run({"x": x}, last_position=True)
    first, second = model.run_batch([{"x": x}, {"x": [[1.0]]}])
    assert_array_equal(first["y"], -x)
    assert_array_equal(second["y"], [[-1]])
