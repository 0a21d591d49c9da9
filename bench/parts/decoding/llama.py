"""llama.cpp as a peer, through its C API, so that Python adds only microseconds to a call."""

import ctypes
import logging
import os
from pathlib import Path

import llama_cpp as llama  # type: ignore[import-not-found]
import numpy as np

from parts.harness.pliant_cli import Array

logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
llama.llama_backend_init()

F16_BYTES = 2  # The cache's type, by default


def description() -> str:
    features = llama.llama_print_system_info().decode().removeprefix("CPU : ")
    names = [each.split(" = ")[0].strip() for each in features.split("|") if " = " in each]
    return f"llama.cpp of llama-cpp-python {llama.__version__} ({', '.join(names)})"


def quantize_to_q4_0(source: Path, target: Path, pure: bool) -> None:
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
    settings.pure = pure
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(settings)):
        raise SystemExit(f"error: llama.cpp could not quantise {source}")


class LlamaCpp:
    """A model and the cache of one sequence, with room for `longest` tokens."""

    def __init__(self, path: Path, threads: int, longest: int, flash_attention: bool) -> None:
        defaults = llama.llama_model_default_params()
        self._model = llama.llama_model_load_from_file(os.fsencode(path), defaults)
        if not self._model:
            raise SystemExit(f"error: llama.cpp could not load {path}")
        settings = llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = longest
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = (
            llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self._context = llama.llama_init_from_model(self._model, settings)
        if not self._context:
            raise SystemExit(f"error: llama.cpp could not make a context of {longest} tokens")
        self._memory = llama.llama_get_memory(self._context)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))

    def close(self) -> None:
        llama.llama_free(self._context)
        llama.llama_model_free(self._model)

    @property
    def length(self) -> int:
        return int(llama.llama_memory_seq_pos_max(self._memory, 0)) + 1

    def restart(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def truncate(self, length: int) -> None:
        llama.llama_memory_seq_rm(self._memory, 0, length, -1)

    def feed(self, ids: Array, every_position: bool = False) -> Array:
        tokens, wanted = ids.astype(np.int32), np.ones(len(ids), np.int8)
        pointer = tokens.ctypes.data_as(llama.llama_token_p)
        batch = llama.llama_batch_get_one(pointer, len(ids))
        if every_position:
            batch.logits = wanted.ctypes.data_as(ctypes.POINTER(ctypes.c_int8))
        if status := llama.llama_decode(self._context, batch):
            raise SystemExit(f"error: llama_decode returned {status}")
        shape = (len(ids) if every_position else 1, self._vocabulary)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._context), shape)

    def bytes_read(self) -> int:
        """The table of embeddings counts, because it is also the last matmul's weights."""
        model = self._model
        head = llama.llama_model_n_embd(model) // llama.llama_model_n_head(model)
        row = 2 * llama.llama_model_n_layer(model) * llama.llama_model_n_head_kv(model) * head
        return int(llama.llama_model_size(model) + self.length * row * F16_BYTES)
