#!/usr/bin/env python3
"""Times `--library xnnpack` beside the generated code. Needs `export_models.py resnet smollm2`."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from parts.harness import machine
from parts.harness.agreement import TOLERANCE, relative_difference
from parts.harness.options import Parser
from parts.harness.pliant_cli import CompiledModel, Inputs, compile_model
from parts.harness.printing import print_table
from parts.harness.turns import take_turns
from parts.models import pretrained, seeded_inputs

BUILDS = {"generated": [], "xnnpack": ["--library=xnnpack"]}
TEXTS = {
    "1x8": {"batch_size": 1, "sequence_length": 8},
    "1x128": {"batch_size": 1, "sequence_length": 128},
    "8x128": {"batch_size": 8, "sequence_length": 128},
}
IMAGES = {"1x224x224": {"batch": 1, "height": 224, "width": 224}}
TOKENS = {
    "prompt of 128": {"batch": 1, "sequence": 128, "past": 0, "total": 128},
    "next token after 128": {"batch": 1, "sequence": 1, "past": 128, "total": 129},
}


def measure(
    builds: dict[str, CompiledModel], inputs: Inputs, threads: int, options: argparse.Namespace
) -> list[str]:
    expected, actual = (model.run(inputs, threads) for model in builds.values())
    if (difference := relative_difference(actual, expected)) > TOLERANCE:
        raise SystemExit(f"error: the two builds differ by {difference:.2e}")
    timers = {n: partial(m.median_ms, inputs, threads, options.seconds) for n, m in builds.items()}
    own, other = take_turns(timers, options.rounds).values()
    return [f"{own:.2f}", f"{other:.2f}", f"{own / other:.2f}"]


def main() -> None:
    parser = Parser(__doc__)
    parser.add_path("--folder", pretrained.DEFAULT_FOLDER, "holds NAME/model.onnx")
    parser.add_threads(1, 2)
    parser.add_turns(5, 0.3)
    options = parser.parse_args()
    rows = []
    for title, source, cells in [
        ("MiniLM-L6", pretrained.minilm(), TEXTS),
        ("ResNet-50", pretrained.exported_path(options.folder, "resnet"), IMAGES),
        ("SmolLM2-135M", pretrained.exported_path(options.folder, "smollm2"), TOKENS),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            builds = {
                name: compile_model(options.pliant, source, Path(folder, f"{name}.pliant"), flags)
                for name, flags in BUILDS.items()
            }
            for cell, dims in cells.items():
                inputs = seeded_inputs.make_inputs(builds["generated"].inspect(), dims)
                for threads in options.threads:
                    figures = measure(builds, inputs, threads, options)
                    rows.append([title, cell, str(threads), *figures])
    print(f"- CPU: {machine.cpu_name()}")
    print_table(["Model", "Work", "Threads", "Generated, ms", "XNNPACK, ms", "Speed-up"], rows)


if __name__ == "__main__":
    main()
