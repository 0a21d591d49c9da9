"""The acceptance cases on a GPU target, through whichever driver the environment leads to."""

import json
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
TARGETS = ["cuda", "opencl"]

# These have every schedule, a step on the host, control flow and a fault on the device.
SAMPLE = {
    "bert_hf5_sdpa_dynamo_opset18",
    "llama_past_sdpa_torchscript_opset17",
    "resnet_torchscript_opset11",
    "control_if_branches_differ_in_shape",
    "control_loop_carried_value_grows",
    "datadep_nonzero_count_including_none",
    "datadep_topk_k_from_input",
    "empty_dims_through_fused_chain",
    "fusion_row_and_column_reductions_share_input",
    "reduce_very_long_rows",
    "token_id_out_of_range",
}


def cases(*patterns):
    folders = [path for pattern in patterns for path in sorted(CASES.glob(pattern))]
    assert folders
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.sample] if path.name in SAMPLE else [])
        for path in folders
    ]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", cases("hard/*", "invalid/*", "models/*"))
def test_results(case, target):
    checker = CASES / "check_cases.py"
    done = run(sys.executable, checker, "--pliant", PLIANT, f"--compile=--target={target}", case)
    assert done.stdout.startswith("1 passed")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case", cases("models/bert_[!i]*", "models/gpt2_*", "models/llama_*", "models/resnet_*")
)
def test_float_models_compute_nothing_on_the_host_and_store_no_scores(case, target):
    done = run(PLIANT, "inspect", case / "model.onnx", "--target", target, "--json")
    kernels = json.loads(done.stdout)["kernels"]
    assert {kernel["device"] for kernel in kernels} == {target}
    attention = {k["versions"][0]["name"] for k in kernels if k["kind"] == "attention"}
    assert attention == (set() if case.name.startswith("resnet") else {"online softmax"})


@pytest.mark.skipif(not PTXAS, reason="ptxas, which comes with the CUDA toolkit, is not installed")
@pytest.mark.parametrize("case", cases("hard/*", "models/*"))
def test_cuda_kernels_assemble_without_spills(case, tmp_path):
    compiled = tmp_path / "model.pliant"
    model = case / "model.onnx"
    run(PLIANT, "compile", model, "--target", "cuda", "-o", compiled, "--dump-ir", tmp_path)
    sources = list(tmp_path.glob("*.ptx"))
    assert len(sources) == (b".entry" in compiled.read_bytes())
    for source in sources:
        for architecture in ["sm_80", "sm_90"]:
            log = run(PTXAS, "-v", "-arch", architecture, source, "-o", tmp_path / "cubin").stderr
            spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", log)
            assert spills == [("0", "0")] * source.read_text().count(".entry"), log
