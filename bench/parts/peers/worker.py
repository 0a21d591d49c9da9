"""The process in which one peer runs. contenders.py starts it, and calls its methods."""

import ctypes
import gc
import importlib
import pickle
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from parts.harness.pliant_cli import Array, Inputs
from parts.harness.turns import time_calls
from parts.peers.instruction_sets import Hold

CACHE_LINE = 64
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job:
    """A model, as a peer needs to know it."""

    family: str
    onnx_path: Path
    folder: Path  # For this peer's own form of the model
    repository: str | None
    layers: int
    heads: int
    width: int
    output_count: int
    level: str | None = None  # Of Pliant's, to whose instructions the peer is held
    in_f32: bool = True  # Otherwise the peer may lower the precision, if that is its default.


class Peer(Protocol):
    """Making one imports its libraries, so that no method has to."""

    def prepare(self) -> str:
        """Does in the job's folder what can be done once. May return a remark for the report."""

    def load(self, threads: int) -> None: ...

    def run(self, inputs: Inputs) -> Sequence[Array]: ...

    def bind(self, inputs: Inputs, outputs: Sequence[Array]) -> Callable[[], object]:
        """The cheapest way to repeat a call. It may write to `outputs`, which `run` gave."""


class Channel:
    """Unlike multiprocessing's, makes no copy of an array, which would add to the peak memory."""

    def __init__(self, end: socket.socket) -> None:
        with end:
            self._file = end.makefile("rwb")

    def send(self, value: object) -> None:
        pickle.dump(value, self._file, protocol=5)
        self._file.flush()

    def receive(self) -> Any:  # noqa: ANN401
        return pickle.load(self._file)


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as Pliant's tensors do."""
    block = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


def memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


class Worker:
    _peer: Peer
    _call: Callable[[], object]
    _hold: Hold | None

    def open(self, module: str, kind: str, job: Job) -> int:
        """Returns the resident size before any model is loaded."""
        self._hold = Hold(job.level) if job.level else None
        self._peer = getattr(importlib.import_module(f"parts.peers.{module}"), kind)(job)
        return memory_bytes("VmRSS")

    def prepare(self) -> str:
        return self._peer.prepare()

    def first_result(self, threads: int, inputs: Inputs) -> float:
        start = time.perf_counter()
        self._peer.load(threads)
        self._peer.run(inputs)
        return 1e3 * (time.perf_counter() - start)

    def enter(self, inputs: Inputs) -> Sequence[Array]:
        """Returns the outputs of the call that `turn` will repeat."""
        self._call = lambda: None  # Frees the last cell's tensors.
        for name in inputs:
            inputs[name] = aligned(inputs[name])
        outputs = self._peer.run(inputs)
        self._call = self._peer.bind(inputs, outputs)
        self._call()
        return outputs

    def turn(self, seconds: float, warm_up: float) -> list[float]:
        gc.disable()
        if warm_up:
            time_calls(self._call, warm_up)
        answers = self._hold and self._hold.answers()
        times = time_calls(self._call, seconds)
        gc.enable()
        if self._hold and self._hold.answers() != answers:
            raise RuntimeError("it asks CPUID in its calls, so holding it to a level slows it down")
        return [1e3 * each for each in times]

    def peak_bytes(self) -> int:
        return memory_bytes("VmHWM")


def main() -> None:
    # A stopped process would never see its channel close.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    channel, worker = Channel(socket.socket(fileno=int(sys.argv[1]))), Worker()
    while True:
        method, arguments = channel.receive()
        try:
            channel.send((getattr(worker, method)(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            channel.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
