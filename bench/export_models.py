#!/usr/bin/env python3
"""Exports pretrained models with torch.onnx.export. Needs bench/requirements-export.txt."""

import torch
import transformers

from parts.harness.options import Parser
from parts.models import pretrained
from parts.models.recipes import RECIPES, export


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    pretrained.add_options(parser)
    parser.add_argument(
        "--traced", action="store_true", help="use the older exporter, built on TorchScript"
    )
    parser.add_argument("--f16", action="store_true", help=f"write NAME/{pretrained.F16_FILE}")
    options = parser.parse_args()
    file = pretrained.F16_FILE if options.f16 else pretrained.F32_FILE
    for name in options.names:
        repository, path = pretrained.REPOSITORIES[name], options.folder / name / file
        recipe = RECIPES[name](repository)
        export(recipe, path, options.traced, torch.float16 if options.f16 else torch.float32)
        if "input_ids" in recipe.inputs:
            transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(path.parent)
        print(f"exported {repository} to {path}", flush=True)


if __name__ == "__main__":
    main()
