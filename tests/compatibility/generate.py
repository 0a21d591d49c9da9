"""Adds the folder for the file format that a `pliant` command writes. See README.md.

usage: build/venv/bin/python tests/compatibility/generate.py build/bin/pliant
"""

import argparse
import hashlib
import json
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import models
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

HERE = Path(__file__).resolve().parent


def write_tensors(folder: Path, kind: str, arrays: models.Arrays) -> None:
    folder.mkdir(exist_ok=True)
    for i, (name, array) in enumerate(arrays.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{i}.pb")


def expected_outputs(case: models.Case, inputs: models.Arrays) -> models.Arrays:
    model = case.model()
    if case.by_reference:
        outputs = ReferenceEvaluator(model).run(None, inputs)
    else:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return dict(zip((output.name for output in model.graph.output), outputs, strict=True))


def move_weights_to_side_file(path: Path) -> None:
    """Gives a small model the form that the compiler writes past 2 GiB, with a side file."""
    data = path.read_bytes()

    def end_of_field(start: int) -> int:  # A tag, a length in five bytes, then the contents
        length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[start + 1 : start + 6]))
        return start + 6 + length

    program_end = end_of_field(31)
    weights = data[end_of_field(program_end) + 6 :]
    (checksum,) = struct.unpack_from("<Q", data, 23)
    path.with_name(f"pliant-{checksum:016x}.weights").write_bytes(weights)
    path.write_bytes(data[:program_end] + struct.pack("<BQ", 0x31, len(weights)))


def write_case(case: models.Case, pliant: Path, parent: Path) -> Path:
    """Returns the compiled file."""
    model = case.model()
    folder = parent / str(model.graph.name)
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    command = [pliant, "compile", "model.onnx", "-o", "model.pliant", "--cpu", case.cpu]
    subprocess.run([*map(str, command), *case.flags], cwd=folder, check=True)
    if case.side_file:
        move_weights_to_side_file(folder / "model.pliant")
    for i, inputs in enumerate(case.calls):
        write_tensors(folder / f"test_data_set_{i}", "input", inputs)
        write_tensors(folder / f"test_data_set_{i}", "output", expected_outputs(case, inputs))
    for i, refusal in enumerate(case.refusals):
        write_tensors(folder / f"refused_{i}", "input", refusal.inputs)
        error = {"code": refusal.code, "mentions": refusal.mentions}
        (folder / f"refused_{i}" / "error.json").write_text(json.dumps(error) + "\n")
    return folder / "model.pliant"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pliant", type=Path)
    pliant = parser.parse_args().pliant.resolve()

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary, "set")
        work.mkdir()
        for case in models.cases():
            (version,) = struct.unpack_from("<I", write_case(case, pliant, work).read_bytes(), 9)
            target = HERE / f"format_{version}"
            if target.exists():
                raise SystemExit(f"error: {target} exists, and a format's files are never replaced")
        shutil.copy(HERE.parents[1] / "proto" / "model.proto", work)
        sums = "".join(
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(work)}\n"
            for path in sorted(work.rglob("*"))
            if path.is_file()
        )
        (work / "SHA256SUMS").write_text(sums)
        shutil.copytree(work, target)
    seal = hashlib.sha256(sums.encode()).hexdigest()
    print(f'Add to FROZEN in formats_test.py: {version}: "{seal}"')


if __name__ == "__main__":
    main()
