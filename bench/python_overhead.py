#!/usr/bin/env python3
"""Times a call from Python on a model of one small operator, beside ONNX Runtime's."""

import time
import timeit
from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import pliant

CALLS = 2000
ROUNDS = 100


def main() -> None:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    proto = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    ours = pliant.InferenceSession(proto.SerializeToString(), threads=1, cache=False)
    model, feed = ours.model, {"x": np.ones(8, np.float32)}
    strided = {"x": np.ones(16, np.float32)[::2]}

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
