"""Whether a call's outputs are close enough to ONNX Runtime's."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from parts.harness.agreement import TOLERANCE, greatest_difference
from parts.harness.pliant_cli import Array, Inputs
from published import speech
from published.catalogue import Entry
from published.reference import Reference

# One rounding that falls the other way moves an 8-bit value by a whole step.
QUANTIZED_TOLERANCE = 2e-2
# An output that is all near zero, such as a rare event's probability, is measured against this.
LEAST_SCALE = 1e-2
# A smaller initializer may be a setting, such as the scales of a Resize, and is not nudged.
FEWEST_WEIGHTS = 32
NUDGED_TRIALS = 3
SPREADS_ALLOWED = 4
# No spread excuses more than this, or a chaotic model would pass with any outputs.
GREATEST_LIMIT = 0.25


class Verdict(NamedTuple):
    difference: float
    limit: float
    spread: float | None  # ONNX Runtime's own, if the type's tolerance was not met
    output: str  # Which output differs most, and how

    @property
    def passed(self) -> bool:
        return self.difference <= self.limit

    def __str__(self) -> str:
        spread = "" if self.spread is None else f", from ONNX Runtime's spread of {self.spread:.1e}"
        where = "" if self.passed else f" in {self.output}"
        return f"differs by {self.difference:.1e}{where} (limit {self.limit:.1e}{spread})"


def loudness(sound: Array) -> Array:
    return np.sqrt(speech.power(sound, 1024, 256))


def root_mean_square(array: Array) -> float:
    return math.sqrt(np.square(array, dtype=np.float64).mean())


def difference(entry: Entry, got: Array, want: Array) -> float:
    """As a part of the size of `want`. Is infinite for other shapes, types, NaNs or integers."""
    gap = greatest_difference([np.atleast_1d(got)], [np.atleast_1d(want)])
    if got.shape != want.shape or (gap and want.dtype.kind != "f"):
        return math.inf
    if gap in (0, math.inf):
        return gap
    if entry.drifts:
        got, want = loudness(got), loudness(want)
    got, want = got[np.isfinite(want)], want[np.isfinite(want)]
    if entry.quantized or entry.drifts:
        return root_mean_square(got - want) / max(root_mean_square(want), LEAST_SCALE)
    return gap / max(float(np.abs(want).max()), LEAST_SCALE)


def differences(entry: Entry, actual: Sequence[Array], expected: Sequence[Array]) -> list[float]:
    return [difference(entry, got, want) for got, want in zip(actual, expected, strict=True)]


def nudged(array: Array, seed: int) -> Array:
    """Moves each f32 number by one unit in its last place, up or down, unless it is whole."""
    if array.dtype != np.float32:
        return array
    up = np.random.default_rng(seed).integers(2, size=array.shape, dtype=np.bool_)
    moved = np.nextafter(array, np.where(up, np.float32(np.inf), np.float32(-np.inf)))
    return np.where(array == np.round(array), array, moved)


def with_nudged_weights(path: Path, seed: int) -> bytes:
    model = onnx.load(path)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and math.prod(weight.dims) >= FEWEST_WEIGHTS:
            moved = nudged(numpy_helper.to_array(weight), seed)
            weight.CopyFrom(numpy_helper.from_array(moved, weight.name))
    return bytes(model.SerializeToString())


def spreads(
    entry: Entry, model: Reference, inputs: Inputs, expected: Sequence[Array]
) -> list[float]:
    """How far each of ONNX Runtime's outputs moves when only the rounding changes.

    Many files run the same kernels with and without optimisations, hence the nudged trials.
    """
    others = [Reference(model.folder, model.name, optimized=False).run(inputs)]
    for seed in range(NUDGED_TRIALS):
        variant = Reference(model.folder, model.name, variant=with_nudged_weights(model.path, seed))
        others.append(variant.run({name: nudged(array, seed) for name, array in inputs.items()}))
    gaps = np.array([differences(entry, outputs, expected) for outputs in others])
    return list(np.where(np.isfinite(gaps), gaps, 0).max(axis=0))


def judge(entry: Entry, model: Reference, inputs: Inputs, actual: Sequence[Array]) -> Verdict:
    """The verdict on the output that is worst for its limit."""
    expected = model.run(inputs)
    tolerance = QUANTIZED_TOLERANCE if entry.quantized else TOLERANCE
    gaps = differences(entry, actual, expected)
    own = spreads(entry, model, inputs, expected) if max(gaps) > tolerance else []
    verdicts = []
    for k, (got, want) in enumerate(zip(actual, expected, strict=True)):
        output = f"'{model.output_names[k]}'"
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            output += f", which is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if gaps[k] <= tolerance:
            verdicts.append(Verdict(gaps[k], tolerance, None, output))
        else:
            limit = min(max(tolerance, SPREADS_ALLOWED * own[k]), GREATEST_LIMIT)
            verdicts.append(Verdict(gaps[k], limit, own[k], output))
    return worst(verdicts)


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    """A failure if there is one, and else one that needed the spread, if there is one."""
    return max(
        verdicts,
        key=lambda each: (not each.passed, each.spread is not None, each.difference / each.limit),
    )
