"""The calls with which a file of export_models.py is checked, and ONNX Runtime's answers."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from parts.harness.pliant_cli import Array, Inputs
from parts.peers.onnx_runtime import open_session

Run = Callable[[Inputs], Sequence[Array]]

GREEDY_TOKENS = 64
PROMPT = "The old lighthouse keeper had one rule, which he explained to every visitor:"
TEXT = (
    "After the storm, volunteers counted forty-one fallen oaks along the towpath. The ferry leaves "
    "at 6:45, unless the fog has not lifted. Why does bread rise more slowly in a cold kitchen?"
)
TEXT_SHAPES = [(1, 1), (1, 17), (3, 64), (2, 129), (1, 384)]  # batch, sequence
TARGET_LENGTHS = [1, 5, 33, 16, 70]
DECODER_SHAPES = [(1, 1, 0), (1, 17, 0), (1, 1, 17), (3, 1, 64), (2, 33, 31), (1, 130, 0)]  # + past
IMAGE_SHAPES = [(1, 224, 224), (2, 97, 160), (3, 32, 32), (1, 301, 225)]


class Subject:
    """One export, loaded by ONNX Runtime, and the means to make its inputs."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._session = open_session(path)
        self.shapes = {spec.name: spec.shape for spec in self._session.get_inputs()}
        self.past_names = [name for name in self.shapes if name.startswith("past_key_values.")]

    def run(self, inputs: Inputs) -> list[Array]:
        return list(self._session.run(None, inputs))

    def encode(self, text: str) -> list[int]:
        tokenizer = Tokenizer.from_file(self._folder / "tokenizer.json").compile()
        return list(tokenizer.encode(text).ids)

    def text(self, rows: int, length: int) -> Inputs:
        """Running text. Each row after the first has more padding than the one before."""
        ids = np.resize(np.array(self.encode(TEXT), np.int64), (rows, length))
        used = length - np.arange(rows)[:, None] * length // rows
        return {"input_ids": ids, "attention_mask": (np.arange(length) < used).astype(np.int64)}

    def step(self, ids: Array, past: Sequence[Array] = ()) -> Inputs:
        """A decoder's inputs for `ids`, which follow `past`, or begin the text."""
        rows, length = ids.shape
        shapes = (self.shapes[name] for name in self.past_names)
        past = past or [np.zeros((rows, shape[1], 0, shape[3]), np.float32) for shape in shapes]
        seen = past[0].shape[2]
        return {
            "input_ids": ids,
            "attention_mask": np.ones((rows, seen + length), np.int64),
            "position_ids": np.tile(np.arange(seen, seen + length), (rows, 1)),
            **dict(zip(self.past_names, past, strict=True)),
        }

    def calls(self) -> Iterator[Inputs]:
        if "pixel_values" in self.shapes:
            random = np.random.default_rng(0)
            for rows, height, width in IMAGE_SHAPES:
                yield {"pixel_values": random.standard_normal((rows, 3, height, width), np.float32)}
        elif self.past_names:
            for rows, length, seen in DECODER_SHAPES:
                ids = self.text(rows, seen + length)["input_ids"]
                past = self.run(self.step(ids[:, :seen]))[1:] if seen else []
                inputs = self.step(ids[:, seen:], past)
                inputs["attention_mask"][1:, : seen // 2] = 0  # Decoders are padded on the left.
                yield inputs
        else:
            for (rows, length), target in zip(TEXT_SHAPES, TARGET_LENGTHS, strict=True):
                inputs = self.text(rows, length)
                if "decoder_input_ids" in self.shapes:
                    yield inputs | {"decoder_input_ids": self.text(rows, target)["input_ids"]}
                else:
                    yield inputs | {"token_type_ids": np.zeros((rows, length), np.int64)}

    def greedy_tokens(self, run: Run) -> list[int]:
        """Each call after the prompt's takes one token, and the cache that `run` itself made."""
        tokens: list[int] = []
        inputs = self.step(np.array([self.encode(PROMPT)], np.int64))
        while len(tokens) < GREEDY_TOKENS:
            logits, *past = run(inputs)
            tokens.append(int(logits[0, -1].argmax()))
            inputs = self.step(np.array([tokens[-1:]], np.int64), past)
        return tokens
