#!/usr/bin/env python3
"""Times a call from Python on a model of one small operator, beside ONNX Runtime's."""

import time
import timeit
from collections.abc import Callable

import pliant
from operators.case import case
from parts.harness.options import Parser
from parts.peers.onnx_runtime import open_session

CALLS = 2000
ROUNDS = 100


def main() -> None:
    Parser(__doc__, runs_program=False).parse_args()
    model_bytes, feed = case("Relu", "8").build()
    theirs = open_session(model_bytes, threads=1)
    ours = pliant.InferenceSession(model_bytes, threads=1, cache=False)
    model, strided = ours.model, {name: x.repeat(2)[::2] for name, x in feed.items()}

    calls: dict[str, Callable[[], object]] = {
        "pliant.Model.run": lambda: model.run(feed),
        "pliant.InferenceSession.run": lambda: ours.run(None, feed),
        "onnxruntime.InferenceSession.run": lambda: theirs.run(None, feed),
        "pliant.Model.run, strided": lambda: model.run(strided),
        "onnxruntime.InferenceSession.run, strided": lambda: theirs.run(None, strided),
    }
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):  # In turns, so that a busy spell slows them all.
        for name, call in calls.items():
            best[name] = min(best[name], timeit.timeit(call, timer=time.thread_time, number=CALLS))
    for name, seconds in best.items():
        print(f"{name:42}{seconds / CALLS * 1e6:6.2f} µs")


if __name__ == "__main__":
    main()
