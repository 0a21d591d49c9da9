"""The files of lower precision that lower_models.py makes, and contests on them."""

import argparse
import dataclasses
from pathlib import Path

from parts.harness.options import Parser
from parts.harness.paths import BUILD, existing
from parts.harness.pliant_cli import Array, Inputs
from parts.models import pretrained
from parts.models.workloads import WORKLOADS, Cell, Workload
from parts.peers import instruction_sets

F32 = "f32"
# By the stem of the file's name.
FORMS = {
    F32: "f32",
    "dynamic": "Dynamic int8",
    "nbits": "`MatMulNBits`, level 4",
    "qdq": "Static QDQ",
    "qoperator": "Static QOperator",
    "f16": "f16",
    "fused": "Optimised, then dynamic int8",
    "xenova": "Xenova's `model_quantized.onnx`",
}
ENCODER_FORMS = [F32, "dynamic", "nbits", "qdq", "qoperator", "f16", "fused"]
# ResNet-50 has no MatMul for MatMulNBits to replace, and the optimiser is for transformers.
FORMS_OF = {
    "minilm": [*ENCODER_FORMS, "xenova"],
    "bert": ENCODER_FORMS,
    "resnet": [F32, "dynamic", "qdq", "qoperator", "f16"],
}


def place(folder: Path, model: str, form: str) -> Path:
    return folder / model / f"{form}.onnx"


def workload(options: argparse.Namespace, model: str, form: str, cells: list[Cell]) -> Workload:
    """Exits if the file is missing. The name has the level, since what peers prepare does."""
    path = place(options.models, model, form).resolve()
    existing(path, f"bench/lower_models.py --names {model}")
    return dataclasses.replace(
        WORKLOADS[model],
        name=f"{options.cpu}/{model}-{form}",
        cells=tuple(cells),
        repository=None,
        write=lambda _: path,
    )


def at_tokens(output: Array, inputs: Inputs) -> Array:
    """Leaves out the rows of padding, if the inputs are text."""
    return output[inputs["attention_mask"] == 1] if "attention_mask" in inputs else output


def add_options(parser: Parser) -> None:
    """Those that precision.py and check_precision.py share."""
    parser.add_names("--names", FORMS_OF)
    parser.add_argument(
        "--cpu",
        choices=instruction_sets.LEVELS,
        default=instruction_sets.best_level(),
        metavar="LEVEL",
        help="for Pliant and the peers alike (default: %(default)s)",
    )
    parser.add_argument("--text", type=Path, help="a file with a sentence on each line")
    parser.add_path("--models", pretrained.DEFAULT_FOLDER, "holds NAME/FORM.onnx")
    parser.add_path("--cache", BUILD / "precision", "the folder for the peers' files and logs")
