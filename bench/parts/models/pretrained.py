"""The pretrained models: MiniLM, which is published as ONNX, and export_models.py's files."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download

from parts.harness.options import Parser
from parts.harness.paths import BUILD, existing

REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "bert": "google-bert/bert-base-uncased",
    "t5": "google-t5/t5-small",
    "resnet": "microsoft/resnet-50",
}
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"  # The same model, for PyTorch
F32_FILE = "model.onnx"
F16_FILE = "model_f16.onnx"
DEFAULT_FOLDER = BUILD / "models"


def minilm(file: str = "onnx/model.onnx") -> Path:
    """Hugging Face's client downloads the file once, and then caches it."""
    return Path(hf_hub_download(MINILM, file))


def add_options(parser: Parser, default: Sequence[str] = ()) -> None:
    parser.add_names("names", REPOSITORIES, default)
    parser.add_path("--folder", DEFAULT_FOLDER, "holds NAME/model.onnx")


def exported_path(folder: Path, name: str, file: str = F32_FILE) -> Path:
    flag = " --f16" if file == F16_FILE else ""
    return existing(folder / name / file, f"bench/export_models.py {name}{flag}")
