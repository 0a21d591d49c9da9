"""SmolLM2's perplexity on public text, in each engine, and how far its predictions are from f32."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import torch
import transformers

import pliant
from parts.decoding.engines import OnnxRuntime, PliantStream, Stream, empty_cache, step
from parts.decoding.files import SMOLLM2
from parts.harness.pliant_cli import Array
from parts.harness.printing import print_table, say
from parts.models import sentences

WINDOW = 512
REFERENCE = "PyTorch, f32"
HEADING = ["Engine", "Perplexity", "Over f32", "KL divergence from f32", "Same top token as f32"]

Predict = Callable[[Array], Array]  # From a window's tokens to a row of logits for each


def windows(options: argparse.Namespace) -> Array:
    """[count, WINDOW], spread evenly over the text."""
    text = options.text.read_text() if options.text else " ".join(sentences.from_fortunes())
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    ids = np.array(tokenizer(text, verbose=False).input_ids, np.int64)
    whole = len(ids) // WINDOW
    if whole < options.windows:
        raise SystemExit(f"error: the text has {whole} windows of {WINDOW} tokens; lower --windows")
    starts = np.arange(options.windows) * whole // options.windows * WINDOW
    return np.array([ids[start : start + WINDOW] for start in starts])


def from_start(stream: Stream, ids: Array) -> Array:
    stream.restart()
    return stream.feed(ids, every_position=True)


def engines(options: argparse.Namespace, stack: ExitStack) -> Iterator[tuple[str, Predict]]:
    threads = max(options.threads)
    torch.set_num_threads(threads)
    exact = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    exact.requires_grad_(False)
    yield REFERENCE, lambda ids: exact(torch.tensor(ids[None])).logits[0].numpy()

    model = pliant.compile(options.int4 / "model.onnx", threads=threads)
    yield "Pliant, int4", partial(from_start, PliantStream(model))
    if "onnxruntime" in options.peers:
        session, cache = OnnxRuntime(options.int4, threads), empty_cache(options.int4)
        yield "ONNX Runtime, int4", lambda ids: session.run(step(ids, 0) | cache)["logits"][0]
    if "llama.cpp" in options.peers:
        from parts.decoding.llama import LlamaCpp

        peer = LlamaCpp(options.gguf, threads, WINDOW, flash_attention=True)
        yield (
            f"llama.cpp, {options.gguf.name}",
            partial(from_start, stack.enter_context(closing(peer))),
        )


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def scores(got: Array, want: Array, following: Array) -> Array:
    """Means over a window: the loss, the divergence, and whether the top tokens are the same."""
    loss = -got[np.arange(len(following)), following]
    divergence = (np.exp(want) * (want - got)).sum(axis=1)
    same = got.argmax(axis=1) == want.argmax(axis=1)
    return np.array([loss.mean(), divergence.mean(), same.mean()])


def report(options: argparse.Namespace) -> None:
    text = windows(options)
    with ExitStack() as stack:
        predictors = dict(engines(options, stack))
        means = {name: np.zeros(3) for name in predictors}
        for number, ids in enumerate(text, 1):
            say(f"Perplexity: window {number} of {len(text)}")
            found = {name: log_softmax(run(ids)[:-1]) for name, run in predictors.items()}
            for name, got in found.items():
                means[name] += scores(got, found[REFERENCE], ids[1:]) / len(text)

    source = sentences.source(options.text)
    print(f"\nPerplexity on {len(text)} windows of {WINDOW} tokens, from {source}:")
    rows = []
    for name, (loss, divergence, same) in means.items():
        excess = np.exp(loss - means[REFERENCE][0]) - 1
        rows.append(
            [name, f"{np.exp(loss):.2f}", f"{excess:+.1%}", f"{divergence:.3f}", f"{same:.1%}"]
        )
    print_table(HEADING, rows)
