"""Whether two sets of outputs agree."""

from collections.abc import Sequence

import numpy as np

from parts.harness.pliant_cli import Array

TOLERANCE = 1e-4


def greatest_difference(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Is infinite if the counts, types or shapes differ, or if only one side has a NaN."""
    if [(a.dtype, a.shape) for a in actual] != [(e.dtype, e.shape) for e in expected]:
        return float("inf")
    greatest = 0.0
    for got, want in zip(actual, expected, strict=True):
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        gaps = np.abs(got[differs].astype(np.float64) - want[differs].astype(np.float64))
        greatest = max(greatest, float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)))
    return greatest


def relative_difference(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Logits reach the hundreds, so each output is measured against its greatest finite value."""
    if len(actual) != len(expected):
        return float("inf")
    return max(
        greatest_difference([got], [want])
        / (float(np.abs(want[np.isfinite(want)]).max(initial=0)) or 1)
        for got, want in zip(actual, expected, strict=True)
    )


def relative_error(actual: Array, expected: Array) -> float:
    """The root mean square of the difference, as a part of that of `expected`."""
    wide = expected.astype(np.float64)
    return float(np.sqrt(np.square(actual - wide).mean() / np.square(wide).mean()))


def require_agreement(
    what: str, actual: Sequence[Array], expected: Sequence[Array], tolerance: float
) -> float:
    """Returns the greatest difference, or exits if it is too great."""
    difference = greatest_difference(actual, expected)
    if difference > tolerance:
        raise SystemExit(f"error: {what} differs by {difference:.2e}, more than {tolerance:g}")
    return difference
