"""Writes a file's calls in the layout of ONNX's test data, which `pliant check` reads."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from onnx import numpy_helper

from parts.harness.pliant_cli import Array
from published.catalogue import Entry
from published.reference import Reference


def save(folder: Path, kind: str, tensors: Iterable[tuple[str, Array]]) -> None:
    for position, (name, array) in enumerate(tensors):
        tensor = numpy_helper.from_array(array, name)
        (folder / f"{kind}_{position}.pb").write_bytes(tensor.SerializeToString())


def write(entry: Entry, model: Reference, cases: Path) -> int:
    """Replaces the data sets in `cases`/NAME, and returns how many there are."""
    case = cases / entry.name
    case.mkdir(parents=True, exist_ok=True)
    for old in case.glob("test_data_set_*"):
        shutil.rmtree(old)
    (case / "model.onnx").unlink(missing_ok=True)
    (case / "model.onnx").symlink_to(model.path.resolve())
    calls = list(entry.calls(model))
    for position, inputs in enumerate(calls):
        folder = case / f"test_data_set_{position}"
        folder.mkdir()
        save(folder, "input", ((name, inputs[name]) for name in model.shapes))
        save(folder, "output", zip(model.output_names, model.run(inputs), strict=True))
    return len(calls)
