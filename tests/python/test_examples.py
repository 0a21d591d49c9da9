"""The examples, on pretrained models that they download."""

import runpy
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

import graphs

EMBED = graphs.ROOT / "examples" / "sentence_embedding" / "embed.py"
GENERATE = graphs.ROOT / "examples" / "text_generation" / "generate.py"


def output_of(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


def test_sentence_embedding():
    query, best, *others = output_of(EMBED).splitlines()
    assert "boat" in query
    assert "ferry" in best
    assert float(best.split()[0]) > max(float(line.split()[0]) for line in others) + 0.2

    embedder = runpy.run_path(str(EMBED))["Embedder"]()
    alone, padded = embedder.embed(["A cat."]), embedder.embed(["A cat.", "word " * 600])
    np.testing.assert_allclose(padded[0], alone[0], atol=1e-5)


@pytest.fixture
def gpt2():
    folder = graphs.ROOT / "build" / "models" / "gpt2"
    if not (folder / "tokenizer.json").exists():
        python = graphs.ROOT / "build" / "torch-env" / "bin" / "python"
        if not python.exists():
            pytest.skip("exporting GPT-2 needs PyTorch, which scripts/torch-env installs")
        subprocess.run([python, graphs.ROOT / "bench" / "export_models.py", "gpt2"], check=True)
    return folder


def test_text_generation_matches_onnx_runtime_without_a_cache(gpt2):
    prompt, count = "Once upon a time", 12
    tokenizer = Tokenizer.from_file(gpt2 / "tokenizer.json").compile()
    session = onnxruntime.InferenceSession(gpt2 / "model.onnx")
    no_past = {
        arg.name: np.zeros((1, arg.shape[1], 0, arg.shape[3]), np.float32)
        for arg in session.get_inputs()
        if arg.name.startswith("past")
    }
    ids = list(tokenizer.encode(prompt).ids)
    for _ in range(count):
        feed = {"input_ids": [ids], "attention_mask": [[1] * len(ids)]}
        feed["position_ids"] = [list(range(len(ids)))]
        ids.append(int(session.run(["logits"], feed | no_past)[0][0, -1].argmax()))
    assert output_of(GENERATE, gpt2, prompt, f"--tokens={count}") == tokenizer.decode(ids) + "\n"
