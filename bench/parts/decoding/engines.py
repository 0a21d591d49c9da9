"""The int4 decoder of onnxruntime-genai's builder, as Pliant and ONNX Runtime run it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
import onnxruntime

import pliant
from parts.harness.pliant_cli import Array, Inputs
from parts.peers.onnx_runtime import open_session

PAST, PRESENT = "past_key_values.", "present."


class Stream(Protocol):
    """One sequence, whose cache the engine keeps."""

    @property
    def length(self) -> int: ...

    def restart(self) -> None: ...

    def truncate(self, length: int) -> None: ...

    def feed(self, ids: Array, every_position: bool = False) -> Array:
        """Appends tokens. Returns rows of logits, which are valid until the next call."""

    def bytes_read(self) -> int:
        """The weights and the cache that the next token needs."""


def step(ids: Array, past: int) -> Inputs:
    """The inputs other than the cache, for tokens that follow `past` others."""
    return {"input_ids": ids[None], "attention_mask": np.ones((1, past + len(ids)), np.int64)}


def empty_cache(folder: Path) -> Inputs:
    sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, sizes["num_key_value_heads"], 0, sizes["head_size"]), np.float32)
    layers = range(sizes["num_hidden_layers"])
    return {f"{PAST}{layer}.{part}": empty for layer in layers for part in ("key", "value")}


def passed_back(outputs: Inputs) -> Inputs:
    return {name.replace(PRESENT, PAST): x for name, x in outputs.items() if PRESENT in name}


def weight_bytes_read(folder: Path) -> int:
    """The weights without padding, less the rotary tables, of which a token reads one row.

    A token also reads one row of the table of embeddings, but the last matmul reads all of it.
    Pliant holds scales in bf16 where that is exact.
    """
    total = 0
    for each in onnx.load(folder / "model.onnx").graph.initializer:
        if each.name in ("cos_cache", "sin_cache"):
            continue
        array = onnx.numpy_helper.to_array(each)
        is_narrow = each.name.endswith("scales") and not (array.view(np.uint32) & 0xFFFF).any()
        total += array.nbytes // 2 if is_narrow else array.nbytes
    return total


class PliantStream:
    def __init__(self, model: pliant.Model, weight_bytes: int = 0) -> None:
        self._model, self._weight_bytes = model, weight_bytes
        self.state = model.state()

    @property
    def length(self) -> int:
        return self.state.length

    def restart(self) -> None:
        """Takes a new state, so that a prompt's time includes getting the memory of its cache."""
        self.state = self._model.state()

    def truncate(self, length: int) -> None:
        self.state.truncate(length)

    def feed(self, ids: Array, every_position: bool = False) -> Array:
        inputs = step(ids, self.length)
        outputs = self._model.run(inputs, state=self.state, last_position=not every_position)
        return np.asarray(outputs["logits"][0])

    def bytes_read(self) -> int:
        return self._weight_bytes + sum(x.nbytes for x in dict(self.state).values())


class OnnxRuntime:
    def __init__(self, folder: Path, threads: int) -> None:
        self._session = open_session(folder / "model.onnx", threads)
        self._names = [spec.name for spec in self._session.get_outputs()]

    def run(self, inputs: Inputs) -> Inputs:
        return dict(zip(self._names, self._session.run(self._names, inputs), strict=True))

    def bound(self, inputs: Inputs) -> Callable[[], object]:
        """The same call through an I/O binding, which converts and allocates no input or output."""
        binding, outputs = self._session.io_binding(), self.run(inputs)
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        self._bound = inputs, outputs
        return partial(self._session.run_with_iobinding, binding)
