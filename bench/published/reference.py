"""A file as ONNX Runtime runs it, which gives the expected outputs and the states to feed back."""

from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
import onnxruntime
from onnx import TensorProto, helper

from parts.harness.paths import existing
from parts.harness.pliant_cli import Array, Inputs


def fetched(path: Path) -> Path:
    return existing(path, "published.fetch and published.export")


def with_precise_spectra(path: Path) -> bytes | None:
    """The model with each STFT in f64, if it has one.

    In f32, ONNX Runtime's transform of 400 points is over 100 times further from the exact one
    than Pliant's, and the logarithm of a quiet band shows that.
    """
    model = onnx.load(path)
    if all(node.op_type != "STFT" for node in model.graph.node):
        return None
    nodes = []
    for node in model.graph.node:
        if node.op_type != "STFT":
            nodes.append(node)
            continue
        result, node.output[0] = node.output[0], f"{node.output[0]} in f64"
        for position in 0, 2:  # The signal and the window
            if position < len(node.input) and (name := node.input[position]):
                node.input[position] = wide = f"{result} operand {position}"
                nodes.append(helper.make_node("Cast", [name], [wide], to=TensorProto.DOUBLE))
        nodes += [node, helper.make_node("Cast", node.output, [result], to=TensorProto.FLOAT)]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


class Reference:
    def __init__(
        self, folder: Path, name: str, *, optimized: bool = True, variant: bytes | None = None
    ) -> None:
        """`variant` is a serialised model to run in place of the file's."""
        self.folder, self.name, self.path = folder, name, fetched(folder / f"{name}.onnx")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # Many files declare shapes that their outputs do not have.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(
            variant or with_precise_spectra(self.path) or self.path,
            options,
            providers=["CPUExecutionProvider"],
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
