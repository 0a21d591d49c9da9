"""A file as ONNX Runtime runs it, which gives the expected outputs and the states to feed back."""

from collections.abc import Callable, Iterator
from pathlib import Path

import onnxruntime

from pliant_cli import Array, Inputs


def existing(path: Path) -> Path:
    if not path.exists():
        raise SystemExit(f"error: there is no {path}; run published.fetch and published.export")
    return path


class Reference:
    def __init__(
        self, folder: Path, name: str, *, optimized: bool = True, variant: bytes | None = None
    ) -> None:
        """`variant` is a serialised model to run in place of the file's."""
        self.folder, self.name, self.path = folder, name, existing(folder / f"{name}.onnx")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # Many files declare shapes that their outputs do not have.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(
            variant or self.path, options, providers=["CPUExecutionProvider"]
        )
        self.shapes = {spec.name: spec.shape for spec in self._session.get_inputs()}
        self.output_names: list[str] = [spec.name for spec in self._session.get_outputs()]

    def run(self, inputs: Inputs) -> list[Array]:
        return list(self._session.run(None, inputs))

    def inputs(self, *arrays: Array) -> Inputs:
        """Names the arrays after the file's inputs, in order."""
        return dict(zip(self.shapes, arrays, strict=True))

    def sibling(self, name: str) -> "Reference":
        """Another file of the catalogue, such as the stage before this one in a pipeline."""
        return Reference(self.folder, name)


# Makes the inputs of each call with which a file is checked.
Calls = Callable[[Reference], Iterator[Inputs]]
