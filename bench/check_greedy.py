#!/usr/bin/env python3
"""Checks that Optimum's f32 decoders, run with a state, give PyTorch's greedy tokens.

Needs bench/requirements-optimum.txt, the exports of bench/export_decoders.py, and for Whisper
the LibriVox recordings in Debian's package `pocketsphinx-testdata`.
"""

import argparse
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

import pliant
from parts.decoding.files import DEFAULT_FOLDER, REPOSITORIES, exported
from parts.harness.agreement import TOLERANCE, relative_difference
from parts.harness.options import Parser
from parts.harness.pliant_cli import Array, Inputs
from parts.harness.printing import print_row, print_table, require_none, say

# The openings of "Pride and Prejudice", "Moby-Dick" and "A Tale of Two Cities".
OPENINGS = [
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife.",
    "Call me Ishmael. Some years ago, never mind how long precisely, having little or no money in "
    "my purse, and nothing particular to interest me on shore, I thought I would sail about a "
    "little and see the watery part of the world.",
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age "
    "of foolishness.",
]
RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
WHISPER_START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MERGED = "decoder_model_merged.onnx"


class Case(NamedTuple):
    start: list[int]  # The decoder's first tokens
    source: Inputs  # The encoder's inputs, if there is one


class Result(NamedTuple):
    tokens: list[int]
    logits: Array  # A row for each token


def samples(path: Path) -> tuple[Array, int]:
    """With their rate."""
    with wave.open(str(path)) as file:
        if (file.getnchannels(), file.getsampwidth()) != (1, 2):
            raise SystemExit(f"error: {path} must have one channel, of 16 bits")
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return sound.astype(np.float32) / 32768, file.getframerate()


class Subject:
    """One model, in PyTorch and in Pliant."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, repository = name, REPOSITORIES[name]
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        kind = {
            "t5": transformers.AutoModelForSeq2SeqLM,
            "whisper": transformers.AutoModelForSpeechSeq2Seq,
        }.get(name, transformers.AutoModelForCausalLM)
        self._torch = kind.from_pretrained(repository, dtype=torch.float32).requires_grad_(False)
        self._encoder = None
        if self._torch.config.is_encoder_decoder:
            self._encoder = pliant.compile(exported(folder / "encoder_model.onnx", name))
        file = MERGED if self._encoder else "model.onnx"
        self._decoder = pliant.compile(exported(folder / file, name))

    def cases(self, recordings: Path) -> Iterator[Case]:
        if self._name == "whisper":
            extractor = transformers.AutoFeatureExtractor.from_pretrained(REPOSITORIES["whisper"])
            paths = sorted(recordings.glob("*.wav"))
            if not paths:
                raise SystemExit(f"error: {recordings} has no .wav; install pocketsphinx-testdata")
            for sound, rate in map(samples, paths):
                features = extractor(sound, sampling_rate=rate, return_tensors="np")
                yield Case(self.tokenizer.convert_tokens_to_ids(WHISPER_START), dict(features))
        elif self._name == "t5":
            for text in OPENINGS:
                source = self.tokenizer(f"translate English to German: {text}", return_tensors="np")
                yield Case([self._torch.config.decoder_start_token_id], dict(source))
        else:
            for text in OPENINGS:
                yield Case(self.tokenizer(text).input_ids, {})

    def _ends(self, tokens: list[int], count: int) -> bool:
        return len(tokens) == count or tokens[-1:] == [self.tokenizer.eos_token_id]

    def in_pytorch(self, case: Case, count: int) -> Result:
        """Not by `generate`, which for Whisper suppresses tokens and so is not plainly greedy."""
        given: dict[str, Any] = {name: torch.tensor(x) for name, x in case.source.items()}
        ids_name = "input_ids"
        if self._encoder:
            ids_name, heard = "decoder_input_ids", self._torch.get_encoder()(**given)
            given = {"encoder_outputs": heard, "attention_mask": given.get("attention_mask")}
        tokens: list[int] = []
        logits, cache = [], None
        while not self._ends(tokens, count):
            ids = {ids_name: torch.tensor([tokens[-1:] or case.start])}
            outputs = self._torch(**ids, **given, past_key_values=cache, use_cache=True)
            cache = outputs.past_key_values
            logits.append(outputs.logits[0, -1].numpy())
            tokens.append(int(logits[-1].argmax()))
        return Result(tokens, np.array(logits))

    def in_pliant(self, case: Case, count: int) -> Result:
        """The state keeps every cache, that of the attention to the encoder too."""
        given: Inputs = {}
        if self._encoder:
            given["encoder_hidden_states"] = self._encoder.run(case.source)["last_hidden_state"]
            if "attention_mask" in case.source:
                given["encoder_attention_mask"] = case.source["attention_mask"]
        state = self._decoder.state()
        tokens: list[int] = []
        logits = []
        while not self._ends(tokens, count):
            ids, past = tokens[-1:] or case.start, state.length
            inputs = given | {"input_ids": np.array([ids], np.int64)}
            if self._encoder:
                inputs["use_cache_branch"] = np.array([bool(tokens)])
            else:
                inputs["attention_mask"] = np.ones((1, past + len(ids)), np.int64)
                inputs["position_ids"] = np.arange(past, past + len(ids))[None]
            logits.append(self._decoder.run(inputs, state=state)["logits"][0, -1])
            tokens.append(int(logits[-1].argmax()))
        return Result(tokens, np.array(logits))


def check(name: str, options: argparse.Namespace) -> bool:
    subject = Subject(name, options.folder / name)
    cases = list(subject.cases(options.recordings))
    tokens = same = 0
    difference = 0.0
    for case in cases:
        got = subject.in_pliant(case, options.tokens)
        want = subject.in_pytorch(case, options.tokens)
        tokens += len(want.tokens)
        say(f"{name}: {subject.tokenizer.decode(got.tokens)!r}")
        if got.tokens == want.tokens:
            same += 1
            difference = max(difference, relative_difference([got.logits], [want.logits]))
        else:
            say(f"but PyTorch: {subject.tokenizer.decode(want.tokens)!r}")
    print_row(name, len(cases), tokens, same, f"{difference:.1e}" if same else "")
    return same == len(cases) and difference <= TOLERANCE


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_names("names", REPOSITORIES)
    parser.add_path("--folder", DEFAULT_FOLDER, "has a folder for each NAME")
    parser.add_count("--tokens", 64, "the most for each text")
    parser.add_argument("--recordings", type=Path, default=RECORDINGS, help="has .wavs of 16 kHz")
    options = parser.parse_args()

    print(f"Against PyTorch {torch.__version__}, with transformers {transformers.__version__}")
    figures = ["Texts", "Tokens", "Texts with PyTorch's tokens", "Relative difference of logits"]
    print_table(["Model", *figures])
    failed = [name for name in options.names if not check(name, options)]
    require_none(failed, f"other tokens, or a relative difference over {TOLERANCE:g}")


if __name__ == "__main__":
    main()
