"""Calls whose path is observed, and the reference for their results."""

import json

import onnxruntime

import pliant


def run(model, inputs):
    """The outputs, and whether the packed path gave them."""
    trace = pliant.Trace()
    outputs = list(model.run(inputs, trace=trace).values())
    events = json.loads(trace.to_json())["traceEvents"]
    return outputs, any(event["name"].startswith("packed_") for event in events)


def reference_session(source):
    """ONNX Runtime, on the graph as it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options)
