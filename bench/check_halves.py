#!/usr/bin/env python3
"""Measures how far f16 files of a text model are from its f32 file, in Pliant and ONNX Runtime."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.transformers.float16 import convert_float_to_float16

from parts.harness.agreement import relative_error
from parts.harness.options import Parser
from parts.harness.pliant_cli import Array, Inputs, compile_model
from parts.harness.printing import print_row, print_table, require_none
from parts.models import pretrained
from parts.models.exports import Run, Subject

# The two engines round in different places, so neither error is a bound on the other.
ALLOWED_RATIO = 1.1


def convert(source: Path, target: Path) -> Path:
    onnx.save(convert_float_to_float16(onnx.load(source)), target)
    return target


def in_f16(inputs: Inputs) -> Inputs:
    return {name: x.astype(np.float16) if x.dtype.kind == "f" else x for name, x in inputs.items()}


def logits(run: Run, calls: Sequence[Inputs]) -> Array:
    """One row for each token of each call."""
    results = [run(inputs)[0].astype(np.float32) for inputs in calls]
    return np.concatenate([result.reshape(-1, result.shape[-1]) for result in results])


def check(name: str, folder: Path, program: Path) -> bool:
    source = pretrained.exported_path(folder, name)
    exported = pretrained.exported_path(folder, name, pretrained.F16_FILE)
    subject = Subject(source)
    calls = list(subject.calls())
    want = logits(subject.run, calls)
    calls = [in_f16(inputs) for inputs in calls]
    holds = True
    with tempfile.TemporaryDirectory() as scratch:
        converted = convert(source, Path(scratch) / "converted.onnx")
        for origin, path in [("ONNX Runtime's converter", converted), ("PyTorch", exported)]:
            model = compile_model(program, path, Path(scratch) / "model.pliant")
            results = [logits(run, calls) for run in (model.run, Subject(path).run)]
            ours, theirs = (relative_error(result, want) for result in results)
            same = [f"{(x.argmax(1) == want.argmax(1)).mean():.1%}" for x in results]
            print_row(name, origin, f"{ours:.2e}", f"{theirs:.2e}", *same)
            holds &= ours <= ALLOWED_RATIO * theirs
    return holds


def main() -> None:
    parser = Parser(__doc__)
    pretrained.add_options(parser, default=["t5", "smollm2"])
    options = parser.parse_args()
    peer = f"ONNX Runtime {onnxruntime.__version__}"
    print_table(["Model", "f16 by", "Error: Pliant", peer, "Same top token: Pliant", peer])
    failed = [name for name in options.names if not check(name, options.folder, options.pliant)]
    require_none(failed, "further from f32 than in ONNX Runtime")


if __name__ == "__main__":
    main()
