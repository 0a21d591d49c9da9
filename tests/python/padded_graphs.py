"""Small encoders that take a padded batch. Each subclass changes one thing about `Encoder`."""

import numpy as np
from onnx import TensorProto, helper

import graphs

VOCABULARY = 50
POSITIONS = 64
HEADS = 2
HEAD_SIZE = 8
WIDTH = HEADS * HEAD_SIZE
LOWEST = float(np.finfo(np.float32).min)
END = 2**62


class Builder:
    """Values are names. An operand may also be a float, an int or a list of ints."""

    dtype = np.float32

    def __init__(self):
        self.nodes, self.weights = [], {}
        self._random = np.random.default_rng(0)

    def constant(self, value):
        if not isinstance(value, np.ndarray):
            value = np.array(value, self.dtype if isinstance(value, float) else np.int64)
        name = f"c{len(self.weights)}"
        self.weights[name] = value
        return name

    def weight(self, *shape):
        return self.constant(self._random.normal(0, WIDTH**-0.5, shape).astype(self.dtype))

    def op(self, kind, *operands, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        result = f"{kind}{len(self.nodes)}"
        self.nodes.append(graphs.node(kind, names, [result], name=result, **attributes))
        return result

    def floats(self, x):
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))

    def bools(self, x):
        return self.op("Cast", x, to=TensorProto.BOOL)

    def linear(self, x, columns=WIDTH):
        return self.op(
            "Add", self.op("MatMul", x, self.weight(WIDTH, columns)), self.weight(columns)
        )


class Encoder(Builder):
    """Adds -10000 to the scores of masked keys, and gives a row for each token."""

    layers = 1
    penalty = -10000.0
    mask_dtype = np.int64
    padding = 0  # The mask's value there
    reads = ()  # The positions that it reads by number
    picks = None  # Gives the position that it gathers from each row of a mask
    per_token = True
    sequence_first = False  # Of the inputs and the output
    fixed = ()  # Pairs of a dim and the size that it is compiled for

    def model(self):
        x = self.embed()
        for layer in range(self.layers):
            x = self.layer(x, layer)
        self.nodes.append(graphs.node("Identity", [self.head(x)], ["y"]))
        dims = ["length", "batch"] if self.sequence_first else ["batch", "length"]
        inputs = [
            graphs.value("input_ids", dims, np.int64),
            graphs.value("attention_mask", dims, self.mask_dtype),
        ]
        outputs = [graphs.value(name, None, self.dtype) for name in ["y", *self.more_outputs()]]
        return graphs.model(self.nodes, inputs, outputs, **self.weights)

    def more_outputs(self):
        return []

    def mask(self):
        """[batch, length], and 1 at a token."""
        return "attention_mask"

    def indices(self):
        length = self.op("Gather", self.op("Shape", "input_ids"), 0 if self.sequence_first else 1)
        return self.op("Range", 0, length, 1)

    def positions(self):
        return self.indices()

    def embed(self):
        words = self.op("Gather", self.weight(VOCABULARY, WIDTH), "input_ids")
        places = self.op("Gather", self.weight(POSITIONS, WIDTH), self.positions())
        return self.norm(self.op("Add", words, places))

    def norm(self, x):
        return self.op("LayerNormalization", x, np.ones(WIDTH, self.dtype), self.weight(WIDTH))

    def layer(self, x, layer):
        q, k, v = (self.split_heads(self.linear(x)) for _ in range(3))
        keys = self.op("Transpose", self.turn(k), perm=[0, 1, 3, 2])
        scores = self.op("Mul", self.op("MatMul", self.turn(q), keys), HEAD_SIZE**-0.5)
        mixed = self.op("MatMul", self.attention_weights(scores, layer), v)
        x = self.norm(self.op("Add", x, self.linear(self.merge_heads(mixed))))
        return self.op("Add", x, self.feed_forward(x))

    def split_heads(self, x):
        return self.op(
            "Transpose", self.op("Reshape", x, [0, 0, HEADS, HEAD_SIZE]), perm=[0, 2, 1, 3]
        )

    def merge_heads(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def turn(self, x):
        return x

    def key_mask(self):
        return self.op("Unsqueeze", self.mask(), [1, 2])

    def hide(self, scores, layer):
        hidden = self.op("Sub", 1.0, self.floats(self.key_mask()))
        return self.op("Add", scores, self.op("Mul", hidden, self.penalty))

    def attention_weights(self, scores, layer):
        return self.op("Softmax", self.hide(scores, layer))

    def feed_forward(self, x):
        return self.op("Tanh", self.linear(x))

    def head(self, x):
        return x

    def row_mask(self):
        return self.op("Unsqueeze", self.mask(), [2])

    def distances(self):
        """[query, key]: how far the key is after the query."""
        return self.op("Sub", self.indices(), self.op("Unsqueeze", self.indices(), [1]))


# Encoders whose padding can be skipped


class TwoLayers(Encoder):
    layers = 2


class LowestFloat(Encoder):
    penalty = LOWEST


class MinusInfinity(Encoder):
    def hide(self, scores, layer):
        return self.op("Add", scores, self.op("Where", self.bools(self.key_mask()), 0.0, -np.inf))


class WhereOnScores(Encoder):
    def hide(self, scores, layer):
        return self.op("Where", self.op("Equal", self.key_mask(), 0), LOWEST, scores)


class FloatMask(Encoder):
    mask_dtype = np.float32


class BoolMask(Encoder):
    mask_dtype = np.bool_

    def hide(self, scores, layer):
        return self.op("Where", self.key_mask(), scores, -1e9)


class InvertedMask(Encoder):
    mask_dtype = np.int32
    padding = 1

    def hide(self, scores, layer):
        return self.op("Add", scores, self.op("Mul", self.floats(self.key_mask()), self.penalty))


class InvertedBoolMask(Encoder):
    mask_dtype = np.bool_
    padding = 1

    def hide(self, scores, layer):
        return self.op("Where", self.key_mask(), -np.inf, scores)


class CausalAndKeyMask(Encoder):
    def hide(self, scores, layer):
        earlier = self.op("LessOrEqual", self.distances(), 0)
        seen = self.op("And", earlier, self.bools(self.key_mask()))
        return self.op("Add", scores, self.op("Where", seen, 0.0, LOWEST))


class CausalThenKeyMask(Encoder):
    """As GPT-2 does it."""

    def hide(self, scores, layer):
        earlier = self.op("LessOrEqual", self.distances(), 0)
        return super().hide(self.op("Where", earlier, scores, LOWEST), layer)


class WindowAndAlibi(Encoder):
    """As ModernBERT and MosaicBERT do it."""

    def hide(self, scores, layer):
        distance = self.op("Abs", self.distances())
        slopes = np.array([-0.5, -0.25], self.dtype).reshape(HEADS, 1, 1)
        scores = self.op("Add", scores, self.op("Mul", self.floats(distance), slopes))
        seen = self.op("And", self.op("LessOrEqual", distance, 2), self.bools(self.key_mask()))
        return self.op("Add", scores, self.op("Where", seen, 0.0, LOWEST))


class RelativeBias(Encoder):
    """As T5 and MPNet do it."""

    def hide(self, scores, layer):
        buckets = self.op("Add", self.op("Clip", self.distances(), -4, 4), 4)
        bias = self.op(
            "Transpose", self.op("Gather", self.weight(9, HEADS), buckets), perm=[2, 0, 1]
        )
        return self.op("Add", scores, super().hide(bias, layer))


class Rotary(Encoder):
    def turn(self, x):
        half = HEAD_SIZE // 2
        rates = np.tile(0.3 ** np.arange(half), 2).astype(self.dtype)
        angles = self.op("Mul", self.op("Unsqueeze", self.floats(self.indices()), [1]), rates)
        low, high = (self.op("Slice", x, [begin], [begin + half], [3]) for begin in (0, half))
        turned = self.op("Concat", self.op("Neg", high), low, axis=3)
        kept = self.op("Mul", x, self.op("Cos", angles))
        return self.op("Add", kept, self.op("Mul", turned, self.op("Sin", angles)))


class PositionsFromMask(Encoder):
    def positions(self):
        counts = self.op("Clip", self.mask(), 0, 1)
        return self.op("Mul", self.op("CumSum", counts, 1), counts)


class PositionsFromIds(Encoder):
    """As RoBERTa does it. Ids at padded positions count too, unless they are 1."""

    def positions(self):
        counts = self.op(
            "Cast", self.op("Not", self.op("Equal", "input_ids", 1)), to=TensorProto.INT64
        )
        return self.op("Mul", self.op("CumSum", counts, 1), counts)


class SequenceFirstInside(Encoder):
    """The layers work on [length, batch, width], as those of torch.nn.Transformer do."""

    def embed(self):
        return self.op("Transpose", super().embed(), perm=[1, 0, 2])

    def split_heads(self, x):
        return self.op(
            "Transpose", self.op("Reshape", x, [0, 0, HEADS, HEAD_SIZE]), perm=[1, 2, 0, 3]
        )

    def merge_heads(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[2, 0, 1, 3]), [0, 0, WIDTH])

    def head(self, x):
        return self.op("Transpose", x, perm=[1, 0, 2])


class SequenceFirst(SequenceFirstInside):
    sequence_first = True
    embed = Encoder.embed
    head = Encoder.head

    def positions(self):
        return self.op("Unsqueeze", self.indices(), [1])

    def mask(self):
        return self.op("Transpose", "attention_mask")


class FixedBatch(Encoder):
    fixed = (("batch", 3),)


class BatchOfOne(Encoder):
    fixed = (("batch", 1),)


class FixedLength(Encoder):
    fixed = (("length", WIDTH),)


class FixedShape(Encoder):
    fixed = (("batch", HEADS), ("length", HEAD_SIZE))


class Half(Encoder):
    dtype = np.float16
    penalty = float(np.finfo(np.float16).min)


class MaskedMean(Encoder):
    per_token = False

    def head(self, x):
        mask = self.floats(self.row_mask())
        total = self.op("ReduceSum", self.op("Mul", x, mask), [1], keepdims=0)
        return self.op(
            "Div", total, self.op("Max", self.op("ReduceSum", mask, [1], keepdims=0), 1e-9)
        )


class MaskedMax(Encoder):
    per_token = False

    def head(self, x):
        kept = self.op("Where", self.op("Equal", self.row_mask(), 0), -1e9, x)
        return self.op("ReduceMax", kept, [1], keepdims=0)


class FirstPosition(Encoder):
    layers = 2
    per_token = False
    reads = (0,)

    def head(self, x):
        return self.linear(self.op("Gather", x, self.reads[0], axis=1), 3)


class SecondPosition(FirstPosition):
    reads = (1,)


class LastPosition(CausalAndKeyMask):
    layers = 2
    per_token = False
    reads = (-1,)

    def head(self, x):
        return self.op("Slice", self.linear(x, VOCABULARY), [-1], [END], [1])


class LastToken(CausalAndKeyMask):
    """Gathers at the count of the tokens, which is the last one only if they come first."""

    per_token = False

    @staticmethod
    def picks(mask):
        return mask.sum(axis=1) - 1

    def picked_positions(self):
        count = self.op("ReduceSum", self.op("Clip", self.mask(), 0, 1), [1], keepdims=0)
        return self.op("Sub", count, 1)

    def sequences(self):
        return self.op("Range", 0, self.op("Gather", self.op("Shape", "input_ids"), 0), 1)

    def head(self, x):
        parts = (self.sequences(), self.picked_positions())
        pairs = self.op("Concat", *(self.op("Unsqueeze", each, [1]) for each in parts), axis=1)
        return self.linear(self.op("GatherND", x, pairs), 3)


class LastTokenOfFlatRows(LastToken):
    """As the TorchScript exporter writes `x[arange(batch), positions]`."""

    def head(self, x):
        starts = self.op("Mul", self.sequences(), self.op("Gather", self.op("Shape", x), 1))
        rows = self.op("Add", starts, self.picked_positions())
        return self.op("Gather", self.op("Flatten", x, axis=2), rows)


class LastTokenOnEitherSide(LastToken):
    """As sentence-transformers pools it."""

    @staticmethod
    def picks(mask):
        return -1 - mask[:, ::-1].argmax(axis=1)

    def picked_positions(self):
        backwards = self.op("Slice", self.mask(), [-1], [-END], [1], [-1])
        return self.op("Sub", -1, self.op("ArgMax", self.floats(backwards), axis=1, keepdims=0))

    def head(self, x):
        positions = self.op("Unsqueeze", self.picked_positions(), [1, 2])
        kept = self.op("Mul", x, self.floats(self.row_mask()))
        return self.op("GatherElements", kept, self.op("Expand", positions, [1, 1, WIDTH]), axis=1)


class MaxOfZeroedRows(Encoder):
    """As SPLADE pools, but here a zero at padding may be the greatest."""

    per_token = False

    def head(self, x):
        kept = self.op("Mul", self.linear(x, VOCABULARY), self.floats(self.row_mask()))
        return self.op("ReduceMax", kept, [1], keepdims=0)


def combined(*encoders):
    return type("+".join(each.__name__ for each in encoders), encoders, {})


# Compiling is most of a test's time, so independent changes share a model.
SKIPPABLE = [
    combined(LowestFloat, FloatMask, Rotary, TwoLayers),
    combined(MinusInfinity, PositionsFromMask, MaskedMean),
    combined(WhereOnScores, PositionsFromIds, MaskedMax),
    combined(BoolMask, SequenceFirstInside, FixedBatch),
    combined(RelativeBias, InvertedMask, FixedLength),
    combined(InvertedBoolMask, FixedShape),
    combined(CausalThenKeyMask, SecondPosition, BatchOfOne),
    combined(Half, FirstPosition),
    LastPosition,
    combined(LastPosition, FixedLength),
    SequenceFirst,
    combined(WindowAndAlibi, MaskedMean),
    LastToken,
    combined(LastTokenOfFlatRows, FixedLength),
    LastTokenOnEitherSide,
    MaxOfZeroedRows,
]

# Encoders for the tests of single rules.


class RowsThatAreNotTokens(Encoder):
    """Its second output happens to have as many rows."""

    fixed = (("batch", 2), ("length", 8))

    def more_outputs(self):
        mean = self.op("ReduceMean", self.floats("input_ids"), keepdims=0)
        return [self.linear(self.op("Mul", mean, self.weight(16, WIDTH)))]


class EmbeddingsToo(Encoder):
    def more_outputs(self):
        return [self.op("Transpose", self.op("Tanh", self.embed()), perm=[0, 2, 1])]


class AllButTheFirstRow(Encoder):
    def head(self, x):
        return self.op("Slice", x, [1], [END], [1])


class LogitOfEachId(FixedLength):
    """Gathers one element for each position, of which there are a fixed number."""

    def head(self, x):
        logits = self.op("Flatten", self.linear(x, VOCABULARY), axis=2)
        rows = self.op("Unsqueeze", self.op("Range", 0, self.op("Size", "input_ids"), 1), [1])
        pairs = self.op("Concat", rows, self.op("Reshape", "input_ids", [-1, 1]), axis=1)
        return self.op("Reshape", self.op("GatherND", logits, pairs), [-1, WIDTH])


class PositionFromIds(LastToken):
    """Each sequence's first id says which of its rows is read."""

    def picked_positions(self):
        return self.op("Gather", "input_ids", 0, axis=1)


class FirstRowWithoutAttention(FirstPosition):
    def layer(self, x, layer):
        return self.linear(x)
