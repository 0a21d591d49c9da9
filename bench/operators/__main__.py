"""Times each operator beside ONNX Runtime, and prints a Markdown table with the worst first."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime

import pliant
from operators.case import Array, Case
from operators.catalogue import all_cases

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
    times: list[float] = []
    while sum(times) < seconds or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def their_turn(
    model: bytes, feed: Mapping[str, Array], threads: int, seconds: float
) -> tuple[float, Sequence[Array]]:
    """Its session ends with the turn, or its threads would go on spinning during Pliant's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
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
    print("| Case | Threads | Pliant, µs | ONNX Runtime, µs | Speed-up |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for row in timed[:shown]:
        times = f"{row.ours * 1e6:.0f} | {row.theirs * 1e6:.0f}"
        print(f"| {row.title} | {row.threads} | {times} | {row.speed_up():.2f} |")
    for threads in sorted({row.threads for row in timed}):
        ratios = [row.speed_up() for row in timed if row.threads == threads]
        print(
            f"\nThreads: {threads}. Of {len(ratios)} cases that take ONNX Runtime 50 µs or more, "
            f"{sum(ratio < TARGET for ratio in ratios)} are under {TARGET}. "
            f"The geometric mean is {statistics.geometric_mean(ratios):.2f}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=3, help="of one turn for each runtime")
    parser.add_argument("--seconds", type=float, default=0.01, help="of a turn")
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
