#!/usr/bin/env python3
"""Compiles each exported model once, and compares it with ONNX Runtime at several shapes."""

import json
import tempfile
from pathlib import Path

import onnxruntime

from parts.harness.agreement import TOLERANCE, greatest_difference, relative_difference
from parts.harness.options import Parser
from parts.harness.pliant_cli import compile_model
from parts.harness.printing import print_row, print_table, require_none
from parts.models import pretrained
from parts.models.exports import GREEDY_TOKENS, Subject


def check(name: str, path: Path, program: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        model = compile_model(program, path, Path(folder) / "model.pliant")
        report, subject = model.inspect(), Subject(path)
        pairs = [(model.run(inputs), subject.run(inputs)) for inputs in subject.calls()]
        absolute = max(greatest_difference(*pair) for pair in pairs)
        relative = max(relative_difference(*pair) for pair in pairs)
        same, tokens = True, ""
        if subject.past_names:
            ours, theirs = subject.greedy_tokens(model.run), subject.greedy_tokens(subject.run)
            same = ours == theirs
            tokens = f"the same {GREEDY_TOKENS}" if same else json.dumps([ours, theirs])
    attention = sum(kernel["kind"] == "attention" for kernel in report["kernels"])
    print_row(name, report["launches"], attention, f"{absolute:.1e}", f"{relative:.1e}", tokens)
    return same and relative <= TOLERANCE


def main() -> None:
    parser = Parser(__doc__)
    pretrained.add_options(parser)
    options = parser.parse_args()
    paths = {name: pretrained.exported_path(options.folder, name) for name in options.names}

    print(f"Differences from ONNX Runtime {onnxruntime.__version__}")
    print_table(["Model", "Launches", "Attention kernels", "Absolute", "Relative", "Greedy tokens"])
    failed = [name for name, path in paths.items() if not check(name, path, options.pliant)]
    require_none(failed, f"other tokens, or a relative difference over {TOLERANCE:g}")


if __name__ == "__main__":
    main()
