"""Finds the libraries that NVIDIA's packages install, where the system's loader does not look."""

import importlib.util
import os
import sys
from pathlib import Path

# CUDA 13's packages share one folder. Before that, each had its own.
_CUBLAS_FOLDERS = ("cu13/lib", "cublas/lib")


def library_folders() -> list[Path]:
    """Those that may hold cuBLASLt. It imports nothing, and loads no library."""
    if "nvidia" in sys.modules:
        roots = getattr(sys.modules["nvidia"], "__path__", [])
    else:
        roots = (
            getattr(importlib.util.find_spec("nvidia"), "submodule_search_locations", None) or []
        )
    folders = [Path(root, name).absolute() for root in roots for name in _CUBLAS_FOLDERS]
    # Path.is_dir would raise for a folder that this user may not search.
    return [folder for folder in folders if os.path.isdir(folder)]  # noqa: PTH112
