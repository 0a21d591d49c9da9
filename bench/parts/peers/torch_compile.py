"""torch.compile(dynamic=True) as a peer, on the Hugging Face model that the ONNX file came from."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch._inductor.compile_fx
import transformers.modeling_utils  # noqa: F401 (imported lazily otherwise, on the clock)

from parts.harness.pliant_cli import Array, Inputs
from parts.models import recipes
from parts.peers.worker import Job

RECIPES = {
    "encoder": recipes.encoder,
    "decoder": recipes.decoder,
    "image": recipes.image_classifier,
}


class TorchCompile:
    def __init__(self, job: Job) -> None:
        if job.repository is None:
            raise NotImplementedError("this workload has no PyTorch model")
        self._recipe = partial(RECIPES[job.family], job.repository)
        self._output_count = job.output_count
        torch._inductor.config.freezing = True  # Packs the weights, as the others do.

    def prepare(self) -> str:
        self._recipe()  # Downloads the weights.
        return ""

    def load(self, threads: int) -> None:
        torch.set_num_threads(threads)
        recipe, count = self._recipe(), self._output_count
        self._names = list(recipe.inputs)
        recipe.model.eval()
        self._compiled = torch.compile(lambda *inputs: recipe.call(*inputs)[:count], dynamic=True)

    def run(self, inputs: Inputs) -> Sequence[Array]:
        return [output.numpy() for output in self.bind(inputs, [])()]

    def bind(
        self, inputs: Inputs, outputs: Sequence[Array]
    ) -> Callable[[], Sequence[torch.Tensor]]:
        tensors = [torch.from_numpy(inputs[name]) for name in self._names]
        return partial(torch.inference_mode()(self._compiled), *tensors)
