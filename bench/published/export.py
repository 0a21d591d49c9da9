"""Exports the benchmark's models that are not fetched. Needs requirements-export.txt."""

import tempfile
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
import transformers

from parts.harness.options import Parser
from parts.models.recipes import Recipe, export
from published import DEFAULT_FOLDER

IMAGES = {0: "batch", 2: "height", 3: "width"}


def mobilenet() -> Recipe:
    model = timm.create_model("hf-hub:timm/mobilenetv2_100.ra_in1k", pretrained=True)
    inputs = {"pixel_values": (torch.zeros(2, 3, 224, 192), IMAGES)}
    return Recipe(model, lambda pixels: (model(pixels),), inputs, ["logits"])


def detr() -> Recipe:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def call(pixels: object) -> tuple[Any, ...]:
        result = model(pixels)
        return result.logits, result.pred_boxes

    inputs = {"pixel_values": (torch.zeros(2, 3, 224, 192), IMAGES)}
    return Recipe(model, call, inputs, ["logits", "pred_boxes"])


def whisper_encoder() -> Recipe:
    """The published file also returns every attention map, 216 MB that few callers want."""
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    inputs = {"input_features": (torch.zeros(2, 80, 3000), {0: "batch"})}
    return Recipe(model, lambda x: (model(x).last_hidden_state,), inputs, ["last_hidden_state"])


def wav2vec2() -> Recipe:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    inputs = {"input_values": (torch.zeros(2, 8000), {0: "batch", 1: "samples"})}
    return Recipe(model, lambda x: (model(x).logits,), inputs, ["logits"])


RECIPES = {
    "mobilenetv2": mobilenet,
    "detr": detr,
    "whisper-encoder": whisper_encoder,
    "wav2vec2": wav2vec2,
}


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_names("names", RECIPES)
    parser.add_path("--folder", DEFAULT_FOLDER, "gets NAME.onnx")
    parser.add_argument(
        "--traced", action="store_true", help="use the older exporter, built on TorchScript"
    )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        path = options.folder / f"{name}.onnx"
        with tempfile.TemporaryDirectory() as scratch:
            parts = Path(scratch) / path.name
            export(RECIPES[name](), parts, options.traced, torch.float32)
            onnx.save(onnx.load(parts), path)  # As one file, which a case folder can link to
        print(f"exported {path}", flush=True)


if __name__ == "__main__":
    main()
