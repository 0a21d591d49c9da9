"""Builds the C and C++ examples against an installed Pliant, with the system's own compilers."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PLIANT_BUILD_DIR", ROOT / "build"))
TINY = ROOT / "examples/tiny_encoder/model.onnx"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def run(*command, **environment):
    result = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def flags(prefix, package):
    folder = next(prefix.rglob("pliant-runtime.pc")).parent
    words = shlex.split(run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=folder))
    return [*words, f"-Wl,-rpath,{folder.parent}"]


def check_examples(prefix, model, tokens, work):
    ids = np.array([tokens])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = onnxruntime.InferenceSession(model).run(None, feeds)[0].ravel()

    run(prefix / "bin/pliant", "compile", model, "-o", work / "model.pliant")
    source = ROOT / "examples/c/encode.c"
    run("gcc", "-std=c99", *STRICT, source, "-o", work / "c", *flags(prefix, "pliant-runtime"))
    from_c = run(work / "c", work / "model.pliant", *tokens)

    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=g++"]
    # Warnings from the headers count too.
    options += [f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}", "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"]
    run("cmake", "-S", ROOT / "examples/cpp", "-B", work / "cpp", "-G", "Ninja", *options)
    run("cmake", "--build", work / "cpp")
    from_cpp = run(work / "cpp/encode", model, *tokens)

    for printed in (from_c, from_cpp):
        np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-4)
    for program in (work / "c", work / "cpp/encode", prefix / "bin/pliant"):
        libraries = run("ldd", program)
        assert f"libpliant-runtime.so.0 => {prefix}" in libraries
        for foreign in ("libLLVM", "libMLIR", "libabsl", "libprotobuf"):
            assert foreign not in libraries


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_examples_run_the_bundled_encoder(prefix, tmp_path):
    check_examples(prefix, TINY, [1, 5, 9, 2], tmp_path)


def test_the_hosts_own_protobuf_abseil_and_llvm_are_not_used(prefix, tmp_path):
    source = Path(__file__).with_name("neighbours.cc")
    run("g++", "-rdynamic", source, "-o", tmp_path / "host", *flags(prefix, "pliant-compiler"))
    assert "ParseFromArray" in run("nm", "-D", "--defined-only", tmp_path / "host")
    run(tmp_path / "host", TINY)


def test_the_runtime_installs_alone(tmp_path):
    run("cmake", "--install", BUILD, "--component", "runtime", "--prefix", tmp_path / "prefix")
    assert sum(path.lstat().st_size for path in (tmp_path / "prefix").rglob("*")) < 15e6
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.20)
        project(Alone LANGUAGES C)
        find_package(Pliant QUIET COMPONENTS compiler)
        message(STATUS "with the compiler: ${{Pliant_FOUND}}")
        find_package(Pliant REQUIRED)
        add_executable(encode "{ROOT}/examples/c/encode.c")
        target_link_libraries(encode Pliant::runtime)"""
    )
    found = f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}"
    log = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", found)
    assert "with the compiler: 0" in log
    run("cmake", "--build", tmp_path / "build")


def test_packages_run_minilm(tmp_path):
    """Downloads a model, so only `scripts/test --all` selects it."""
    from huggingface_hub import hf_hub_download

    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "packages")
    packages = {path.name.split("_")[0]: path for path in (tmp_path / "packages").glob("*.deb")}
    assert set(packages) == {"pliant", "pliant-runtime"}
    assert "pliant-runtime (= " in run("dpkg-deb", "--field", packages["pliant"], "Depends")
    for package in packages.values():
        depends = run("dpkg-deb", "--field", package, "Depends")
        assert "libstdc++6" in depends
        assert "llvm" not in depends
        run("dpkg-deb", "--extract", package, tmp_path / "root")
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check_examples(tmp_path / "root/usr", model, [101, 7592, 2088, 102], tmp_path)
