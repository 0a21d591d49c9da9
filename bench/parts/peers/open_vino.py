"""OpenVINO as a peer: in f32 if the job says so, tuned for latency, with every dim dynamic."""

from collections.abc import Callable, Sequence

import openvino

from parts.harness.pliant_cli import Array, Inputs
from parts.peers.worker import Job

IN_F32 = {
    "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 where the CPU has it.
    "KV_CACHE_PRECISION": "f32",
}


class OpenVino:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._core = openvino.Core()
        self._core.get_versions("CPU")  # Loads the plugin, which is a library like the rest.

    def prepare(self) -> str:
        self.load(1)
        return "" if self._job.in_f32 else f"OpenVINO chose {self._precision.get_type_name()}."

    def load(self, threads: int) -> None:
        job = self._job
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "CACHE_DIR": str(job.folder),
            **(IN_F32 if job.in_f32 else {}),
        }
        model = self._core.compile_model(str(job.onnx_path), "CPU", settings)
        if (used := model.get_property("INFERENCE_NUM_THREADS")) != threads:
            raise RuntimeError(f"it took {used} threads, not {threads}")
        self._precision = model.get_property("INFERENCE_PRECISION_HINT")
        if job.in_f32 and self._precision != openvino.Type.f32:
            raise RuntimeError(f"it took {self._precision}, not f32")
        self._request = model.create_infer_request()

    def run(self, inputs: Inputs) -> Sequence[Array]:
        outputs = self._request.infer(inputs, share_inputs=True, share_outputs=True)
        return list(outputs.to_tuple())

    def bind(self, inputs: Inputs, outputs: Sequence[Array]) -> Callable[[], object]:
        """The request keeps the tensors of `run`, and so needs none converted again."""
        self._shared = inputs
        request = self._request
        return lambda: request.infer(share_inputs=True, share_outputs=True)
