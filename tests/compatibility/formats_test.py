"""Runs the files of each released format on this build. See README.md."""

import ctypes
import hashlib
import json
import os
import platform
import subprocess
from pathlib import Path

import contents
import numpy as np
import onnx
import pytest

# The SHA-256 of each format's SHA256SUMS. An entry is never changed or removed.
FROZEN = {1: "d068ceda46881c8d2615938ae0be08ed1a19e15fd62a580e1b1c72af0cfd2ad5"}

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("PLIANT_BUILD_DIR", ROOT / "build"))
CASES = sorted(path.parent for path in HERE.glob("format_*/*/model.pliant"))

each_format = pytest.mark.parametrize("version", FROZEN)
needs_opencl = pytest.mark.skipif(
    "OCL_ICD_VENDORS" not in os.environ, reason="it needs the driver of scripts/opencl-env"
)
each_case = pytest.mark.parametrize(
    "case",
    [pytest.param(path, marks=[needs_opencl] * (path.name == "opencl")) for path in CASES],
    ids=lambda path: str(path.relative_to(HERE)),
)
needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64"
    or not {"avx2", "fma", "bmi2"} <= set(Path("/proc/cpuinfo").read_text().split()),
    reason="the files hold x86-64-v3 code, which needs AVX2",
)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def tensors(folder, kind):
    return [onnx.load_tensor(path) for path in sorted(folder.glob(f"{kind}_*.pb"))]


def read_files(version):
    folder = HERE / f"format_{version}"
    schema = contents.load_schema(folder / "model.proto")
    return schema, [contents.read_file(schema, path) for path in folder.glob("*/model.pliant")]


def test_each_released_format_has_its_files():
    """The format may be one ahead of them, but only while the changelog lists it as unreleased."""
    sections = (ROOT / "CHANGELOG.md").read_text().split("\n## ")
    unreleased = "".join(section for section in sections if section.startswith("Unreleased"))
    current = max(FROZEN) + (f"format {max(FROZEN) + 1}" in unreleased)
    text = subprocess.check_output([BUILD / "bin" / "pliant", "--version"], text=True)
    assert f"format {current}," in text
    assert {path.name for path in HERE.glob("format_*")} == {f"format_{n}" for n in FROZEN}


@each_format
def test_the_files_are_those_that_were_released(version):
    folder = HERE / f"format_{version}"
    assert sha256(folder / "SHA256SUMS") == FROZEN[version]
    listed = {line[66:]: line[:64] for line in (folder / "SHA256SUMS").read_text().splitlines()}
    found = {str(p.relative_to(folder)): sha256(p) for p in folder.rglob("*") if p.is_file()}
    assert found == {**listed, "SHA256SUMS": FROZEN[version]}


@each_format
def test_the_schema_only_grows(version):
    released = contents.features(read_files(version)[0])
    current = contents.features(contents.load_schema(ROOT / "proto" / "model.proto"))
    assert {name: current.get(name) for name in released} == released


@each_format
def test_the_files_use_all_of_their_format(version):
    """Every field, so every kind of step, and every value of every enum."""
    schema, files = read_files(version)
    assert {file.format_version for file in files} == {version}
    used = {name for file in files for name in contents.used_features(file)}
    assert used == {name for name in contents.features(schema) if not name.endswith("UNSPECIFIED")}

    programs = [file.program for file in files]
    assert all("x86-64-v3" in [code.level for code in program.code] for program in programs)
    assert any(len(program.code) > 1 for program in programs)
    v3 = [code for program in programs for code in program.code if code.level == "x86-64-v3"]
    assert {"sinf", "sin", "powf", "pow"} <= set().union(*map(contents.imports, v3))
    for field in ("guard", "preference", "workspace_bytes"):
        assert any(
            program.exprs[getattr(kernel_version, field)].operands  # Not a constant
            for program in programs
            for kernel in contents.kernels(program.steps)
            for kernel_version in kernel.versions
        ), field


@needs_avx2
@each_case
def test_each_version_of_each_kernel(case):
    file = contents.read_file(
        contents.load_schema(case.parent / "model.proto"), case / "model.pliant"
    )
    most = max(len(kernel.versions) for kernel in contents.kernels(file.program.steps))
    for forced in range(most):
        command = [BUILD / "bin" / "pliant", "check", case, "--model", case / "model.pliant"]
        command.append(f"--force-version={forced}")
        if file.program.code[0].target == "cpu":
            command.append("--guard-pages=after")
        assert "1 passed, 0 failed" in subprocess.check_output(command, text=True)


class PliantError(Exception):
    """Its arguments are the code and the message."""


class Runtime:
    """Calls libpliant-runtime.so as a program that was linked against the first release does."""

    def __init__(self):
        self.library = ctypes.CDLL(BUILD / "lib" / "libpliant-runtime.so.0")

    def get(self, name, *arguments, result=ctypes.c_void_p):
        function = self.library["Pliant" + name]
        function.restype = result
        return function(*(ctypes.c_int64(a) if isinstance(a, int) else a for a in arguments))

    def do(self, name, *arguments):
        if status := self.get(name, *arguments):
            code = self.get("StatusCode", status, result=ctypes.c_int)
            message = self.get("StatusMessage", status, result=ctypes.c_char_p).decode()
            self.get("StatusDestroy", status)
            raise PliantError(code, message)

    def make(self, name, *arguments):
        made = ctypes.c_int64()
        self.do(name, *arguments, ctypes.byref(made))
        return made.value

    def find(self, kind, model, name):
        return self.make(f"ModelFind{kind}", model, name.encode(), len(name.encode()))

    def run(self, model, folder):
        """Compares the outputs for the inputs in `folder` with those there."""
        call, trace = self.make("CallCreate", model), self.make("TraceCreate", 0)
        try:
            self.get("CallSetTrace", call, trace)  # Only a trace reads a kernel's costs.
            inputs = [(t, onnx.numpy_helper.to_array(t).copy()) for t in tensors(folder, "input")]
            for tensor, array in inputs:
                dims = (ctypes.c_int64 * array.ndim)(*array.shape)
                view = (tensor.data_type, dims, array.ndim, array.ctypes.data, array.nbytes)
                self.do("CallSetInput", call, self.find("Input", model, tensor.name), *view)
            self.do("CallRun", call)
            outputs = tensors(folder, "output")
            assert len(outputs) == self.get("ModelOutputCount", model)
            for tensor in outputs:
                output = self.get("CallOutput", call, self.find("Output", model, tensor.name))
                self.compare(output, tensor)
        finally:
            self.get("CallDestroy", call)
            self.get("TraceDestroy", trace)

    def compare(self, output, tensor):
        expected = onnx.numpy_helper.to_array(tensor)
        dims = self.get("TensorDims", output, result=ctypes.POINTER(ctypes.c_int64))
        rank, size = (
            self.get(f"Tensor{n}", output, result=ctypes.c_size_t) for n in ("Rank", "Bytes")
        )
        assert self.get("TensorDType", output, result=ctypes.c_int32) == tensor.data_type
        assert dims[:rank] == list(expected.shape)
        data = ctypes.string_at(self.get("TensorData", output), size)
        if expected.dtype in (np.float32, np.float64):
            actual = np.frombuffer(data, expected.dtype).reshape(expected.shape)
            np.testing.assert_allclose(actual, expected, 1e-4, 2e-5, err_msg=tensor.name)
        else:
            assert data == expected.tobytes(), tensor.name

    def load(self, case, how, temporary):
        path = case / "model.pliant"
        if how == "from memory":
            parts = [file.read_bytes() for file in (path, *case.glob("*.weights"))]
            arguments = [argument for part in parts for argument in (part, len(part))]
            name = "ModelLoadFromMemory" + ("WithSideFile" if len(parts) == 2 else "")
            return self.make(name, *arguments, None)
        if how == "saved again":
            original = self.make("ModelLoad", bytes(path), None)
            path = temporary / "saved.pliant"
            self.do("ModelSave", original, bytes(path))
            self.get("ModelDestroy", original)
        return self.make("ModelLoad", bytes(path), None)


@needs_avx2
@pytest.mark.skipif(
    bool(os.environ.get("PLIANT_SANITIZE")), reason="Python cannot load a sanitized library"
)
@each_case
@pytest.mark.parametrize("how", ["from its path", "from memory", "saved again"])
def test_outputs_and_errors_through_the_c_api(case, how, tmp_path):
    runtime = Runtime()
    model = runtime.load(case, how, tmp_path)
    for folder in case.glob("refused_*"):
        expected = json.loads((folder / "error.json").read_text())
        with pytest.raises(PliantError) as caught:
            runtime.run(model, folder)
        code, message = caught.value.args
        assert code == expected["code"], message
        assert all(word in message for word in expected["mentions"]), message
    data_sets = sorted(case.glob("test_data_set_*"))
    assert len(data_sets) > 1
    for folder in data_sets:
        runtime.run(model, folder)
    runtime.get("ModelDestroy", model)
