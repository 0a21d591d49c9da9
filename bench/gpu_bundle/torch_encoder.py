"""Times an encoder of the given sizes in eager PyTorch on CUDA, as `pliant bench` times Pliant's.

The weights are float32 and random, without TF32. A call starts and ends in the host's memory.
"""

from __future__ import annotations  # The machine's Python may be older than Pliant's.

import argparse
import itertools
import json
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn


def encoder(sizes: dict[str, int]) -> Callable[[torch.Tensor], torch.Tensor]:
    """BERT, which takes the ids, the mask and the token types as one tensor."""
    width = sizes["width"]
    words, types, positions = (
        nn.Embedding(rows, width).cuda() for rows in (sizes["vocabulary"], 2, sizes["positions"])
    )
    norm = nn.LayerNorm(width).cuda()
    layer = nn.TransformerEncoderLayer(
        width, sizes["heads"], sizes["hidden"], activation="gelu", batch_first=True
    )
    layers = nn.TransformerEncoder(layer, sizes["layers"], enable_nested_tensor=False).cuda().eval()

    def call(tokens: torch.Tensor) -> torch.Tensor:
        ids, mask, kinds = tokens.cuda()
        x = norm(words(ids) + types(kinds) + positions.weight[: ids.shape[1]])
        return layers(x, src_key_padding_mask=mask == 0).cpu()

    return call


def time_calls(
    call: Callable[[torch.Tensor], torch.Tensor], tokens: torch.Tensor, seconds: float
) -> list[float]:
    """The milliseconds of each call, sorted. There is at least one."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        call(tokens)
        samples.append((time.perf_counter() - start) * 1e3)
    return sorted(samples)


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=Path)
    parser.add_argument("batches", type=numbers)
    parser.add_argument("lengths", type=numbers)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        print(f"version {torch.__version__} cannot use the GPU, so there is nothing to compare")
        return

    torch.set_float32_matmul_precision("highest")
    call = encoder(json.loads(arguments.sizes.read_text()))
    print(f"version {torch.__version__}, eager, {torch.cuda.get_device_name()}")
    print("batch  sequence  median ms    min ms    p99 ms  runs")
    for batch, length in itertools.product(arguments.batches, arguments.lengths):
        tokens = torch.ones(3, batch, length, dtype=torch.int64)
        with torch.inference_mode():
            time_calls(call, tokens, arguments.seconds / 5)
            ms = time_calls(call, tokens, arguments.seconds)
        median, p99 = statistics.median(ms), ms[math.ceil(0.99 * len(ms)) - 1]
        print(f"{batch:5}  {length:8}  {median:9.4f}  {ms[0]:8.4f}  {p99:8.4f}  {len(ms):4}")


if __name__ == "__main__":
    main()
