"""ONNX files that other people publish: fetching them, checking them, and timing some.

With bench/ on PYTHONPATH, run `python -m published.fetch`, `.export`, `.check` or `.speed`.
"""

from parts.harness.paths import BUILD

DEFAULT_FOLDER = BUILD / "published"
