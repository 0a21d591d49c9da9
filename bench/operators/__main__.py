"""Times each operator beside ONNX Runtime, and prints a Markdown table with the worst first."""

import re
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

import pliant
from operators.case import Case
from operators.catalogue import all_cases
from parts.harness.options import Parser
from parts.harness.pliant_cli import Array
from parts.harness.printing import print_row, print_table
from parts.harness.turns import time_calls
from parts.peers.onnx_runtime import open_session

# A shorter call is mostly the cost of calling.
LEAST_SECONDS = 50e-6
TARGET = 0.7


class Row(NamedTuple):
    title: str
    threads: int
    ours: float
    theirs: float

    def speed_up(self) -> float:
        return self.theirs / self.ours


def turn(call: Callable[[], object], seconds: float) -> float:
    """The median time of the calls that fit, after one to warm up."""
    call()
    return statistics.median(time_calls(call, seconds, least=3))


def their_turn(
    model: bytes, feed: Mapping[str, Array], threads: int, seconds: float
) -> tuple[float, Sequence[Array]]:
    """Its session ends with the turn, or its threads would go on spinning during Pliant's."""
    session = open_session(model, threads)
    return turn(lambda: session.run(None, feed), seconds), session.run(None, feed)


def check(case: Case, ours: Sequence[Array], theirs: Sequence[Array]) -> None:
    for actual, expected in zip(ours, theirs, strict=True):
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            raise ValueError(
                f"gives {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            )
        if case.tolerance is not None:
            wanted = expected.astype(float)
            limit = case.tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual.astype(float), wanted, 0, limit)


def measure(case: Case, threads: int, rounds: int, seconds: float) -> Row:
    model, feed = case.build()
    session = pliant.InferenceSession(model, threads=threads)
    ours, theirs = [], []
    for _ in range(rounds):
        taken, expected = their_turn(model, feed, threads, seconds)
        theirs.append(taken)
        ours.append(turn(lambda: session.run(None, feed), seconds))
    check(case, session.run(None, feed), expected)
    return Row(str(case), threads, min(ours), min(theirs))


def report(rows: Sequence[Row], shown: int) -> None:
    timed = sorted((row for row in rows if row.theirs >= LEAST_SECONDS), key=Row.speed_up)
    print_table(["Case", "Threads", "Pliant, µs", "ONNX Runtime, µs", "Speed-up"])
    for row in timed[:shown]:
        times = (f"{seconds * 1e6:.0f}" for seconds in (row.ours, row.theirs))
        print_row(row.title, row.threads, *times, f"{row.speed_up():.2f}")
    for threads in sorted({row.threads for row in timed}):
        ratios = [row.speed_up() for row in timed if row.threads == threads]
        print(
            f"\nThreads: {threads}. Of {len(ratios)} cases that take ONNX Runtime 50 µs or more, "
            f"{sum(ratio < TARGET for ratio in ratios)} are under {TARGET}. "
            f"The geometric mean is {statistics.geometric_mean(ratios):.2f}."
        )


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_threads(1, 2)
    parser.add_turns(3, 0.01)
    parser.add_argument("--rows", type=int, default=sys.maxsize, help="how many to print")
    options = parser.parse_args()
    rows, failed = [], 0
    for case in all_cases():
        if not re.search(options.pattern, str(case)):
            continue
        try:
            rows += [measure(case, n, options.rounds, options.seconds) for n in options.threads]
        except Exception as error:  # ONNX Runtime's errors have no common class.
            failed += 1
            print(f"{case}: {' '.join(str(error).split())[:300]}", file=sys.stderr)
    report(rows, options.rows)
    if failed:
        raise SystemExit(f"error: {failed} cases failed")


if __name__ == "__main__":
    main()
