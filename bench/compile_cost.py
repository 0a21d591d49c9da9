#!/usr/bin/env python3
"""Measures the time and memory that compiling takes, and how the time grows with depth."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from parts.harness.agreement import TOLERANCE, require_agreement
from parts.harness.machine import cpu_name
from parts.harness.options import Parser
from parts.harness.pliant_cli import CompiledModel, compile_model
from parts.harness.printing import print_table
from parts.models import synthetic
from parts.peers.onnx_runtime import open_session

MEGABYTE = 1e6
MOST_GROWTH = 12  # For ten times the depth

# A child's peak memory starts at its parent's, so a small process has to be the parent.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float


@dataclass(frozen=True)
class Bench:
    program: Path
    folder: Path
    rounds: int

    @property
    def output(self) -> Path:
        return self.folder / "model.pliant"

    def measure(self, model: Path) -> Cost:
        """The least of each time, and the most memory."""
        command = [self.program, "compile", model, "-o", self.output]
        runs = [
            subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)]).split()
            for _ in range(self.rounds)
        ]
        seconds, cpu_seconds, peaks = np.array(runs, float).T
        return Cost(seconds.min(), cpu_seconds.min(), peaks.max())

    def model_row(self, name: str, model: Path) -> tuple[list[str], bool]:
        cost = self.measure(model)
        nodes = len(onnx.load(model, load_external_data=False).graph.node)
        weights = sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*"))
        compiled = CompiledModel(self.program, self.output).inspect()["file_bytes"]
        limit = 2.5 * weights + 300 * MEGABYTE
        sizes = [f"{size / MEGABYTE:.0f}" for size in (weights, compiled, cost.peak_bytes, limit)]
        times = [f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}"]
        return [name, str(nodes), *times, *sizes], cost.peak_bytes < limit

    def models(self, models: dict[str, Path]) -> bool:
        results = [self.model_row(name, model) for name, model in models.items()]
        heading = ["Model", "Nodes", "Seconds", "CPU seconds"]
        heading += ["ONNX MB", "Compiled MB", "Peak MB", "Limit MB"]
        print_table(heading, [row for row, _ in results])
        return all(within for _, within in results)

    def depth(self, depths: list[int]) -> bool:
        rows, within = [], True
        for make in (synthetic.decoder, synthetic.chain):
            for depth in depths:
                shallow, deep = (
                    self.measure(make(n, self.folder / "deep.onnx")).cpu_seconds
                    for n in (depth, 10 * depth)
                )
                cells = [f"{shallow:.2f}", f"{deep:.2f}", f"{deep / shallow:.1f}"]
                rows.append([make.__name__, str(depth), *cells])
                within &= deep <= MOST_GROWTH * shallow
        print_table(["Graph", "Depth", "CPU seconds", "Ten times as deep", "Ratio"], rows)
        return within

    def large(self) -> bool:
        path = synthetic.heavy(36, self.folder / "large.onnx", external=True)
        within = self.models({"36 Gemms of 64 MiB": path})
        inputs = {"x": np.random.default_rng(0).standard_normal((7, 4096), np.float32)}
        expected = open_session(path).run(None, inputs)
        for what, model in {
            "The compiled file": compile_model(self.program, path, self.output),
            "The ONNX file, compiled in the process,": CompiledModel(self.program, path),
        }.items():
            gap = require_agreement(what, model.run(inputs), expected, TOLERANCE)
            print(f"{what} differs from ONNX Runtime by {gap:.1e}.")
        return within


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--depths", nargs="+", type=int, metavar="N", help="compare N with 10 N")
    parser.add_argument("--large", action="store_true", help="compile and run 2.25 GiB of weights")
    parser.add_count("--rounds", 3, "compilations of each model")
    options = parser.parse_args()
    if not (options.models or options.depths or options.large):
        parser.error("give a model, --depths or --large")

    print(f"- CPU: {cpu_name()}")
    within = True
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.pliant, Path(folder), options.rounds)
        if options.models:
            within &= bench.models({str(model): model for model in options.models})
        if options.depths:
            within &= bench.depth(options.depths)
        if options.large:
            within &= bench.large()
    if not within:
        raise SystemExit(f"error: a peak is past its limit, or a ratio is over {MOST_GROWTH}")


if __name__ == "__main__":
    main()
