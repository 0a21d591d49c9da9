"""A decoder with its tokenizer, and the sequences that it extends."""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import pliant

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
TURN_START, TURN_END = "<|im_start|>", "<|im_end|>"  # The ChatML format


@dataclass
class Text:
    """One sequence: the tokens that its state has seen, and then those that it has not."""

    state: pliant.State
    unread: list[int]


class Decoder:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        settings = json.loads((folder / "tokenizer_config.json").read_text())
        self.end = self.tokenizer.token_to_id(settings["eos_token"])
        # One compile serves prompts, single tokens and batches, and later runs find it cached.
        self.model = pliant.compile(folder / "model.onnx")
        self._takes_positions = any(spec.name == "position_ids" for spec in self.model.inputs)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def _inputs(self, ids: Sequence[int], past: int) -> dict[str, NDArray[np.int64]]:
        """The state has the cache. The other inputs are as the export defines them."""
        total = past + len(ids)
        inputs = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
        }
        if self._takes_positions:
            inputs["position_ids"] = np.arange(past, total, dtype=np.int64)[None]
        return inputs

    def advance(self, texts: Sequence[Text], chunk: int | None = None) -> list[int | None]:
        """Reads up to `chunk` tokens of each text, all in one call and without padding.

        A text that is then read to its end gets its likeliest next token, which is also its
        result. The result of the others is None.
        """
        calls = [self._inputs(text.unread[:chunk], text.state.length) for text in texts]
        states = [text.state for text in texts]
        results = self.model.run_batch(calls, states=states, last_position=True)
        tokens: list[int | None] = []
        for text, outputs in zip(texts, results, strict=True):
            del text.unread[:chunk]
            if text.unread:
                tokens.append(None)
            else:
                text.unread.append(int(outputs["logits"][0, -1].argmax()))
                tokens.append(text.unread[0])
        return tokens

    def stream(self, text: Text, count: int) -> Iterator[str]:
        """Adds up to `count` tokens to the text, and yields their characters as they come."""
        characters = self.tokenizer.decode_stream(text.unread)  # One may take several tokens.
        for _ in range(count):
            inputs = self._inputs(text.unread, text.state.length)
            outputs = self.model.run(inputs, state=text.state, last_position=True)
            token = int(outputs["logits"][0, -1].argmax())
            if token == self.end:
                text.unread = []
                return
            text.unread = [token]
            yield characters.step(token) or ""

    def start_chat(self, system: str) -> pliant.State:
        """A state that has read the system message, except for its end."""
        if self.tokenizer.token_to_id(TURN_START) is None:
            raise SystemExit(f"error: this is no chat model: its tokenizer has no {TURN_START}")
        state = self.model.state()
        inputs = self._inputs(self.encode(f"{TURN_START}system\n{system}"), 0)
        self.model.run(inputs, state=state, last_position=True)
        return state

    def question(self, message: str) -> list[int]:
        """Ends the turn before, says `message` as the user, and opens the assistant's turn."""
        before, after = f"{TURN_END}\n{TURN_START}", f"{TURN_END}\n{TURN_START}assistant\n"
        # Markers that the user types are plain text.
        words = self.tokenizer.encode(f"user\n{message}", encode_special_tokens=True).ids
        return [*self.encode(before), *words, *self.encode(after)]


def exported(name: str) -> Path:
    if not (Path(name) / "model.onnx").exists():
        raise argparse.ArgumentTypeError(
            f"{name} has no model.onnx; the README says how to get one"
        )
    return Path(name)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def argument_parser(description: str | None, tokens: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=exported, help="has model.onnx and its tokenizer")
    parser.add_argument(
        "--tokens", type=positive, default=tokens, help=f"the most to add (default: {tokens})"
    )
    return parser
