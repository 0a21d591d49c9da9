"""The decoders that export_decoders.py makes, and where their files go."""

from pathlib import Path

from parts.harness.paths import BUILD, existing
from parts.models import pretrained

DEFAULT_FOLDER = BUILD / "decoders"
SMOLLM2 = pretrained.REPOSITORIES["smollm2"]

# Optimum exports each in f32, to a folder of that name.
REPOSITORIES = {
    "gpt2": pretrained.REPOSITORIES["gpt2"],
    "smollm2": SMOLLM2,
    "t5": pretrained.REPOSITORIES["t5"],
    "whisper": "openai/whisper-tiny",
}
# SmolLM2 with weights of four bits.
INT4 = "smollm2-int4"  # A folder, by onnxruntime-genai's builder
Q4_0 = "smollm2-q4_0.gguf"  # llama.cpp's default, in which the table of embeddings has eight bits
PURE_Q4_0 = "smollm2-q4_0-pure.gguf"  # That table has four too, as in the builder's file.


def exported(path: Path, name: str) -> Path:
    return existing(path, f"bench/export_decoders.py {name}")
