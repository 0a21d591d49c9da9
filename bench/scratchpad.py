#!/usr/bin/env python3
"""Shows how busy the simulated scratchpad's units are. No figure here is of a real chip."""

import tempfile
from pathlib import Path

from parts.harness.agreement import TOLERANCE, require_agreement
from parts.harness.options import Parser
from parts.harness.paths import BUILD
from parts.harness.pliant_cli import compile_model, input_flags
from parts.harness.printing import print_table
from parts.models import bert, pretrained, seeded_inputs
from parts.models.synthetic import Graph

UNITS = ["array", "vector", "load", "store", "feed", "drain", "scalar"]


def matmul(path: Path) -> Path:
    graph = Graph(x=["m", "k"], y=["k", "n"])
    return graph.save(graph.node("MatMul", "x", "y"), path)


def measure(program: Path, target: str, source: Path, shape: str, folder: Path) -> list[str]:
    """The simulator's results must first agree with the CPU's."""
    model = compile_model(program, source, folder / "chip.pliant", [f"--target={target}"])
    report = model.inspect()
    inputs = seeded_inputs.make_inputs(report, seeded_inputs.dims_for(report, shape))
    expected = compile_model(program, source, folder / "cpu.pliant").run(inputs)
    require_agreement(target, model.run(inputs), expected, TOLERANCE)
    result = model.bench(*input_flags(inputs, folder), "--runs=1", "--warm-up=0")["results"][0]
    figures = result["simulated"]
    shares = [figures["share_of_peak"], *(figures["busy"][unit] for unit in UNITS)]
    return [str(figures["cycles"]), *(f"{share:.1%}" for share in shares)]


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--target", default="scratchpad", help="with any settings after a colon")
    parser.add_path("--folder", pretrained.DEFAULT_FOLDER, "holds resnet/model.onnx")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bert_base = bert.write(BUILD / "bert-base.onnx")
        cells = [
            ("Matmul", matmul(folder / "matmul.onnx"), "4096x4096x4096"),
            ("BERT-base", bert_base, "8x128"),
            ("BERT-base", bert_base, "1x128"),
            ("MiniLM-L6", pretrained.minilm(), "8x128"),
            ("ResNet-50", pretrained.exported_path(options.folder, "resnet"), "1x224x224"),
        ]
        rows = [
            [title, shape, *measure(options.pliant, options.target, source, shape, folder)]
            for title, source, shape in cells
        ]
    print_table(["Model", "Shape", "Simulated cycles", "Of the array's peak", *UNITS], rows)


if __name__ == "__main__":
    main()
