#!/usr/bin/env python3
"""Ranks sentences by how close they are to a query in meaning, with all-MiniLM-L6-v2."""

import argparse
from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

import pliant

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "When does the boat depart?"
SENTENCES = [
    "Bread rises more slowly in a cold kitchen.",
    "The ferry leaves at 6:45, unless the fog has not lifted.",
    "Volunteers counted forty-one fallen oaks after the storm.",
]


class Embedder:
    def __init__(self) -> None:
        # One compile serves every batch size and length, and later runs find it in the cache.
        self.model = pliant.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
        settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        settings.padding = Padding()  # Only as far as the longest sentence of a batch
        settings.truncation = Truncation(256)
        self.tokenizer = settings.compile()

    def embed(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """A vector of length 1 for each sentence: the direction of the mean of its tokens."""
        encodings = self.tokenizer.encode_batch(list(sentences))
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        outputs = self.model.run(
            {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        )
        sums = outputs["last_hidden_state"].sum(axis=1, where=mask[:, :, None] == 1)
        vectors: NDArray[np.float32] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    arguments = parser.parse_args()

    vectors = Embedder().embed([arguments.query, *arguments.sentences])
    scores = vectors[1:] @ vectors[0]
    print(arguments.query)
    for i in np.argsort(-scores):
        print(f"{scores[i]:6.3f}  {arguments.sentences[i]}")


if __name__ == "__main__":
    main()
