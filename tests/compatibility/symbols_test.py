"""Checks that the shared libraries keep all that was released, and export nothing else."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("PLIANT_BUILD_DIR", ROOT / "build"))
SANITIZED = bool(os.environ.get("PLIANT_SANITIZE"))
RELEASED_API = HERE / "released_api.c"
SYSTEM_LIBRARY = r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|zstd)|ld-linux[\w-]*)\.so\.\d+"

each_library = pytest.mark.parametrize("name", ["runtime", "compiler"])


def library(name):
    return BUILD / "lib" / f"libpliant-{name}.so.0"


def code_of(path):
    return re.sub(r"//.*", "", path.read_text())


def header(name):
    return code_of(ROOT / name / "include" / "pliant" / f"{name}.h")


def functions_in(code):
    return set(re.findall(r"\b(Pliant\w+)\(", code))


def listed(name):
    """Each as NAME@NODE."""
    return set((HERE / f"symbols_{name}.txt").read_text().split())


def exported(name):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", library(name)], text=True)
    # A symbol of type A is the name of a version node.
    return {symbol for _, kind, symbol in map(str.split, lines.splitlines()) if kind != "A"}


@each_library
def test_no_symbol_is_gone(name):
    assert listed(name) - {symbol.replace("@@", "@") for symbol in exported(name)} == set()


@each_library
def test_nothing_else_is_exported(name):
    # The private node is for the `pliant` command and the Python package of the same release.
    public = {s for s in exported(name) if not re.fullmatch(r"PliantPrivate\w+@@PLIANT_PRIVATE", s)}
    assert {symbol.replace("@@", "@") for symbol in public} - listed(name) == set()


@each_library
def test_each_declared_function_is_listed_and_can_be_linked(name):
    declared = functions_in(header(name))
    assert declared == {symbol.split("@")[0] for symbol in listed(name)}
    assert declared <= {symbol.split("@@")[0] for symbol in exported(name)}


@each_library
def test_each_declared_name_is_frozen(name):
    pattern = r"\b(?:Pliant\w+|PLIANT_(?!\w+_H_\b)\w+)"
    assert set(re.findall(pattern, header(name))) <= set(re.findall(pattern, code_of(RELEASED_API)))


def test_no_prototype_or_value_has_changed():
    includes = [f"-I{ROOT / name / 'include'}" for name in ("runtime", "compiler")]
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    subprocess.run([os.environ.get("CC", "clang-22"), *flags, *includes, RELEASED_API], check=True)


@each_library
def test_only_system_libraries_are_needed(name):
    """So no shared LLVM, MLIR, abseil or protobuf."""
    dynamic = subprocess.check_output(["readelf", "--dynamic", library(name)], text=True)
    assert re.findall(r"\(SONAME\).*\[(.*)\]", dynamic) == [library(name).name]
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
    others = {file for file in needed if not re.fullmatch(SYSTEM_LIBRARY, file)}
    assert others <= ({library("runtime").name} if name == "compiler" else set())


@pytest.mark.skipif(SANITIZED, reason="a sanitizer makes the library larger")
def test_the_runtime_is_under_15_mb():
    assert library("runtime").stat().st_size < 15_000_000
