"""ONNX files that other people publish: fetching them, checking them, and timing some.

With bench/ on PYTHONPATH, run `python -m published.fetch`, `.export`, `.check` or `.speed`.
"""

from pathlib import Path

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "build" / "published"
