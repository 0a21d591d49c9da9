"""Encoders in which padded rows reach the others. They pool, so nothing else keeps them dense."""

import numpy as np

from padded_graphs import (
    END,
    HEADS,
    LOWEST,
    WIDTH,
    LastToken,
    MaskedMean,
)


class WeakPenalty(MaskedMean):
    penalty = -5.0


class PenaltyScaledAway(MaskedMean):
    def hide(self, scores, layer):
        return self.op("Mul", super().hide(scores, layer), 1e-4)


class MaskOnQueries(MaskedMean):
    penalty = LOWEST

    def key_mask(self):
        return self.op("Unsqueeze", self.mask(), [1, 3])


class SoftmaxOverQueries(MaskedMean):
    penalty = LOWEST

    def attention_weights(self, scores, layer):
        return self.op("Softmax", self.hide(scores, layer), axis=2)


class MaskAfterSoftmax(MaskedMean):
    """Padded keys are still in the denominator."""

    def attention_weights(self, scores, layer):
        return self.op("Mul", self.op("Softmax", scores), self.floats(self.key_mask()))


class MaskOfAnotherRow(MaskedMean):
    def key_mask(self):
        return self.op("Slice", super().key_mask(), [-1], [-END], [0], [-1])


class MaskOfTheFirstRow(MaskedMean):
    def key_mask(self):
        return self.op("Slice", super().key_mask(), [0], [1], [0])


class ShiftedMask(MaskedMean):
    def key_mask(self):
        mask = super().key_mask()
        last, rest = (
            self.op("Slice", mask, [-1], [END], [3]),
            self.op("Slice", mask, [0], [-1], [3]),
        )
        return self.op("Concat", last, rest, axis=3)


class WidenedMask(MaskedMean):
    def key_mask(self):
        mask = self.op("Unsqueeze", self.floats(self.mask()), [1])
        wider = self.op("MaxPool", mask, kernel_shape=[3], pads=[1, 1])
        return self.op("Unsqueeze", self.op("Max", mask, wider), [1])


class MaskOfAllAfterAToken(MaskedMean):
    def key_mask(self):
        mask = self.floats(self.mask())
        seen = self.op("Add", mask, self.op("CumSum", mask, 1))
        return self.op("Unsqueeze", self.op("Clip", seen, 0.0, 1.0), [1, 2])


class OneHeadUnmasked(MaskedMean):
    def hide(self, scores, layer):
        penalties = np.array([self.penalty, 0], self.dtype).reshape(HEADS, 1, 1)
        hidden = self.op("Sub", 1.0, self.floats(self.key_mask()))
        return self.op("Add", scores, self.op("Mul", hidden, penalties))


class OneLayerUnmasked(MaskedMean):
    layers = 2

    def hide(self, scores, layer):
        return scores if layer == 1 else super().hide(scores, layer)


class ConvolutionAlongSequence(MaskedMean):
    def feed_forward(self, x):
        channels_first = self.op("Transpose", x, perm=[0, 2, 1])
        mixed = self.op("Conv", channels_first, self.weight(WIDTH, WIDTH, 3), pads=[1, 1])
        return self.op("Transpose", mixed, perm=[0, 2, 1])


class SumAlongSequence(MaskedMean):
    def feed_forward(self, x):
        return self.op("CumSum", x, 1, reverse=1)


class StatisticOverBatch(MaskedMean):
    def feed_forward(self, x):
        return self.op("Sub", x, self.op("ReduceMean", x, [0]))


class UnmaskedMean(MaskedMean):
    def head(self, x):
        return self.op("ReduceMean", x, [1], keepdims=0)


class MeanOfPadding(MaskedMean):
    def row_mask(self):
        return self.op("Sub", 1, super().row_mask())


class UnmaskedMax(MaskedMean):
    def head(self, x):
        return self.op("ReduceMax", x, [1], keepdims=0)


class RowChosenByActivations(LastToken):
    def head(self, x):
        return self.op("GatherElements", x, self.op("ArgMax", x, axis=1), axis=1)


class RowsInAnotherOrder(MaskedMean):
    def feed_forward(self, x):
        return self.op("Gather", x, self.op("Sub", -1, self.indices()), axis=1)


LOOK_ALIKES = [
    WeakPenalty,
    PenaltyScaledAway,
    MaskOnQueries,
    SoftmaxOverQueries,
    MaskAfterSoftmax,
    MaskOfAnotherRow,
    MaskOfTheFirstRow,
    ShiftedMask,
    WidenedMask,
    MaskOfAllAfterAToken,
    OneHeadUnmasked,
    OneLayerUnmasked,
    ConvolutionAlongSequence,
    SumAlongSequence,
    StatisticOverBatch,
    UnmaskedMean,
    MeanOfPadding,
    UnmaskedMax,
    RowChosenByActivations,
    RowsInAnotherOrder,
]
