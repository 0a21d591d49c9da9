"""Runs the command line and NVIDIA's assembler on acceptance cases."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests/cases"
PLIANT = os.environ.get("PLIANT_COMMAND", ROOT / "build/bin/pliant")
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
TARGETS = ["cuda", "opencl", "vulkan"]


def cases(sample, *patterns):
    """The folders that match, as parameters. Those named in `sample` are marked so."""
    folders = [path for pattern in patterns for path in sorted(CASES.glob(pattern))]
    assert folders
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.sample] if path.name in sample else [])
        for path in folders
    ]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def check_case(case, target):
    checker = CASES / "check_cases.py"
    done = run(sys.executable, checker, "--pliant", PLIANT, f"--compile=--target={target}", case)
    assert done.stdout.startswith("1 passed")


def assert_shaders_are_valid(model, folder):
    """The validation layers see only the versions and the forms that run."""
    compiled = folder / "model.pliant"
    run(PLIANT, "compile", model, "--target", "vulkan", "-o", compiled, "--dump-ir", folder)
    shaders = list(folder.glob("*.spv"))
    assert len(shaders) == compiled.read_bytes().count(b"GLSL.std.450")
    for shader in shaders:
        run("spirv-val", "--target-env", "vulkan1.2", shader)


def assert_no_spills(model, folder):
    compiled = folder / "model.pliant"
    run(PLIANT, "compile", model, "--target", "cuda", "-o", compiled, "--dump-ir", folder)
    sources = list(folder.glob("*.ptx"))
    assert len(sources) == (b".entry" in compiled.read_bytes())
    for source in sources:
        for architecture in ["sm_80", "sm_90", "sm_100"]:
            log = run(PTXAS, "-v", "-arch", architecture, source, "-o", folder / "cubin").stderr
            spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", log)
            assert spills == [("0", "0")] * source.read_text().count(".entry"), log
