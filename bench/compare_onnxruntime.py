#!/usr/bin/env python3
"""Times Pliant against ONNX Runtime on the same inputs, once their outputs agree."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import onnxruntime

import experiment
from agreement import require_agreement
from pliant_cli import Inputs, compile_model


def open_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def time_calls(
    session: onnxruntime.InferenceSession, inputs: Inputs, seconds: float
) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, inputs)
        samples.append(time.perf_counter() - start)
    return samples


def onnxruntime_median_ms(model: Path, inputs: Inputs, threads: int, seconds: float) -> float:
    """Warms up as `pliant bench` does. The session ends with the turn, so no thread spins on."""
    session = open_session(model, threads)
    time_calls(session, inputs, seconds / 5)
    return 1e3 * statistics.median(time_calls(session, inputs, seconds))


def main() -> None:
    options = experiment.parse_options(__doc__, default_threads=[1, 2])
    with tempfile.TemporaryDirectory() as folder:
        model = compile_model(options.pliant, options.model, Path(folder) / "model.pliant")
        report = model.inspect()
        checked = []
        for shape in options.shapes:
            inputs = experiment.make_inputs(report, experiment.dims_for(report, shape))
            expected = open_session(options.model, 1).run(None, inputs)
            for threads in options.threads:
                actual = model.run(inputs, threads)
                gap = require_agreement(f"Pliant at {shape}", actual, expected, options.tolerance)
                checked.append((shape, threads, inputs, gap))

        rows = []
        for shape, threads, inputs, gap in checked:
            turn = (inputs, threads, options.seconds)
            timers = {
                "ours": partial(model.median_ms, *turn),
                "theirs": partial(onnxruntime_median_ms, options.model, *turn),
            }
            ours, theirs = experiment.take_turns(timers, options.rounds).values()
            figures = [f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}", f"{gap:.1e}"]
            rows.append([shape, str(threads), *figures])

    experiment.print_setting(options, report)
    print(f"- ONNX Runtime {onnxruntime.__version__} from Python, with all graph optimisations")
    heading = ["Shape", "Threads", "Pliant", "ONNX Runtime", "Speed-up", "Greatest difference"]
    experiment.print_table(heading, rows)


if __name__ == "__main__":
    main()
