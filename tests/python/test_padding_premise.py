"""Padding is skipped only where the dense graph provably ignores it, whatever the values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

import graphs
import pliant
from padded_calls import reference_session, run
from padded_graphs import (
    HEAD_SIZE,
    HEADS,
    LOWEST,
    VOCABULARY,
    WIDTH,
    Encoder,
    FirstPosition,
    FloatMask,
    LowestFloat,
    MaskedMax,
    MaskedMean,
    MaxOfZeroedRows,
    MinusInfinity,
    TwoLayers,
    combined,
)

RIGHT = (np.arange(8) < np.array([[3], [1], [5], [8]])).astype(np.int64)
LEFT = RIGHT[:, ::-1].copy()
PAD_ID = 0


def inputs_for(mask):
    ids = np.random.default_rng(0).integers(1, VOCABULARY, mask.shape)
    return {"input_ids": np.where(mask, ids, PAD_ID), "attention_mask": mask}


class Checked:
    """A compiled model whose every call must agree with ONNX Runtime, NaN included."""

    def __init__(self, source, **options):
        self.model = pliant.compile(source, cache=False, **options)
        self._reference = reference_session(source.SerializeToString())

    def packs(self, inputs):
        (actual,), packed = run(self.model, inputs)
        (expected,) = self._reference.run(None, inputs)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        assert_allclose(actual, expected, 1e-3, 1e-3 * scale)
        return packed

    def leaks(self, mask):
        """Whether the reference's first answer depends on that sequence's padding."""
        inputs = inputs_for(mask[:1])
        alone = {name: array[:, mask[0] == 1] for name, array in inputs.items()}
        return not np.allclose(*(self._reference.run(None, x)[0] for x in (inputs, alone)), 0, 1e-2)


class PaddingEmbedded(Encoder):
    """Its table has `pad_row` for the padding's id."""

    pad_row = 0.0

    def words(self):
        table = self._random.normal(0, 0.25, (VOCABULARY, WIDTH)).astype(np.float32)
        table[PAD_ID] = self.pad_row
        return self.op("Gather", table, "input_ids")

    def embed(self):
        return self.norm(self.words())


class Opposed(MaskedMean):
    """A token's score is -16 gain^2 / sqrt(8), and that of padding as much above 0."""

    gain = 30.0

    def embed(self):
        table = np.zeros((VOCABULARY, WIDTH), np.float32)
        table[:, -2:] = 1, -1
        table[PAD_ID] *= -1
        return self.op("Gather", table, "input_ids")

    def layer(self, x, layer):
        x = self.op("LayerNormalization", x, np.ones(WIDTH, np.float32))
        # The first head is harmless.
        gains = np.diag(np.repeat([1, self.gain], HEAD_SIZE)).astype(np.float32)
        q, k = (self.split_heads(self.op("MatMul", x, each)) for each in (gains, -gains))
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
        weights = self.attention_weights(self.op("Mul", scores, HEAD_SIZE**-0.5), layer)
        return self.merge_heads(self.op("MatMul", weights, self.split_heads(x)))


class LargeBiasOfKeys(MaskedMean):
    def hide(self, scores, layer):
        table = np.where(np.arange(VOCABULARY) == PAD_ID, 2e4, 0).astype(np.float32)
        bias = self.op("Unsqueeze", self.op("Gather", table, "input_ids"), [1, 2])
        return super().hide(self.op("Add", scores, bias), layer)


class NanEmbedding(PaddingEmbedded, LowestFloat, FirstPosition):
    pad_row = np.nan


class InfiniteEmbedding(PaddingEmbedded, MinusInfinity, FirstPosition):
    pad_row = np.inf


class OverflowInAPaddedRow(PaddingEmbedded, MinusInfinity, MaskedMean):
    pad_row = 1e3

    def layer(self, x, layer):
        return self.op("Exp", self.linear(self.words()))


class NormWithoutEpsilon(PaddingEmbedded, MaskedMean):
    """The padding's row of zeros becomes 0 / 0."""

    def norm(self, x):
        return self.op("Div", x, self.op("ReduceL2", x, [-1]))


class NormOfAnotherValue(PaddingEmbedded, MaskedMean):
    pad_row = 1e7

    def norm(self, x):
        length = self.op("ReduceL2", self.op("Tanh", x), [-1])
        return self.op("Div", x, self.op("Add", length, 1e-6))


class NormOfAnotherRow(PaddingEmbedded, MaskedMean):
    pad_row = 1e7

    def embed(self):
        x = self.words()
        first = self.op("Slice", self.op("ReduceL2", x, [-1]), [0], [1], [1])
        return self.op("Div", x, self.op("Add", first, 1e-6))


class RowsBelowTheFill(MaskedMax):
    def head(self, x):
        return super().head(self.op("Sub", x, 2e9))


class WindowOfMinusInfinity(TwoLayers, MaskedMean):
    """Padding that is far from the tokens sees no key."""

    def hide(self, scores, layer):
        near = self.op("LessOrEqual", self.op("Abs", self.distances()), 2)
        seen = self.op("And", near, self.bools(self.key_mask()))
        return self.op("Add", scores, self.op("Where", seen, 0.0, -np.inf))


class InverseOfAZeroedMaximum(MaxOfZeroedRows):
    """The maximum is -0 where there is padding."""

    def head(self, x):
        negative = self.op("Sub", self.op("Tanh", self.linear(x)), 2.0)
        kept = self.op("Mul", negative, self.floats(self.row_mask()))
        return self.op("Reciprocal", self.op("ReduceMax", kept, [1], keepdims=0))


@pytest.mark.parametrize(
    "encoder",
    [
        Opposed,
        LargeBiasOfKeys,
        NanEmbedding,
        InfiniteEmbedding,
        OverflowInAPaddedRow,
        NormWithoutEpsilon,
        NormOfAnotherValue,
        NormOfAnotherRow,
        RowsBelowTheFill,
        WindowOfMinusInfinity,
        InverseOfAZeroedMaximum,
    ],
)
def test_padding_that_reaches_the_answer_is_computed(encoder):
    checked = Checked(encoder().model())
    assert checked.leaks(RIGHT)
    assert not checked.packs(inputs_for(RIGHT))


class NearTheLimit(Opposed):
    """Its scores reach 3,824. Frobenius norms would allow eight times that."""

    gain = 26.0


class RmsPreNorm(TwoLayers, MaskedMean):
    """Only the norms bound its large embeddings. It multiplies by the inverse, as LLaMA does."""

    def embed(self):
        return self.op("Mul", self.op("Gather", self.weight(VOCABULARY, WIDTH), "input_ids"), 1e4)

    def norm(self, x):
        mean = self.op("ReduceMean", self.op("Pow", x, 2.0), [-1])
        inverse = self.op("Reciprocal", self.op("Sqrt", self.op("Add", mean, 1e-6)))
        return self.op("Mul", self.weight(WIDTH), self.op("Mul", x, inverse))

    def layer(self, x, layer):
        return self.op("Add", x, super().layer(self.norm(x), layer))

    def feed_forward(self, x):
        gate = self.linear(x)
        return self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), self.linear(x))


class NormByPower(RmsPreNorm):
    def norm(self, x):
        mean = self.op("ReduceMean", self.op("Mul", x, x), [-1])
        return self.op("Mul", x, self.op("Pow", self.op("Add", mean, 1e-6), -0.5))

    def feed_forward(self, x):
        return self.op("Elu", self.op("Mul", self.linear(x), 100.0))


class EpsilonAfterTheRoot(RmsPreNorm):
    """It also scales before it divides."""

    def norm(self, x):
        centred = self.op("Sub", x, self.op("ReduceMean", x, [-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), [-1])
        deviation = self.op("Add", self.op("Pow", variance, 0.5), 1e-6)
        return self.op("Div", self.op("Mul", self.weight(WIDTH), centred), deviation)


@pytest.mark.parametrize(
    "encoder",
    [NearTheLimit, combined(LowestFloat, Opposed), RmsPreNorm, NormByPower, EpsilonAfterTheRoot],
)
def test_the_weights_prove_that_padding_is_hidden(encoder):
    assert Checked(encoder().model()).packs(inputs_for(RIGHT))


def test_rows_are_zeroed_on_the_dense_path_where_the_weights_prove_nothing():
    source = type("Rows", (Opposed,), {"head": Encoder.head})().model()
    inputs = inputs_for(RIGHT)
    (rows,), packed = run(pliant.compile(source, skip_padding=True, cache=False), inputs)
    (expected,) = reference_session(source.SerializeToString()).run(None, inputs)
    assert not packed
    assert_allclose(rows, expected * RIGHT[..., None], atol=1e-4)


class CausalMinusInfinity(TwoLayers, MaskedMean):
    def seen(self):
        earlier = self.op("LessOrEqual", self.distances(), 0)
        return self.op("And", earlier, self.bools(self.key_mask()))

    def hide(self, scores, layer):
        return self.op("Add", scores, self.op("Where", self.seen(), 0.0, -np.inf))


class NanReplaced(CausalMinusInfinity):
    def attention_weights(self, scores, layer):
        weights = super().attention_weights(scores, layer)
        return self.op("Where", self.op("IsNaN", weights), 0.0, weights)


class BlindQueriesZeroed(CausalMinusInfinity):
    """As the operator Attention is defined."""

    def attention_weights(self, scores, layer):
        scores = self.hide(scores, layer)
        is_blind = self.op("Equal", self.op("ReduceMax", scores, [-1]), -np.inf)
        return self.op("Where", is_blind, 0.0, self.op("Softmax", scores))


@pytest.mark.parametrize(
    ("encoder", "packs_left"),
    [(CausalMinusInfinity, False), (NanReplaced, True), (BlindQueriesZeroed, True)],
)
def test_padding_before_the_tokens_sees_no_key_under_a_causal_mask(encoder, packs_left):
    checked = Checked(encoder().model())
    assert checked.packs(inputs_for(RIGHT))
    assert np.isfinite(checked.model.run(inputs_for(LEFT))["y"]).all() == packs_left
    assert checked.packs(inputs_for(LEFT)) == packs_left


class Features(FloatMask, FirstPosition):
    """Attends to its float input, with no norm before that."""

    layers = 1

    def embed(self):
        return "x"

    def model(self):
        model = super().model()
        model.graph.input[0].CopyFrom(graphs.value("x", ["batch", "length", WIDTH]))
        return model


def features(scale):
    x = np.random.default_rng(0).uniform(-scale, scale, (*RIGHT.shape, WIDTH))
    return {"x": x.astype(np.float32), "attention_mask": RIGHT.astype(np.float32)}


def test_each_call_checks_its_float_inputs():
    checked = Checked(Features().model())
    assert checked.packs(features(2))
    assert not checked.packs(features(200))
    for value in (1e5, -1e5, np.inf, np.nan):
        inputs = features(2)
        inputs["x"][0, -1, 3] = value
        assert not checked.packs(inputs)


@pytest.mark.parametrize("penalty", [-10000.0, LOWEST])
def test_an_answer_does_not_depend_on_its_neighbours(penalty):
    source = type("Masked", (Features,), {"penalty": penalty})().model()
    model = pliant.compile(source, cache=False)
    for scale in (2, 200):
        expected = model.run(features(scale))["y"][:-1]
        for name, value in [("attention_mask", each) for each in (0, 0.5, np.nan)] + [
            ("x", each) for each in (1e30, np.nan)
        ]:
            inputs = features(scale)
            inputs[name][-1, 4] = value
            assert_allclose(model.run(inputs)["y"][:-1], expected, 1e-4, 1e-4 * scale)


def with_weights_as_inputs(encoder):
    """The model, and the values of its new inputs, which come before the mask."""
    model = encoder().model()
    graph = model.graph
    arrays = {each.name: numpy_helper.to_array(each).copy() for each in graph.initializer}
    weights = {name: x for name, x in arrays.items() if x.dtype == np.float32 and x.size >= WIDTH}
    inputs = [*(graphs.value(name, x.shape) for name, x in weights.items()), *graph.input]
    kept = {name: x for name, x in arrays.items() if name not in weights}
    return graphs.model(graph.node, inputs, graph.output, **kept), weights


def test_each_call_checks_weights_that_are_inputs():
    source, weights = with_weights_as_inputs(
        combined(PaddingEmbedded, LowestFloat, TwoLayers, MaskedMean)
    )
    checked = Checked(source)
    inputs = inputs_for(RIGHT) | weights
    assert checked.packs(inputs)
    assert checked.model.preview({name: x.shape for name, x in inputs.items()}).complete
    for name, array in weights.items():
        spoiled = array.copy()
        spoiled.flat[0] = np.nan
        assert not checked.packs(inputs | {name: spoiled}), name

    table = next(x for x in weights.values() if len(x) == VOCABULARY)
    table[np.setdiff1d(np.arange(VOCABULARY), inputs["input_ids"])] = np.nan
    assert checked.packs(inputs)


class Wide(LowestFloat, MaskedMean):
    def feed_forward(self, x):
        return self.op("MatMul", self.linear(x, 2**15), self.weight(2**15, WIDTH))


def test_many_weights_are_read_again_only_for_enough_padding():
    source, weights = with_weights_as_inputs(Wide)
    checked = Checked(source)
    for padding, packs in ((31, False), (32, True)):
        mask = (np.arange(40) < 40 - padding).astype(np.int64)[None]
        assert checked.packs(inputs_for(mask) | weights) == packs


class EmbeddingsStraightIn(PaddingEmbedded, MaskedMean):
    """Nothing but the packing reads the rows that are gathered."""

    def embed(self):
        return self.linear(self.words())


class BiasByIds(MaskedMean):
    """Nothing but the attention of each sequence reads what is gathered."""

    def embed(self):
        known = self.op("Clip", "input_ids", 0, VOCABULARY - 1)
        return self.norm(self.op("Gather", self.weight(VOCABULARY, WIDTH), known))

    def hide(self, scores, layer):
        bias = self.op("Gather", self.weight(VOCABULARY, HEADS), "input_ids")
        bias = self.op("Unsqueeze", self.op("Transpose", bias, perm=[0, 2, 1]), [2])
        return super().hide(self.op("Add", scores, bias), layer)


class DivisionByIds(MaskedMean):
    def embed(self):
        shares = self.floats(self.op("Div", 1000, self.op("Sub", 1000, "input_ids")))
        bounded = self.op("Unsqueeze", self.op("Tanh", shares), [2])
        return self.linear(self.op("Mul", self.weight(WIDTH), bounded))


@pytest.mark.parametrize("encoder", [EmbeddingsStraightIn, BiasByIds, DivisionByIds])
def test_bad_data_at_padding_fails_the_call_on_either_path(encoder):
    checked = Checked(encoder().model())
    for mask, packs in ((RIGHT, True), (RIGHT * [[1], [0], [1], [1]], False)):
        inputs = inputs_for(mask)
        assert run(checked.model, inputs)[1] == packs
        inputs["input_ids"][0, -1] = 1000
        with pytest.raises(pliant.InvalidArgumentError):
            checked.model.run(inputs)


def test_a_negative_zero_in_the_mask_is_padding():
    checked = Checked(combined(FloatMask, MaskedMean)().model())
    inputs = inputs_for(RIGHT) | {"attention_mask": np.where(RIGHT, 1, -0.0).astype(np.float32)}
    assert checked.packs(inputs)
    positive = inputs | {"attention_mask": RIGHT.astype(np.float32)}
    assert_array_equal(checked.model.run(inputs)["y"], checked.model.run(positive)["y"])
