"""Libraries ask importlib.metadata whether onnxruntime is installed. This makes it say yes."""

import importlib.metadata
import os
import sys
from collections.abc import Iterable
from pathlib import Path

_RELEASE = "1.32.0"  # Of ONNX Runtime, whose interface the tests compare with


def version() -> str:
    """That of the distribution named onnxruntime. If there is none, there is from now on."""
    try:
        return importlib.metadata.version("onnxruntime")
    except importlib.metadata.PackageNotFoundError:
        sys.meta_path.append(_DistributionFinder())
        return _RELEASE


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return {
            "METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {_RELEASE}\n"
            "Summary: Pliant in place of ONNX Runtime\n",
            "top_level.txt": "onnxruntime\n",
        }.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class _DistributionFinder(importlib.metadata.DistributionFinder):
    def find_spec(self, *arguments: object, **keywords: object) -> None:
        return None

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterable[importlib.metadata.Distribution]:
        name = context and context.name
        return [_Distribution()] if not name or name.lower() == "onnxruntime" else []
