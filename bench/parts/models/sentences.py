"""Real sentences, as batches for BERT and MiniLM, which have the same vocabulary.

By default they are quotations from the fortune-mod collection, in Debian's package `fortunes`.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from parts.harness.pliant_cli import Inputs
from parts.models import pretrained

FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ["education", "literature", "science", "wisdom"]
LONGEST = 512
HALF_PADDED = [128, 20, 33, 47, 64, 75, 90, 55]  # The lengths of such a batch

Tokens = list[int]


def from_fortunes() -> list[str]:
    """Whole sentences, without their authors' names. Text with a stop inside it is left out."""
    sentences = []
    for topic in TOPICS:
        path = FORTUNES / topic
        if not path.exists():
            raise SystemExit(f"error: there is no {path}; install fortunes, or give --text")
        for entry in path.read_text().split("\n%\n"):
            text = " ".join(re.split(r"\n\s+-- ", entry)[0].split())
            sentences += re.split(r"(?<=[a-z]{3}[.?!]) (?=[A-Z])", text)
    return [each for each in sentences if re.fullmatch(r"[A-Z][^.?!]* [^.?!]*[.?!]", each)]


def source(text: Path | None) -> str:
    return str(text or f"the files {', '.join(TOPICS)} of Debian's `fortunes`")


def encode(sentences: Sequence[str]) -> list[Tokens]:
    """Each begins and ends with a special token."""
    settings = Tokenizer.from_file(pretrained.minilm("tokenizer.json"))
    settings.padding = settings.truncation = None
    tokenizer = settings.compile()
    return [tokenizer.encode(each).ids for each in sentences]


def sample(text: Path | None, count: int, seed: int = 0) -> list[Tokens]:
    """A seeded choice, in random order. `text` has a sentence on each line."""
    found = list(filter(str.strip, text.read_text().splitlines())) if text else from_fortunes()
    if len(found) < count:
        raise SystemExit(f"error: {count} sentences are wanted, but there are only {len(found)}")
    return [ids[:LONGEST] for ids in encode(random.Random(seed).sample(found, count))]


def cut_to(lengths: Sequence[int], sentences: Sequence[Tokens]) -> list[Tokens]:
    """Running text of each length, between the usual first and last tokens."""
    words = np.resize([token for each in sentences for token in each[1:-1]], sum(lengths))
    first, last = sentences[0][0], sentences[0][-1]
    return [[first, *row[2:], last] for row in np.split(words, np.cumsum(lengths)[:-1])]


def pad(rows: Sequence[Tokens], length: int = 0) -> Inputs:
    """On the right, to `length` or to the longest row."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(length or lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)  # 0 is [PAD].
    ids[mask] = np.concatenate(rows)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def batches(rows: Sequence[Tokens], size: int) -> list[Inputs]:
    return [pad(rows[start : start + size]) for start in range(0, len(rows), size)]
