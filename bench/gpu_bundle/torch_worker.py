"""Checks and times one recorded call in PyTorch, as timing.cc does in Pliant.

It reads the requests `prepare FORM` and `time FORM`, and answers each with a line of JSON.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .torch_models import Inputs, Weights, bert, llama

Form = Callable[[], Tensor]


def read_arrays(folder: Path, device: str) -> Inputs:
    return {path.stem: torch.from_numpy(np.load(path)).to(device) for path in folder.glob("*.npy")}


def capture(form: Form) -> Form:
    """A replay reads the inputs where they are, so it does not pay for copying new ones in."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # Libraries must allocate their workspaces before the capture.
        for _ in range(3):
            form()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        result = form()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class Peer:
    def __init__(self, model: Path, call: str, device: str, tolerance: float) -> None:
        folder = model / "calls" / call
        self._is_cuda = device == "cuda"
        self._tolerance = tolerance
        self._inputs = read_arrays(folder, device)
        self._expected = self._inputs.pop("expected").float()
        self._is_token = self._inputs["attention_mask"][:, -self._expected.shape[1] :] != 0
        weights = Weights(model, device)
        if prompt := read_arrays(folder / "prompt", device):
            self._call = llama(weights, prompt)
        else:
            self._call = bert(weights, has_padding=not self._is_token.all())
        self._forms: dict[str, Form] = {}

    def prepare(self, name: str) -> dict[str, Any]:
        if name != "graph":
            call = self._call
            if name == "compile":
                call = torch.compile(call, dynamic=False, fullgraph=True)

            def form() -> Tensor:
                return call(self._inputs)
        elif not self._is_cuda:
            raise RuntimeError("a CUDA graph needs a GPU")
        elif "compile" not in self._forms:
            raise RuntimeError("torch.compile did not work")
        else:
            form = capture(self._forms["compile"])
        self._check(form())
        self._forms[name] = form
        return {}

    def time(self, name: str, seconds: float) -> dict[str, Any]:
        form = self._forms[name]
        self._run_for(form, seconds / 5)
        samples = self._run_for(form, seconds)
        return {
            "seconds": statistics.median(samples),
            "least_seconds": min(samples),
            "runs": len(samples),
            "row_error": self._check(form()),
            "version": torch.__version__,
        }

    def _run_for(self, form: Form, seconds: float) -> list[float]:
        wait = torch.cuda.current_stream().synchronize if self._is_cuda else lambda: None
        samples: list[float] = []
        end = time.perf_counter() + seconds
        while not samples or time.perf_counter() < end:
            start = time.perf_counter()
            form()
            wait()
            samples.append(time.perf_counter() - start)
        return samples

    def _check(self, result: Tensor) -> float:
        rows = (result.float() - self._expected).norm(dim=-1) / self._expected.norm(dim=-1)
        error = float(rows[self._is_token].max())
        if not error <= self._tolerance:
            raise RuntimeError(f"a row differs from Pliant's on the CPU by {error:.3g} of its RMS")
        return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("call")
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("seconds", type=float)
    parser.add_argument("tolerance", type=float)
    options = parser.parse_args()
    # Whatever PyTorch or its compilers print must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"version {torch.__version__} cannot use the GPU")

    torch.set_num_threads(1)  # Many workers share the host's CPUs.
    with torch.inference_mode():
        peer = Peer(options.model, options.call, options.device, options.tolerance)
        for line in sys.stdin:
            verb, form = line.split()
            try:
                reply = (
                    peer.prepare(form) if verb == "prepare" else peer.time(form, options.seconds)
                )
            except Exception as error:  # The other forms may still work.
                reply = {"error": " ".join(str(error).split())[:400] or repr(error)}
            print(json.dumps(reply), file=answers, flush=True)


if __name__ == "__main__":
    main()
