#!/usr/bin/env python3
"""Compiles all-MiniLM-L6-v2 once, and compares it with ONNX Runtime on tokenised text."""

import itertools
import random
import tempfile
from pathlib import Path

import onnxruntime

from parts.harness.agreement import TOLERANCE, greatest_difference
from parts.harness.options import Parser
from parts.harness.pliant_cli import Inputs, compile_model
from parts.models import pretrained, sentences
from parts.peers.onnx_runtime import open_session

SENTENCES = [
    "The ferry leaves at 6:45, unless the fog has not lifted.",
    "Why does bread rise more slowly in a cold kitchen?",
    "She repaired the violin with hide glue and a great deal of patience.",
    "Quarterly revenue fell by 3.2%, although subscriptions doubled.",
    "No.",
    "Mitochondria turn nutrients into the adenosine triphosphate that a cell spends.",
    "My order #88213 arrived with a cracked lid; please send another.",
    "A compiler that knows how sizes relate need not know what they are.",
    "Der Zug nach Zürich hat heute zwölf Minuten Verspätung.",
    "After the storm, volunteers counted forty-one fallen oaks along the towpath.",
    "The defendant's counsel objected, and the judge, visibly tired, overruled her.",
    "東京 is busier than Reykjavík, but both smell of the sea.",
]
BATCHES = range(1, 9)
# Around the widths of vectors and tiles, some primes, and the model's limit.
LENGTHS = [1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 97, 128, 129, 251, 384, 511, 512]


class Corpus:
    """Makes batches of running text, cut to any length."""

    def __init__(self) -> None:
        (self._start, self._end), *encoded = sentences.encode(["", *SENTENCES])
        self._sentences = [ids[1:-1] for ids in encoded]
        self._random = random.Random(0)

    def _row(self, length: int) -> list[int]:
        ids = [self._start]
        while len(ids) < length:
            ids += self._random.choice(self._sentences)
        return ids if length == 1 else [*ids[: length - 1], self._end]

    def batch(self, rows: int, length: int, padded: bool) -> Inputs:
        """With `padded`, one row has the full length and the others are shorter."""
        lengths = [self._random.randrange(1, length) if padded else length for _ in range(rows)]
        if rows > 1:
            lengths[self._random.randrange(rows)] = length
        return sentences.pad([self._row(used) for used in lengths], length)


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--batches", nargs="+", type=int, default=BATCHES, metavar="N")
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS, metavar="N")
    options = parser.parse_args()

    corpus, path = Corpus(), pretrained.minilm()
    session = open_session(path)
    differences: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        model = compile_model(options.pliant, path, Path(folder) / "model.pliant")
        print("length  at real tokens  anywhere")
        for length in options.lengths:
            found, at_tokens = {}, 0.0
            paddings = [False, True] if length > 1 else [False]
            for rows, padded in itertools.product(options.batches, paddings):
                inputs = corpus.batch(rows, length, padded)
                where = f"batch {rows}{', padded' if padded else ''}"
                actual, expected = model.run(inputs), session.run(None, inputs)
                found[where] = greatest_difference(actual, expected)
                real = inputs["attention_mask"] == 1
                gap = greatest_difference([actual[0][real]], [expected[0][real]])
                at_tokens = max(at_tokens, gap)
            worst = max(found, key=found.__getitem__)
            print(f"{length:6}  {at_tokens:14.2e}  {found[worst]:.2e}  ({worst})", flush=True)
            differences += found.values()

    print(
        f"{len(differences)} calls; greatest absolute difference from ONNX Runtime "
        f"{onnxruntime.__version__}: {max(differences):.2e}"
    )
    if max(differences) > TOLERANCE:
        raise SystemExit(f"error: that is more than {TOLERANCE:g}")


if __name__ == "__main__":
    main()
