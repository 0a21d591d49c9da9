"""ONNX Runtime as a peer, with all its graph optimisations, and with its offline optimiser too."""

import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import onnxruntime

from parts.harness.pliant_cli import Array, Inputs
from parts.peers.worker import Job

PROVIDERS = ["CPUExecutionProvider"]
ATTENTION_OPS = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
MODEL_TYPES = {"encoder": "bert", "decoder": "gpt2"}


def open_session(model: Path | bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    """With the default settings, in which a count of 0 threads means one for each core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Only errors
    return onnxruntime.InferenceSession(model, options, providers=PROVIDERS)


def count_attentions(op_types: Iterable[str]) -> int:
    return sum(op_type in ATTENTION_OPS for op_type in op_types)


class OnnxRuntime:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._optimized = job.folder / "model.onnx"

    def _save_optimized(self, source: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.optimized_model_filepath = str(self._optimized)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "model.data"
        )
        onnxruntime.InferenceSession(source, options, providers=PROVIDERS)

    def prepare(self) -> str:
        self._save_optimized(self._job.onnx_path)
        return ""

    def load(self, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(self._optimized, options, providers=PROVIDERS)

    def run(self, inputs: Inputs) -> Sequence[Array]:
        return list(self._session.run(None, inputs))

    def bind(self, inputs: Inputs, outputs: Sequence[Array]) -> Callable[[], object]:
        self._bound = inputs, outputs
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for spec, array in zip(self._session.get_outputs(), outputs, strict=True):
            binding.bind_output(spec.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return partial(self._session.run_with_iobinding, binding)


class WithOptimizer(OnnxRuntime):
    """The optimisers are imported where they are used, to keep them out of the peak memory."""

    def _fuse_traced(self, path: Path) -> int:
        """Knows the patterns of PyTorch's older exporter. Returns the attentions fused."""
        from onnxruntime.transformers.optimizer import optimize_model

        job = self._job
        model = optimize_model(
            str(job.onnx_path), MODEL_TYPES[job.family], job.heads, job.width, opt_level=0
        )
        model.save_model_to_file(str(path), use_external_data_format=True)
        return count_attentions(node.op_type for node in model.nodes())

    def _fuse_exported(self, path: Path) -> int:
        """Knows those of its default exporter."""
        from onnxscript import ir
        from onnxscript.rewriter.ort_fusions import optimize_for_ort

        model, _ = optimize_for_ort(ir.load(self._job.onnx_path))
        ir.save(model, path, external_data=f"{path.name}.data")
        return count_attentions(node.op_type for node in model.graph)

    def prepare(self) -> str:
        if self._job.family not in MODEL_TYPES:
            raise NotImplementedError("the optimiser is for transformers")
        layers, remarks, best = self._job.layers, [], -1
        for tool, fuse in [
            ("onnxruntime.transformers", self._fuse_traced),
            ("ONNX Script's optimize_for_ort", self._fuse_exported),
        ]:
            with tempfile.TemporaryDirectory(dir=self._job.folder) as folder:
                path = Path(folder) / "fused.onnx"
                try:
                    fused = fuse(path)
                    if fused > best:
                        self._save_optimized(path)
                        best, chosen = fused, tool
                    remarks.append(f"{tool} fused {fused} of {layers} attentions")
                except Exception:
                    traceback.print_exc()
                    remarks.append(f"{tool} gave no valid model")
            if best == layers:
                break
        if best < 0:
            raise RuntimeError(", and ".join(remarks))
        return f"The optimiser is {chosen}: {', and '.join(remarks)}."
