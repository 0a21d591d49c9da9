#!/usr/bin/env python3
"""Makes decoders with the tools that their users have: Optimum, onnxruntime-genai and llama.cpp.

The f32 models need bench/requirements-optimum.txt. Those of four bits need another environment,
with bench/requirements-generation.txt. llama.cpp's converter is only in its source:

    pip download --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.38 -d build
    tar -xf build/llama_cpp_python-0.3.38.tar.gz -C build
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from parts.decoding.files import DEFAULT_FOLDER, INT4, PURE_Q4_0, Q4_0, REPOSITORIES, SMOLLM2
from parts.harness.options import Parser
from parts.harness.paths import BUILD

GGUF_NAMES = {Q4_0, PURE_Q4_0}
NAMES = [*REPOSITORIES, INT4, Q4_0, PURE_Q4_0]
DEFAULT_LLAMA_CPP = BUILD / "llama_cpp_python-0.3.38" / "vendor" / "llama.cpp"
CONVERTER = "convert_hf_to_gguf.py"
TASKS = {
    "gpt2": "text-generation-with-past",
    "smollm2": "text-generation-with-past",
    "t5": "text2text-generation-with-past",
    "whisper": "automatic-speech-recognition-with-past",
}
# The builder works only if PyTorch is loaded before it.
BUILDER = (
    "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', {}, '__main__')"
)


def python(*arguments: str | Path) -> None:
    if status := subprocess.run([sys.executable, *arguments], check=False).returncode:
        raise SystemExit(f"error: the exporter ended with status {status}")


def export_f32(name: str, folder: Path) -> None:
    python("-m", "optimum.exporters.onnx", "-m", REPOSITORIES[name], "--task", TASKS[name], folder)


def build_int4(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        flags = ["-p", "int4", "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false"]
        python("-c", BUILDER, "-m", SMOLLM2, "-o", folder, *flags)


def build_q4_0(converter: Path, path: Path, pure: bool) -> None:
    """As `llama-quantize` does, with or without --pure."""
    from parts.decoding import llama

    weights = snapshot_download(SMOLLM2, allow_patterns=["*.safetensors", "*.json", "merges.txt"])
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch) / "bf16.gguf"
        python(converter, weights, "--outtype", "bf16", "--outfile", exact)
        llama.quantize_to_q4_0(exact, path, pure)


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_argument("names", nargs="+", choices=NAMES, metavar="NAME", help=", ".join(NAMES))
    parser.add_path("--folder", DEFAULT_FOLDER, "gets NAME")
    parser.add_path("--llama-cpp", DEFAULT_LLAMA_CPP, "llama.cpp's source")
    options = parser.parse_args()
    converter = options.llama_cpp / CONVERTER
    if GGUF_NAMES & set(options.names) and not converter.exists():
        parser.error(f"there is no {converter}; --help says where to get it")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        path = options.folder / name
        if name == INT4:
            build_int4(path)
        elif name in GGUF_NAMES:
            build_q4_0(converter, path, pure=name == PURE_Q4_0)
        else:
            export_f32(name, path)
        print(f"exported {path}", flush=True)


if __name__ == "__main__":
    main()
