"""The folder that scripts/gpu-bundle makes, moved elsewhere and run on the stand-in driver."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PLIANT_COMMAND", ROOT / "build/bin/pliant")).parents[1]
TINY = ["--encoders", "TinyEncoder", "--batches", "1", "--lengths", "3,9", "--seconds", "0.001"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = tmp_path_factory.mktemp("made") / "bundle"
    subprocess.run([ROOT / "scripts/gpu-bundle", "--built", BUILD, made], check=True)
    return made.rename(tmp_path_factory.mktemp("elsewhere") / "the bundle")


@pytest.fixture
def run(tmp_path):
    """Runs a bundle with the driver, and with no programs but a few that every Linux has."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ["cat", "dirname", "mktemp", "rm", "sed", "tr"]:
        (programs / name).symlink_to(shutil.which(name))

    def run(bundle, *flags, driver="multiprocessors=2"):
        environment = {
            "PATH": programs,
            "LD_LIBRARY_PATH": BUILD / "tests/cuda_standin",
            "CUDA_STANDIN": driver,
        }
        command = [bundle / "run", *TINY, *flags]
        return subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)

    return run


def test_it_is_under_50_mb(bundle):
    assert {"MiniLM-L6", "BERT-base"} <= {path.name for path in (bundle / "encoders").iterdir()}
    assert not any(path.is_symlink() for path in bundle.rglob("*"))
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50e6


def test_the_runner_needs_only_the_c_library(bundle):
    headers = subprocess.check_output(["objdump", "-p", bundle / "runner"], text=True)
    needed = {name for name in re.findall(r"NEEDED +(\S+)", headers) if not name.startswith("ld-")}
    assert needed <= {"libc.so.6", "libm.so.6"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 35  # Ubuntu 22.04's


def test_it_checks_results_and_times_the_encoder(bundle, run):
    done = run(bundle, "--cases", "t*")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed cases/tiny_encoder\n" in done.stdout
    assert "passed encoders/TinyEncoder\nTinyEncoder in Pliant: sm_80" in done.stdout
    assert re.findall(r"^ +1 +(\d+) +\d+\.\d+ ", done.stdout, re.MULTILINE) == ["3", "9"]
    assert "no python3 with PyTorch" in done.stdout
    assert done.stdout.endswith(" passed, 0 failed\n")


def test_a_python_with_pytorch_is_asked_for_the_same_shapes(bundle, run, tmp_path):
    python = tmp_path / "bin/python3"
    python.write_text('#!/bin/sh\n[ "$1" = -c ] || { [ -f "$1" ] && cat "$2" && echo " $3 $4"; }\n')
    python.chmod(0o755)
    done = run(bundle, "--cases", "tiny_encoder")
    sizes, shapes = re.search(r"TinyEncoder in PyTorch: (\{.*\}) (.*)", done.stdout).groups()
    assert json.loads(sizes)["width"] == 32
    assert shapes == "1 3,9"


def test_a_wrong_result_fails_and_is_not_timed(bundle, run, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    for folder in ["cases/tiny_encoder", "encoders/TinyEncoder"]:
        expected = copy / folder / "test_data_set_0/output_0.pb"
        expected.write_bytes(expected.read_bytes()[:-1] + b"\x7e")  # The last float's exponent
    done = run(copy, "--cases", "tiny_encoder")
    assert done.returncode == 1
    assert len(re.findall(r"FAILED .* differs in 1 of", done.stdout)) == 2
    assert "median" not in done.stdout
    assert done.stdout.endswith("0 passed, 2 failed\n")


def test_without_a_gpu_it_says_so(bundle, run):
    done = run(bundle, "--cases", "tiny_encoder", driver="devices=0")
    assert done.returncode == 1
    assert "no CUDA device" in done.stdout
