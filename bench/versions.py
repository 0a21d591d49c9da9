#!/usr/bin/env python3
"""Shows what kernel versions add, each on a graph and a shape that call for it."""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import experiment
from agreement import TOLERANCE, require_agreement
from pliant_cli import DEFAULT_PROGRAM, compile_model
from synthetic import Graph


@dataclass(frozen=True)
class Case:
    title: str
    width: int | str
    build: Callable[[Graph], str]
    dims: dict[str, int]
    threads: int = 1


def row_maxima(graph: Graph) -> str:
    return graph.node("ReduceMax", "x", graph.constant(np.array([1])))


def product(graph: Graph) -> str:
    return graph.node("MatMul", "x", graph.weight(1024, 16384))


CASES = [
    Case("`few long rows`: ReduceMax", "n", row_maxima, {"m": 1, "n": 4_000_000}, threads=2),
    Case(
        "`few long rows`: Softmax",
        "n",
        lambda g: g.node("Softmax", "x"),
        {"m": 1, "n": 1_000_000},
        threads=2,
    ),
    Case("`many short rows`: ReduceMax", "n", row_maxima, {"m": 50_000, "n": 3}),
    Case(
        "`no broadcast`, `whole vectors`: Add",
        "n",
        lambda g: g.node("Add", "x", g.input("y", ["m", "k"])),
        {"m": 512, "n": 64, "k": 64},
    ),
    Case("`one row`: MatMul by 64 MB", 1024, product, {"m": 1}),
    Case("`few rows`: MatMul by 64 MB", 1024, product, {"m": 8}),
]


def measure(case: Case, folder: Path, options: argparse.Namespace) -> list[str]:
    graph = Graph(["m"], case.width)
    path = graph.save(case.build(graph), folder / "model.onnx")
    models = {
        name: compile_model(options.pliant, path, folder / f"{name}.pliant", flags)
        for name, flags in {"with": [], "without": ["--no-versions"]}.items()
    }
    inputs = experiment.make_inputs(models["with"].inspect(), case.dims)
    require_agreement(
        case.title, models["with"].run(inputs), models["without"].run(inputs), TOLERANCE
    )
    times = experiment.take_turns(
        {
            name: partial(model.median_ms, inputs, case.threads, options.seconds)
            for name, model in models.items()
        },
        options.rounds,
    )
    shape = " x ".join(map(str, inputs["x"].shape))
    ratio = times["without"] / times["with"]
    return [
        case.title,
        shape,
        str(case.threads),
        *(f"{ms:.4f}" for ms in times.values()),
        f"{ratio:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.2, help="length of one turn")
    parser.add_argument("--pliant", type=Path, default=DEFAULT_PROGRAM, help="the program")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(case, Path(folder), options) for case in CASES]
    print(f"- CPU: {experiment.cpu_name()}")
    experiment.print_table(
        ["Version", "Input", "Threads", "ms", "ms with `--no-versions`", "Speed-up"], rows
    )


if __name__ == "__main__":
    main()
