"""What a load for CUDA finds on the machine, and what it keeps there."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphs
import pliant
import standin
from graphs import node, value
from pliant import _nvidia_packages

pytestmark = pytest.mark.usefixtures("leaves_the_device_clean")

SYSTEM_HAS_CUBLAS = any(
    subprocess.run(
        [sys.executable, "-c", f"import ctypes; ctypes.CDLL('libcublasLt.so.{major}')"],
        env={**os.environ, "LD_LIBRARY_PATH": ""},
        capture_output=True,
    ).returncode
    == 0
    for major in (11, 12)
)
SCRIPT = """
import numpy, pliant
pliant.load("model.onnx", target="cuda").run({"x": numpy.load("x.npy")})
"""
COMMAND = ["-m", "pliant", "run", "model.onnx", "--target", "cuda", "--input", "x=x.npy"]
each_way = pytest.mark.parametrize("arguments", [["-c", SCRIPT], COMMAND], ids=["api", "command"])


def save_matmul(folder):
    """A model that can use cuBLASLt, and a call of it that is large enough to."""
    weights = np.tri(256, dtype=np.float32)
    inputs, outputs = [value("x", ["n", 256])], [value("y", ["n", 256])]
    source = graphs.model([node("MatMul", ["x", "w"], ["y"])], inputs, outputs, w=weights)
    onnx.save(source, folder / "model.onnx")
    np.save(folder / "x.npy", weights)


def errors_of(arguments, folder):
    """What a new Python writes to stderr, if it is given the driver and no cuBLASLt."""
    environment = {**os.environ, "LD_LIBRARY_PATH": str(standin.FOLDER), "CUDA_STANDIN": "report=1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "place"), [(["-c", SCRIPT], "nvidia/cublas/lib"), (COMMAND, "nvidia/cu13/lib")]
)
def test_a_cublas_from_pip_is_found(tmp_path, monkeypatch, arguments, place):
    if SYSTEM_HAS_CUBLAS:
        pytest.skip("this machine has a cuBLASLt that the stand-in driver would use")
    save_matmul(tmp_path)
    packages = tmp_path / "site-packages"
    (packages / place).mkdir(parents=True)
    name = "libcublasLt.so.12"
    (packages / place / name).symlink_to(standin.FOLDER / "cublas" / name)
    monkeypatch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
    errors = errors_of(arguments, tmp_path)
    assert "cuBLASLt" not in errors
    assert " matmuls=1 " in errors


@each_way
def test_a_model_that_could_use_cublas_warns_if_there_is_none(tmp_path, arguments):
    if SYSTEM_HAS_CUBLAS or _nvidia_packages.library_folders():
        pytest.skip("this machine may have a cuBLASLt that the stand-in driver would use")
    save_matmul(tmp_path)
    errors = errors_of(arguments, tmp_path)
    assert "large matmuls may be slower, because cuBLASLt is not available" in errors
    assert "pip install nvidia-cublas-cu12" in errors
    onnx.save(graphs.unary("Neg"), tmp_path / "model.onnx")
    assert "cuBLASLt" not in errors_of(arguments, tmp_path)


def compilations(source, cache_dir, **options):
    """How many times a load makes the driver compile. The model must then work."""
    with standin.counting("compilations") as load:
        model = pliant.load(source, target="cuda", cache_dir=cache_dir, **options)
    assert model.run({"x": [[1, 2]]})["y"].tolist() == [[-1, -2]]
    return load["compilations"]


@pytest.fixture
def negation(tmp_path):
    onnx.save(graphs.unary("Neg"), tmp_path / "negation.onnx")
    return tmp_path / "negation.onnx"


@pytest.mark.filterwarnings("error")
def test_the_driver_compiles_once_for_each_kind_of_device_and_driver(negation, tmp_path):
    for expected in (1, 0):
        assert compilations(negation, tmp_path / "cache") == expected
        for name, number in [("capability", 90), ("driver_version", 12080)]:
            with standin.setting(name, number):
                assert compilations(negation, tmp_path / "cache") == expected


@each_way
def test_a_later_process_finds_the_drivers_code(tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(graphs.unary("Neg"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((1, 2), np.float32))
    assert " compilations=1 " in errors_of(arguments, tmp_path)
    assert " compilations=0 " in errors_of(arguments, tmp_path)


def test_the_drivers_code_is_kept_only_if_the_model_is(negation, tmp_path):
    assert compilations(negation, tmp_path / "cache", cache=False) == 1
    assert compilations(negation.read_bytes(), tmp_path / "cache") == 1
    assert not (tmp_path / "cache").exists()
    assert compilations(negation.read_bytes(), tmp_path / "cache", cache=True) == 1
    assert compilations(negation.read_bytes(), tmp_path / "cache", cache=True) == 0


@pytest.mark.parametrize("harm", ["damage", "share"])
def test_an_entry_that_cannot_be_trusted_is_replaced(negation, tmp_path, harm):
    compilations(negation, tmp_path / "cache")
    entries = (tmp_path / "cache").glob("*/*.pliant")
    (entry,) = (path for path in entries if b"\x7fELF" in path.read_bytes())
    if harm == "damage":
        entry.write_bytes(entry.read_bytes().replace(b".version", b".VERSION"))
    else:
        entry.chmod(0o666)
    assert [compilations(negation, tmp_path / "cache") for _ in range(2)] == [1, 0]


def test_a_cache_with_no_room_only_warns(negation, tmp_path):
    with pytest.warns(pliant.CacheWarning) as warnings:
        assert compilations(negation, tmp_path / "cache", cache_limit=1) == 1
    assert "the GPU's machine code is not kept" in str(warnings[-1].message)


def test_machine_code_never_evicts_its_own_model(negation, tmp_path):
    compilations(negation, tmp_path / "first")
    sizes = [path.stat().st_size for path in (tmp_path / "first").glob("*/*.pliant")]
    with pytest.warns(pliant.CacheWarning, match="the GPU's machine code is not kept"):
        compilations(negation, tmp_path / "cache", cache_limit=sum(sizes) - 1)
    (entry,) = (tmp_path / "cache").glob("*/*.pliant")
    assert b"nvptx64" in entry.read_bytes()
