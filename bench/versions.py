#!/usr/bin/env python3
"""Shows what kernel versions add, each on a graph and a shape that call for it."""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from parts.harness import machine
from parts.harness.agreement import TOLERANCE
from parts.harness.options import Parser
from parts.harness.pliant_cli import compile_model
from parts.harness.printing import print_table, say
from parts.harness.turns import time_builds
from parts.models import seeded_inputs
from parts.models.synthetic import Graph


@dataclass(frozen=True)
class Case:
    title: str
    width: int | str
    build: Callable[[Graph], str]
    dims: dict[str, int]
    threads: int = 1


def row_maxima(graph: Graph) -> str:
    return graph.node("ReduceMax", "x", [1])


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
    graph = Graph(x=["m", case.width])
    path = graph.save(case.build(graph), folder / "model.onnx")
    models = {
        name: compile_model(options.pliant, path, folder / f"{name}.pliant", flags)
        for name, flags in {"with": [], "without": ["--no-versions"]}.items()
    }
    inputs = seeded_inputs.make_inputs(models["with"].inspect(), case.dims)
    say(case.title)
    times = time_builds(models, "without", inputs, case.threads, options)
    shape = " x ".join(map(str, inputs["x"].shape))
    figures = [*(f"{ms:.4f}" for ms in times.values()), f"{times['without'] / times['with']:.2f}"]
    return [case.title, shape, str(case.threads), *figures]


def main() -> None:
    parser = Parser(__doc__)
    parser.add_turns(5, 0.2)
    parser.set_defaults(tolerance=TOLERANCE)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(case, Path(folder), options) for case in CASES]
    print(f"- CPU: {machine.cpu_name()}")
    print_table(["Version", "Input", "Threads", "ms", "ms with `--no-versions`", "Speed-up"], rows)


if __name__ == "__main__":
    main()
