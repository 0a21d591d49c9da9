"""The BERT and the LLaMA of bench/suites/models.cc in PyTorch, on the weights that Pliant has.

They use the operators that Hugging Face's models do, with `scaled_dot_product_attention`.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Inputs = dict[str, Tensor]
Call = Callable[[Inputs], Tensor]
Pair = tuple[Tensor, Tensor]

EPSILON = 1e-5


class Weights:
    """Reads a model's weights in the order in which they were made."""

    def __init__(self, folder: Path, device: str) -> None:
        self.sizes: dict[str, int] = json.loads((folder / "sizes.json").read_text())
        self._elements = np.asarray(np.memmap(folder / "weights.bin", np.float16, "r"))
        self._device = device

    def take(self, *dims: int) -> Tensor:
        count = math.prod(dims)
        taken, self._elements = self._elements[:count], self._elements[count:]
        return torch.from_numpy(np.array(taken)).view(dims).to(self._device)

    def matrix(self, depth: int, columns: int) -> Tensor:
        """Transposed, as nn.Linear holds it."""
        return self.take(depth, columns).t().contiguous()

    def linear(self, depth: int, columns: int) -> Pair:
        return self.matrix(depth, columns), self.take(columns)

    def layer_norm(self, width: int) -> Pair:
        return self.take(width), self.take(width)


def split_heads(x: Tensor, size: int) -> Tensor:
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def bert(weights: Weights, has_padding: bool) -> Call:
    """Without padding it uses no mask, which lets PyTorch choose its fastest attention."""
    sizes = weights.sizes
    width, hidden = sizes["width"], sizes["hidden"]
    head_size = width // sizes["heads"]
    words, types, places = (
        weights.take(rows, width) for rows in (sizes["vocabulary"], 2, sizes["positions"])
    )
    first_norm = weights.layer_norm(width)
    layers = [
        (
            [weights.linear(width, width) for _ in "qkv"],
            weights.linear(width, width),
            weights.layer_norm(width),
            weights.linear(width, hidden),
            weights.linear(hidden, width),
            weights.layer_norm(width),
        )
        for _ in range(sizes["layers"])
    ]

    def norm(x: Tensor, pair: Pair) -> Tensor:
        return functional.layer_norm(x, (width,), *pair, EPSILON)

    def call(inputs: Inputs) -> Tensor:
        ids = inputs["input_ids"]
        mask = inputs["attention_mask"][:, None, None, :] != 0 if has_padding else None
        x = functional.embedding(ids, words) + functional.embedding(inputs["token_type_ids"], types)
        x = norm(x + places[: ids.shape[1]], first_norm)
        for qkv, out, attention_norm, up, down, last_norm in layers:
            q, k, v = [split_heads(functional.linear(x, *pair), head_size) for pair in qkv]
            mixed = merge_heads(functional.scaled_dot_product_attention(q, k, v, mask))
            x = norm(functional.linear(mixed, *out) + x, attention_norm)
            inner = functional.gelu(functional.linear(x, *up))
            x = norm(functional.linear(inner, *down) + x, last_norm)
        return x

    return call


def llama(weights: Weights, prompt: Inputs) -> Call:
    """Runs the prompt. Each call then writes the last row of a cache that has room for just one."""
    sizes = weights.sizes
    width, hidden = sizes["width"], sizes["hidden"]
    head_size = width // sizes["heads"]
    key_width = sizes["key_heads"] * head_size
    table = weights.take(sizes["vocabulary"], width)
    frequencies = weights.take(head_size // 2).float()
    cache_dims = (1, sizes["key_heads"], prompt["input_ids"].shape[1] + 1, head_size)
    layers = [
        (
            weights.take(width),
            [weights.matrix(width, columns) for columns in (width, key_width, key_width, width)],
            weights.take(width),
            [weights.matrix(*dims) for dims in ((width, hidden), (width, hidden), (hidden, width))],
            [table.new_zeros(cache_dims) for _ in "kv"],
        )
        for _ in range(sizes["layers"])
    ]
    last_norm = weights.take(width)

    def norm(x: Tensor, scale: Tensor) -> Tensor:
        return functional.rms_norm(x, (width,), scale, EPSILON)

    def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return x * cos + torch.cat((-high, low), -1) * sin

    def call(inputs: Inputs) -> Tensor:
        positions = inputs["position_ids"][0]
        angles = (positions[:, None].float() * frequencies).repeat(1, 2)
        cos, sin = angles.cos().half(), angles.sin().half()
        x = functional.embedding(inputs["input_ids"], table)
        for attention_norm, (*qkv, out), inner_norm, (gate, up, down), (keys, values) in layers:
            normal = norm(x, attention_norm)
            q, k, v = [split_heads(functional.linear(normal, matrix), head_size) for matrix in qkv]
            keys.index_copy_(2, positions, rotate(k, cos, sin))
            values.index_copy_(2, positions, v)
            mixed = functional.scaled_dot_product_attention(
                rotate(q, cos, sin), keys, values, is_causal=x.shape[1] > 1, enable_gqa=True
            )
            x = x + functional.linear(merge_heads(mixed), out)
            normal = norm(x, inner_norm)
            inner = functional.silu(functional.linear(normal, gate)) * functional.linear(normal, up)
            x = x + functional.linear(inner, down)
        return functional.linear(norm(x[:, -1:], last_norm), table)

    call(prompt)
    return call
