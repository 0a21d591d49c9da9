"""How each kind of Hugging Face model is called with tensors alone, and exported as ONNX."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

Axes = dict[int, str]
TOKENS: Axes = {0: "batch", 1: "sequence"}


@dataclass(frozen=True)
class Recipe:
    model: Any
    call: Callable[..., tuple[Any, ...]]  # From the inputs, in order, to the outputs
    inputs: dict[str, tuple[Any, Axes]]  # An example of each, and its dynamic dims
    outputs: list[str]


class Flat(torch.nn.Module):
    """A model that takes and returns only tensors, as an ONNX graph does."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = recipe.model
        self.call = recipe.call

    def forward(self, *inputs: object) -> tuple[Any, ...]:
        return self.call(*inputs)


def ones(*dims: int) -> object:
    return torch.ones(dims, dtype=torch.int64)


def padded_mask(rows: int, length: int) -> object:
    """Has a zero, so that tracing cannot conclude that the mask is not needed."""
    mask = torch.ones(rows, length, dtype=torch.int64)
    mask[-1, 0] = 0
    return mask


def encoder(repository: str) -> Recipe:
    model = transformers.AutoModel.from_pretrained(repository)

    def call(ids: object, mask: object, types: object) -> tuple[Any, ...]:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    inputs = {
        "input_ids": (ones(2, 7), TOKENS),
        "attention_mask": (padded_mask(2, 7), TOKENS),
        "token_type_ids": (ones(2, 7), TOKENS),
    }
    return Recipe(model, call, inputs, ["last_hidden_state", "pooler_output"])


def image_classifier(repository: str) -> Recipe:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    pixels = (torch.zeros(2, 3, 224, 192), {0: "batch", 2: "height", 3: "width"})
    return Recipe(model, lambda x: (model(x).logits,), {"pixel_values": pixels}, ["logits"])


def encoder_decoder(repository: str) -> Recipe:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)

    def call(ids: object, mask: object, target: object) -> tuple[Any, ...]:
        result = model(ids, attention_mask=mask, decoder_input_ids=target, use_cache=False)
        return result.logits, result.encoder_last_hidden_state

    inputs = {
        "input_ids": (ones(2, 7), TOKENS),
        "attention_mask": (padded_mask(2, 7), TOKENS),
        "decoder_input_ids": (ones(2, 5), {0: "batch", 1: "target"}),
    }
    return Recipe(model, call, inputs, ["logits", "encoder_last_hidden_state"])


def decoder(repository: str) -> Recipe:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    names = [f"{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]

    def call(ids: object, mask: object, positions: object, *past: object) -> tuple[Any, ...]:
        cache = transformers.DynamicCache(config=config)
        for layer in range(config.num_hidden_layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    inputs = {
        "input_ids": (ones(2, 7), TOKENS),
        "attention_mask": (padded_mask(2, 12), {0: "batch", 1: "total"}),
        "position_ids": (ones(2, 7), TOKENS),
    }
    for name in names:
        example = torch.zeros(2, heads, 5, width)
        inputs[f"past_key_values.{name}"] = (example, {0: "batch", 2: "past"})
    return Recipe(model, call, inputs, ["logits", *(f"present.{name}" for name in names)])


RECIPES = {
    "smollm2": decoder,
    "gpt2": decoder,
    "bert": encoder,
    "t5": encoder_decoder,
    "resnet": image_classifier,
}


def export(recipe: Recipe, path: Path, traced: bool, dtype: object) -> None:
    examples = [x.to(dtype) if x.is_floating_point() else x for x, _ in recipe.inputs.values()]
    axes = {name: dims for name, (_, dims) in recipe.inputs.items()}
    options: dict[str, Any] = (
        {"dynamo": False, "dynamic_axes": axes}
        if traced
        else {"dynamic_shapes": (tuple(axes.values()),)}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        torch.onnx.export(
            Flat(recipe).to(dtype).eval(),
            tuple(examples),
            str(path),
            input_names=list(recipe.inputs),
            output_names=recipe.outputs,
            **options,
        )
