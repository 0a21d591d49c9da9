"""A text encoder behind Ray Serve, with replicas and request batching.

serve run embedder:build model=minilm.onnx replicas=2
"""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import pliant


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


def _is_token_list(ids: object) -> bool:
    return (
        isinstance(ids, list) and bool(ids) and all(type(i) is int and 0 <= i < 2**31 for i in ids)
    )


class Embedder:
    """Answers {"input_ids": [...]} with each of the model's outputs for those tokens."""

    def __init__(self, model: str) -> None:
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
        # An ONNX file is compiled into the cache, and all replicas on a machine map that entry.
        self._model = pliant.load(model, threads=max(1, int(cpus)))
        self._length = {spec.name: spec for spec in self._model.inputs}["input_ids"].shape[1]

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            ids = (await request.json())["input_ids"]
        except (ValueError, KeyError, TypeError):
            ids = None
        if not _is_token_list(ids):
            return _error(400, 'the body must be JSON such as {"input_ids": [101, 7592, 102]}')
        try:  # Before a request that is too long has its whole batch padded
            self._model.preview({spec.name: (1, len(ids)) for spec in self._model.inputs})
        except pliant.InvalidArgumentError as error:
            return _error(400, str(error))
        response: JSONResponse = await self._batched(ids)
        return response

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.005)  # type: ignore[untyped-decorator]
    async def _batched(self, requests: list[list[int]]) -> list[JSONResponse]:
        # Pliant releases the GIL, so the replica goes on accepting requests meanwhile.
        return await asyncio.to_thread(self._answer, requests)

    def _answer(self, requests: list[list[int]]) -> list[JSONResponse]:
        try:
            outputs = self._model.run(self._padded(requests))
        except (pliant.InvalidArgumentError, pliant.ResourceExhaustedError) as error:
            if len(requests) == 1:
                return [_error(400 if isinstance(error, ValueError) else 503, str(error))]
            # One of them has, say, a token outside the vocabulary. The others must not suffer.
            return [self._answer([ids])[0] for ids in requests]
        headers = {"x-batch-size": str(len(requests)), "x-replica-pid": str(os.getpid())}
        return [
            JSONResponse(self._cut(outputs, row, len(ids)), headers=headers)
            for row, ids in enumerate(requests)
        ]

    def _padded(self, requests: list[list[int]]) -> dict[str, Any]:
        ids = np.zeros((len(requests), max(map(len, requests))), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(requests):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask}
        if any(spec.name == "token_type_ids" for spec in self._model.inputs):
            inputs["token_type_ids"] = np.zeros_like(ids)
        return inputs

    def _cut(self, outputs: Mapping[str, Any], row: int, length: int) -> dict[str, Any]:
        """One request's part of each output, without the padding."""
        parts = {}
        for spec in self._model.outputs:
            keep = [slice(length if dim == self._length else None) for dim in spec.shape[1:]]
            parts[spec.name] = outputs[spec.name][row, *keep].tolist()
        return parts


def build(arguments: Mapping[str, Any]) -> Any:  # noqa: ANN401
    """Takes `model`, an ONNX or .pliant file, the number of `replicas`, and the `cpus` of each."""
    deployment = serve.deployment(
        Embedder,
        num_replicas=int(arguments.get("replicas", 2)),
        ray_actor_options={"num_cpus": float(arguments.get("cpus", 1))},
        max_ongoing_requests=32,  # Two batches. Serve's default would never fill one.
    )
    return deployment.bind(str(Path(arguments["model"]).absolute()))
