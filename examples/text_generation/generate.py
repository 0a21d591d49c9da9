#!/usr/bin/env python3
"""Continues a text greedily, with a decoder that keeps its keys and values."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import pliant

PAST, PRESENT = "past_key_values.", "present."


def generate(model: pliant.Model, prompt: list[int], count: int) -> Iterator[int]:
    """The same compiled model takes the whole prompt, and then one token at a time."""
    # Each is [batch, heads, past, width], and starts with no past.
    cache = {
        spec.name: np.zeros((1, int(spec.shape[1]), 0, int(spec.shape[3])), spec.dtype)
        for spec in model.inputs
        if spec.name.startswith(PAST)
    }
    ids, seen = prompt, 0
    for _ in range(count):
        total = seen + len(ids)
        step = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(seen, total)[None],
        }
        outputs = model.run(step | cache)
        # Outputs go back in as they are, without a copy.
        cache = {name: outputs[name.replace(PAST, PRESENT)] for name in cache}
        ids, seen = [int(outputs["logits"][0, -1].argmax())], total
        yield ids[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as bench/export_models.py writes it")
    parser.add_argument("prompt", nargs="?", default="The old lighthouse keeper had one rule:")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add (default: 40)")
    arguments = parser.parse_args()
    folder = arguments.folder
    if not (folder / "model.onnx").exists():
        parser.error(f"{folder} has no model.onnx; bench/export_models.py writes one")

    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    end = tokenizer.token_to_id(settings["eos_token"])
    prompt = list(tokenizer.encode(arguments.prompt).ids)
    if not prompt:
        parser.error("the prompt is empty")
    model = pliant.compile(folder / "model.onnx")

    stream = tokenizer.decode_stream(prompt)  # A character may take several tokens.
    print(arguments.prompt, end="", flush=True)
    for token in generate(model, prompt, arguments.tokens):
        if token == end:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
