"""The files of all-MiniLM-L6-v2, which Hugging Face's client downloads once and then caches."""

from pathlib import Path

from huggingface_hub import hf_hub_download

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"  # The same model, for PyTorch


def model_path() -> Path:
    return Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def quantized_path() -> Path:
    return Path(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"))


def tokenizer_path() -> Path:
    return Path(hf_hub_download(REPOSITORY, "tokenizer.json"))
