#!/usr/bin/env python3
"""Times the kernels of examples/kernels against Pliant's own, in turns, and then a launch."""

import argparse
import importlib
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import pliant
from parts.harness import machine, paths
from parts.harness.options import Parser
from parts.harness.printing import print_table
from parts.harness.turns import take_turns, time_calls

ROWS = [(128, 384), (512, 768), (512, 1000), (64, 4096), (8192, 1024)]
PRODUCTS = [(128, 384, 1536), (512, 768, 768), (1024, 1024, 1024), (1000, 777, 999)]

Floats = NDArray[np.float32]
Call = Callable[[], object]
# A name, a size, the output, and the calls of the user's kernel and of Pliant's own
Case = tuple[str, str, Floats, Call, Call]

sys.path.append(str(paths.ROOT / "examples" / "kernels"))
examples: Any = importlib.import_module("block_kernels")


def own(op: str, x: Floats, out: Floats, pool: pliant.ThreadPool, *weights: Floats) -> Call:
    """A model of one operator. It knows its weights and its width, as a real one does."""
    tensors = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(weights)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *(tensor.name for tensor in tensors)], ["y"])],
        op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", x.shape[1]])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        tensors,
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    return partial(pliant.compile(model, thread_pool=pool).run, {"x": x}, out={"y": out})


def cases(pool: pliant.ThreadPool) -> Iterator[Case]:
    def numbers(shape: tuple[int, int]) -> Floats:
        return generator.standard_normal(shape, np.float32)

    generator = np.random.default_rng(0)
    softmax, layer_norm, matmul = (
        kernel.with_options(thread_pool=pool)
        for kernel in (examples.softmax, examples.layer_norm, examples.matmul)
    )
    for shape in ROWS:
        x, out, size = numbers(shape), numbers(shape), "x".join(map(str, shape))
        written = partial(examples.run_softmax, softmax, x, out)
        yield "Softmax", size, out, written, own("Softmax", x, out, pool)
        scale, bias = numbers((2, shape[1]))
        written = partial(examples.run_layer_norm, layer_norm, x, scale, bias, out)
        yield "LayerNorm", size, out, written, own("LayerNormalization", x, out, pool, scale, bias)
    for m, k, n in PRODUCTS:
        a, b, out = numbers((m, k)), numbers((k, n)), numbers((m, n))
        written = partial(examples.run_matmul, matmul, a, b, out)
        yield "Matmul", f"{m}x{k}x{n}", out, written, own("MatMul", a, out, pool, b)


def median_us(call: Call, seconds: float) -> float:
    return 1e6 * statistics.median(time_calls(call, seconds))


def measure(threads: int, options: argparse.Namespace) -> Iterator[list[str]]:
    for name, size, out, written, built_in in cases(pliant.ThreadPool(threads)):
        built_in()
        expected = out.copy()
        out.fill(0)
        written()
        np.testing.assert_allclose(out, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())
        calls = {"written": written, "own": built_in}
        timers = {who: partial(median_us, call, options.seconds) for who, call in calls.items()}
        us = take_turns(timers, options.rounds)
        yield [name, size, str(threads), f"{us['written']:.1f}", f"{us['own'] / us['written']:.2f}"]


def launch_us(seconds: float) -> float:
    """Of the whole statement, for one program of a vector sum."""
    x, y, out = np.ones((3, 256), np.float32)
    return median_us(lambda: examples.add[(1,)](x, y, out, 256, BLOCK=256), seconds)


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_threads(1, 2)
    parser.add_turns(15, 0.02)
    options = parser.parse_args()
    print(machine.cpu_name())
    titles = ["Work", "Size", "Threads", "Microseconds", "Speed against Pliant's own"]
    print_table(titles, [row for threads in options.threads for row in measure(threads, options)])
    launch_us(options.seconds)  # It compiles.
    print(f"A launch takes {launch_us(0.5):.2f} microseconds.")


if __name__ == "__main__":
    main()
