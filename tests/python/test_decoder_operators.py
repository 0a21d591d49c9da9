"""The com.microsoft operators of decoders, against ONNX Runtime."""

import functools
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import graphs
import pliant
from peer import expect_close, floats, ints, reference


def microsoft(op, slots, shapes, outputs, feed, **attributes):
    """A model of one node, which has those of `slots` that are in `feed`, with their types."""
    names = " ".join(name if name in feed else "-" for name in slots).rstrip(" -").split()
    names = [name.replace("-", "") for name in names]
    model = graphs.model(
        [graphs.node(op, names, outputs, domain="com.microsoft", **attributes)],
        [graphs.value(name, shapes[name], array.dtype) for name, array in feed.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def agree(model, feeds, tolerance=2e-5):
    ours, theirs = pliant.compile(model), reference(model)
    for feed in feeds:
        expect_close(ours.run(feed).values(), theirs.run(None, feed), tolerance)


def tables(pairs):
    angles = np.arange(300)[:, None] / 100 ** (np.arange(pairs) / pairs)
    return {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}


def as_type(feed, dtype):
    return {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in feed.items()}


HEADS, SHARED, SIZE = 4, 2, 32
SLOTS = (
    *("q", "k", "v", "past_k", "past_v", "last", "total", "cos", "sin", "positions", "bias"),
    *("sinks", "k_scale", "v_scale", "q_norm", "k_norm", "counts"),
)


class Call(NamedTuple):
    queries: int
    rows: int  # Of the past, which may have more than are in use
    ends: list[int]  # The tokens of each sequence after the call


PROMPTS = [Call(1, 0, [1]), Call(5, 0, [5, 5]), Call(131, 0, [131]), Call(70, 0, [3, 70, 65])]
CALLS = [
    *PROMPTS,
    *(Call(1, rows, [rows + 1]) for rows in (1, 63, 64, 65, 257)),
    Call(1, 70, [71, 2, 66]),
    Call(3, 4, [7]),
    Call(67, 130, [197]),
]
ROOMY = [Call(5, 80, [5, 2]), Call(1, 80, [6, 3]), Call(3, 80, [70]), Call(1, 80, [80])]


def gqa_feed(call, parts=(), pairs=0, dtype=np.float32, shared=SHARED):
    queries, rows, ends = call
    batch, total = len(ends), max(ends)
    feed = {"last": ints(*ends, dtype=np.int32) - 1, "total": np.array(total, np.int32)}
    if "packed" in parts:
        feed["q"] = floats(batch, queries, (HEADS + 2 * shared) * SIZE)
    else:
        feed["q"] = floats(batch, queries, HEADS * SIZE)
        keys = 0 if "no keys" in parts else queries
        feed |= {name: floats(batch, keys, shared * SIZE) for name in "kv"}
    if "no past" not in parts:
        feed |= {name: floats(batch, shared, rows, SIZE) for name in ("past_k", "past_v")}
    optional = {
        "positions": np.arange(batch * queries).reshape(batch, queries) * 7 % 23 + 3,
        "bias": floats(batch, HEADS, queries, total),
        "sinks": floats(HEADS) * 3,
    }
    feed |= {name: array for name, array in optional.items() if name in parts}
    if "one bias" in parts:
        feed["bias"] = optional["bias"][:1, :1].copy()
    return as_type(feed | (tables(pairs) if pairs else {}), dtype)


def gqa(feed, outputs=("y", "present_k", "present_v"), shared=SHARED, **attributes):
    shapes = {name: list(array.shape) for name, array in feed.items()}
    rows = ["batch", "keys", shared * SIZE]
    past = ["batch", shared, "rows", SIZE]
    shapes |= {"q": ["batch", "queries", feed["q"].shape[2]], "k": rows, "v": rows}
    shapes |= {"past_k": past, "past_v": past, "last": ["batch"], "counts": ["batch"]}
    shapes |= {"positions": ["batch", "queries"], "bias": [None, None, "queries", "length"]}
    attributes = {"num_heads": HEADS, "kv_num_heads": shared, **attributes}
    if "cos" in feed:
        attributes["do_rotary"] = 1
    return microsoft("GroupQueryAttention", SLOTS, shapes, outputs, feed, **attributes)


# The calls, the arguments of gqa_feed, and the attributes.
FORMS = {
    "plain": (CALLS + ROOMY, {}, {}),
    "no past": (PROMPTS, {"parts": ["no past"]}, {}),
    "one head of keys": (CALLS, {"shared": 1}, {"shared": 1, "scale": 0.3}),
    "no grouping": (CALLS, {"shared": HEADS}, {"shared": HEADS}),
    "packed and rotary": (CALLS + ROOMY, {"parts": ["packed"], "pairs": 16}, {}),
    "interleaved": (CALLS, {"pairs": 16}, {"rotary_interleaved": 1}),
    "partly rotary": (CALLS, {"pairs": 8}, {}),
    "positions": (CALLS, {"parts": ["positions"], "pairs": 8}, {"rotary_interleaved": 1}),
    "window": (CALLS + ROOMY, {"pairs": 16}, {"local_window_size": 5}),
    "softcap": (CALLS, {}, {"softcap": 1.5, "local_window_size": 66}),
    "bias": (CALLS + ROOMY, {"parts": ["bias"]}, {}),
    "one bias for all": (CALLS, {"parts": ["one bias"]}, {"softcap": 2.0}),
    "sinks": (CALLS, {"parts": ["sinks"]}, {"local_window_size": 5}),
    "smooth softmax": (CALLS, {}, {"smooth_softmax": 1}),
    "not causal": (CALLS, {}, {"causal": 0}),
    "another layer's keys": ([Call(1, 70, [70]), Call(2, 3, [3])], {"parts": ["no keys"]}, {}),
    "f16": (CALLS + ROOMY, {"parts": ["packed"], "pairs": 16, "dtype": np.float16}, {}),
}


def defined(outputs, ends):
    """With zeros in place of the padded rows of a prompt, and of the cache's unused rows."""
    y, *caches = (array.copy() for array in outputs)
    for i, end in enumerate(ends):
        y[i, end:] = 0
        for cache in caches:
            cache[i, :, end:] = 0
    return [y, *caches]


@pytest.mark.parametrize("form", FORMS)
def test_group_query_attention(form):
    calls, arguments, attributes = FORMS[form]
    feeds = [gqa_feed(call, **arguments) for call in calls]
    model = gqa(feeds[0], **attributes)
    ours, theirs = pliant.compile(model), reference(model)
    for call, feed in zip(calls, feeds, strict=True):
        results = (ours.run(feed).values(), theirs.run(None, feed))
        expect_close(*(defined(x, call.ends) for x in results), 3e-3 if form == "f16" else 2e-5)


@pytest.mark.parametrize("stage", [1, 2])
def test_scores_as_an_output(stage):
    feeds = [gqa_feed(call) for call in (Call(5, 0, [5, 5]), Call(1, 70, [71]), Call(3, 4, [7]))]
    agree(gqa(feeds[0], ("y", "present_k", "present_v", "scores"), qk_output=stage), feeds)


def test_a_count_of_queries_for_each_sequence():
    counts = ints(2, 3, 0, dtype=np.int32)
    feed = gqa_feed(Call(3, 4, [6, 7, 3]), pairs=16) | {"counts": counts}
    model = gqa(feed)
    results = (pliant.compile(model).run(feed).values(), reference(model).run(None, feed))
    is_token = (np.arange(3) < counts[:, None])[..., None]
    expect_close(*(defined([np.where(is_token, y, 0), k, v], [6, 7, 3]) for y, k, v in results))


def test_a_sliding_cache_gives_what_a_whole_one_does():
    first = gqa_feed(Call(1, 0, [1]), pairs=16)
    sliding = pliant.compile(gqa(first, local_window_size=4, sliding_window_cache=1))
    whole = reference(gqa(first, local_window_size=4))
    short = dict.fromkeys(["past_k", "past_v"], np.zeros((1, SHARED, 6, SIZE), np.float32))
    long = {name: first[name] for name in short}
    length = 0
    for queries in (3, 1, 1, 1, 1, 2, 1, 1, 1, 9, 1, 1):
        length += queries
        feed = gqa_feed(Call(queries, 0, [length]), pairs=16)
        y, short["past_k"], short["past_v"] = sliding.run(feed | short).values()
        wanted, long["past_k"], long["past_v"] = whole.run(None, feed | long)
        expect_close([y], [wanted])
        assert short["past_k"].shape[2] == 6


def test_norms_of_the_queries_and_keys():
    """ONNX Runtime has them only on GPUs, so it is given heads that are normalised already."""
    feed = gqa_feed(Call(3, 4, [7]), pairs=16)
    norms = {"q_norm": floats(SIZE), "k_norm": floats(SIZE)}
    results = pliant.compile(gqa(feed | norms, qk_norm_epsilon=0.25)).run(feed | norms)
    for name in "qk":
        heads = feed[name].reshape(-1, SIZE)
        heads = heads / np.sqrt((heads**2).mean(1, keepdims=True) + 0.25) * norms[f"{name}_norm"]
        feed[name] = heads.reshape(feed[name].shape)
    expect_close(results.values(), reference(gqa(feed)).run(None, feed))


@functools.cache
def rotary_gqa():
    return pliant.compile(gqa(gqa_feed(CALLS[0], pairs=16)))


def test_the_unused_rows_of_a_past_are_never_read():
    feed = gqa_feed(Call(1, 80, [6, 70]), pairs=16)
    wanted = rotary_gqa().run(feed)["y"]
    for name in ("past_k", "past_v"):
        feed[name][0, :, 5:] = feed[name][1, :, 69:] = np.nan
    np.testing.assert_array_equal(rotary_gqa().run(feed)["y"], wanted)


@pytest.mark.parametrize(
    ("call", "changes"),
    [
        (Call(2, 2, [5]), {}),
        (Call(3, 2, [2]), {}),
        (Call(3, 0, [3, 0]), {}),
        (Call(1, 2, [3]), {"last": ints(3, dtype=np.int32)}),
        (Call(3, 2, [5]), {"last": ints(1, dtype=np.int32)}),
        (Call(1, 300, [301]), {}),
    ],
    ids=["past", "total", "no tokens", "end after total", "end before queries", "tables"],
)
def test_lengths_that_do_not_fit_are_errors(call, changes):
    with pytest.raises(pliant.InvalidArgumentError, match="GroupQueryAttention"):
        rotary_gqa().run(gqa_feed(call, pairs=16) | changes)


@pytest.mark.parametrize(
    ("parts", "extra", "attributes", "message"),
    [
        ([], {"k_scale": floats(1), "v_scale": floats(1)}, {}, "quantised cache"),
        ([], {}, {"num_heads": 0}, "positive num_heads"),
        ([], {}, {"do_rotary": 1}, "cos_cache"),
        (["no past"], {}, {"sliding_window_cache": 1}, "needs a past"),
    ],
)
def test_refusals(parts, extra, attributes, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(gqa(gqa_feed(CALLS[0], parts) | extra, **attributes))


@pytest.mark.parametrize(
    ("rank", "has_offset", "dtype", "attributes"),
    [
        (3, False, np.float32, {}),
        (3, True, np.float32, {"interleaved": 1}),
        (3, False, np.float32, {"rotary_embedding_dim": 8, "num_heads": HEADS}),
        (4, True, np.float32, {}),
        (4, False, np.float16, {"rotary_embedding_dim": 8, "num_heads": HEADS, "interleaved": 1}),
    ],
)
def test_rotary_embedding(rank, has_offset, dtype, attributes):
    def shape(batch, length):
        return [batch, length, HEADS * SIZE] if rank == 3 else [batch, HEADS, length, SIZE]

    angles = tables(attributes.get("rotary_embedding_dim", SIZE) // 2)
    feeds = []
    for batch, length in [(1, 1), (2, 1), (1, 5), (3, 17)]:
        at = ints(11) if has_offset else np.arange(batch * length).reshape(batch, -1) * 7 % 23
        feeds.append(as_type({"x": floats(*shape(batch, length)), "at": at, **angles}, dtype))
    shapes = {"x": shape("batch", "length"), "at": [1] if has_offset else ["batch", "length"]}
    shapes |= {name: table.shape for name, table in angles.items()}
    model = microsoft("RotaryEmbedding", shapes, shapes, ["y"], feeds[0], **attributes)
    agree(model, feeds, 2e-3 if dtype == np.float16 else 2e-5)
    with pytest.raises(pliant.InvalidArgumentError, match="RotaryEmbedding"):
        pliant.compile(model).run(feeds[-1] | {"at": feeds[-1]["at"] + 290})


@pytest.mark.parametrize(
    ("parts", "causal"), [((), 0), ((), 1), (("bias", "mask"), 1), (("score_bias",), 0)]
)
def test_multi_head_attention_with_a_past(parts, causal):
    def shapes(batch, new, past, total):
        every = {name: [batch, new, HEADS * SIZE] for name in "qkv"}
        every |= {"bias": [3 * HEADS * SIZE], "mask": [batch, total]}
        every |= {"score_bias": [1, HEADS, new, total]}
        return every | {name: [batch, HEADS, past, SIZE] for name in ("past_k", "past_v")}

    declared = shapes("batch", "new", "past", "total")
    feeds = []
    for batch, new, past in [(1, 1, 0), (2, 5, 0), (1, 1, 64), (3, 1, 7), (2, 67, 66)]:
        feed = {name: floats(*dims) for name, dims in shapes(batch, new, past, new + past).items()}
        feed["mask"] = (feed["mask"] > -1).astype(np.int32)
        feed["mask"][:, 0] = 1
        feeds.append({name: feed[name] for name in ("q", "k", "v", "past_k", "past_v", *parts)})
    outputs = ["y", "present_k", "present_v"]
    attributes = {"num_heads": HEADS, "unidirectional": causal}
    model = microsoft("MultiHeadAttention", declared, declared, outputs, feeds[0], **attributes)
    agree(model, feeds)
