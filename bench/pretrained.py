"""The pretrained models that export_models.py exports, and where their files go."""

import argparse
from collections.abc import Sequence
from pathlib import Path

REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "bert": "google-bert/bert-base-uncased",
    "t5": "google-t5/t5-small",
    "resnet": "microsoft/resnet-50",
}
F32_FILE = "model.onnx"
F16_FILE = "model_f16.onnx"
DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build" / "models"


def known_name(name: str) -> str:
    if name not in REPOSITORIES:
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(REPOSITORIES)}")
    return name


def add_options(
    parser: argparse.ArgumentParser, default: Sequence[str] = tuple(REPOSITORIES)
) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        type=known_name,
        default=list(default),
        metavar="NAME",
        help=f"any of {', '.join(REPOSITORIES)} (default: {' '.join(default)})",
    )
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="holds NAME/model.onnx")


def exported_path(folder: Path, name: str, file: str = F32_FILE) -> Path:
    path = folder / name / file
    if not path.exists():
        flag = " --f16" if file == F16_FILE else ""
        raise SystemExit(f"error: there is no {path}; run bench/export_models.py {name}{flag}")
    return path
