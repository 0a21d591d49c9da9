"""The acceptance cases on a GPU target, through whichever driver the environment leads to."""

import json

import pytest

from commands import (
    PLIANT,
    PTXAS,
    TARGETS,
    assert_no_spills,
    assert_shaders_are_valid,
    cases,
    check_case,
    run,
)

# These have every schedule, control flow and a fault on the device.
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


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", cases(SAMPLE, "hard/*", "invalid/*", "models/*"))
def test_results(case, target):
    check_case(case, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("folder", cases(SAMPLE, "reported/*"))
def test_reported_cases(folder, target):
    """Some of these compile again in a call, which a compiled file cannot."""
    run(PLIANT, "check", "--target", target, folder)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case", cases(SAMPLE, "models/bert_[!i]*", "models/gpt2_*", "models/llama_*", "models/resnet_*")
)
def test_float_models_compute_nothing_on_the_host_and_store_no_scores(case, target):
    done = run(PLIANT, "inspect", case / "model.onnx", "--target", target, "--json")
    kernels = json.loads(done.stdout)["kernels"]
    assert {kernel["device"] for kernel in kernels} == {target}
    attention = {k["versions"][0]["name"] for k in kernels if k["kind"] == "attention"}
    assert attention == (set() if case.name.startswith("resnet") else {"online softmax"})


@pytest.mark.parametrize("case", cases(SAMPLE, "hard/*", "models/*"))
def test_every_vulkan_shader_is_valid(case, tmp_path):
    assert_shaders_are_valid(case / "model.onnx", tmp_path)


@pytest.mark.skipif(not PTXAS, reason="ptxas, which comes with the CUDA toolkit, is not installed")
@pytest.mark.parametrize("case", cases(SAMPLE, "hard/*", "models/*"))
def test_cuda_kernels_assemble_without_spills(case, tmp_path):
    assert_no_spills(case / "model.onnx", tmp_path)
