"""OpenVINO as a peer: in f32, tuned for latency, with every dim left dynamic."""

from collections.abc import Callable, Sequence

import openvino

from peer_worker import Job
from pliant_cli import Array, Inputs

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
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
        return ""

    def load(self, threads: int) -> None:
        settings = SETTINGS | {"INFERENCE_NUM_THREADS": threads, "CACHE_DIR": str(self._job.folder)}
        model = self._core.compile_model(str(self._job.onnx_path), "CPU", settings)
        used = [model.get_property(f"INFERENCE_{key}") for key in ("NUM_THREADS", "PRECISION_HINT")]
        if used != [threads, openvino.Type.f32]:
            raise RuntimeError(f"it took {used[0]} threads and {used[1]}, not {threads} and f32")
        self._request = model.create_infer_request()

    def run(self, inputs: Inputs) -> Sequence[Array]:
        outputs = self._request.infer(inputs, share_inputs=True, share_outputs=True)
        return list(outputs.to_tuple())

    def bind(self, inputs: Inputs, outputs: Sequence[Array]) -> Callable[[], object]:
        """The request keeps the tensors of `run`, and so needs none converted again."""
        self._shared = inputs
        request = self._request
        return lambda: request.infer(share_inputs=True, share_outputs=True)
