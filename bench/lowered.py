"""The files of lower precision that lower_models.py makes, and contests on them."""

import argparse
import dataclasses
from pathlib import Path

import instruction_sets
import pretrained
from pliant_cli import DEFAULT_PROGRAM, Array, Inputs
from workloads import WORKLOADS, Cell, Workload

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
    if not path.exists():
        raise SystemExit(f"error: there is no {path}; run bench/lower_models.py --names {model}")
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


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that precision.py and check_precision.py share."""
    add, build = parser.add_argument, pretrained.DEFAULT_FOLDER.parent
    add("--names", nargs="+", choices=FORMS_OF, default=list(FORMS_OF), help="of the models")
    add(
        "--cpu",
        choices=instruction_sets.LEVELS,
        default=instruction_sets.best_level(),
        metavar="LEVEL",
        help="for Pliant and the peers alike (default: %(default)s)",
    )
    add("--text", type=Path, help="a file with a sentence on each line")
    add("--models", type=Path, default=pretrained.DEFAULT_FOLDER, help="holds NAME/FORM.onnx")
    add(
        "--cache",
        type=lambda text: Path(text).resolve(),
        default=build / "precision",
        help="the folder for the peers' files and logs",
    )
    add("--pliant", type=Path, default=DEFAULT_PROGRAM, help="the program")
