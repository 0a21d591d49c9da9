"""Pliant and its peers behind one interface. None of them runs outside a call to it."""

import hashlib
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from parts.harness.pliant_cli import Array, CompiledModel, Inputs, input_flags
from parts.peers.worker import Channel, Job

HERE = Path(__file__).resolve().parent

# The libraries' usage reports are off, and Inductor leaves no pool of processes behind.
PEER_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class Adapter(NamedTuple):
    module: str
    kind: str  # A worker.Peer
    packages: tuple[str, ...]


ADAPTERS = {
    "ort": Adapter("onnx_runtime", "OnnxRuntime", ("onnxruntime",)),
    "ort-optimizer": Adapter("onnx_runtime", "WithOptimizer", ("onnxruntime", "onnxscript")),
    "openvino": Adapter("open_vino", "OpenVino", ("openvino",)),
    "torch": Adapter("torch_compile", "TorchCompile", ("torch", "transformers")),
}


class PeerError(Exception):
    """A peer cannot run a model or a cell. The comparison goes on without it."""


class Contender(Protocol):
    def first_result(self, inputs: Inputs) -> float:
        """The ms that a new process takes to load the model and make one call."""

    def enter(self, inputs: Inputs) -> Sequence[Array]:
        """Sets the inputs of later turns, and returns their outputs. Follows `first_result`."""

    def turn(self, seconds: float, warm_up: float) -> list[float]:
        """The ms of each call in `seconds`, after `warm_up` seconds of others."""

    def memory(self) -> tuple[int, int | None]:
        """The peak resident bytes so far, and how many of them were there before the model."""

    def close(self) -> None: ...


def read_into_page_cache(paths: Sequence[Path]) -> None:
    block = bytearray(1 << 20)
    for path in filter(Path.is_file, paths):
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass


class Pliant:
    """Each turn is one `pliant bench`, which makes an untimed call even without a warm-up."""

    def __init__(self, model: CompiledModel, threads: int) -> None:
        self._model, self._threads = model, threads
        self._folder = tempfile.TemporaryDirectory()
        self._inputs: list[str] = []
        self._peak = 0

    def _bench(self, *flags: str) -> dict[str, Any]:
        report = self._model.bench(*self._inputs, f"--threads={self._threads}", *flags)
        self._peak = max(self._peak, report["peak_resident_bytes"])
        return report

    def first_result(self, inputs: Inputs) -> float:
        self._inputs = input_flags(inputs, Path(self._folder.name))
        read_into_page_cache([self._model.path])
        report = self._bench("--runs=1", "--warm-up=0")
        return float(report["load_ms"] + report["first_call_ms"])

    def enter(self, inputs: Inputs) -> Sequence[Array]:
        self._inputs = input_flags(inputs, Path(self._folder.name))
        return self._model.run(inputs, self._threads)

    def turn(self, seconds: float, warm_up: float) -> list[float]:
        flags = [f"--seconds={seconds}", "--samples"] + ([] if warm_up else ["--warm-up=0"])
        return list(self._bench(*flags)["results"][0]["samples_ms"])

    def memory(self) -> tuple[int, int | None]:
        return self._peak, None

    def close(self) -> None:
        self._folder.cleanup()


class WorkerProcess:
    """A process of worker.py, stopped between requests so that its idle threads cannot spin."""

    def __init__(self, name: str, job: Job) -> None:
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        environment = os.environ | PEER_ENVIRONMENT
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(job.folder.parent.parent / "inductor")
        search = [str(HERE.parents[1]), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
        with theirs, job.folder.with_suffix(".log").open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "parts.peers.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=environment,
                stdout=log,
                stderr=log,
            )
        try:
            self.idle_bytes: int = self.ask("open", ADAPTERS[name].module, ADAPTERS[name].kind, job)
        except PeerError:
            self.close()
            raise

    def ask(self, method: str, *arguments: object) -> Any:  # noqa: ANN401
        self._process.send_signal(signal.SIGCONT)
        try:
            self._channel.send((method, arguments))
            value, error = self._channel.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise PeerError(f"its process ended with status {self._process.wait()}") from None
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise PeerError(" ".join(error.split())[:200])
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def versions(name: str) -> dict[str, str]:
    try:
        return {package: metadata.version(package) for package in ADAPTERS[name].packages}
    except metadata.PackageNotFoundError as error:
        raise SystemExit(
            f"error: the peer {name} needs {error.name}; "
            "install the script's bench/requirements-*.txt, or leave it out of --peers"
        ) from None


def prepare(name: str, job: Job) -> str:
    """Fills the job's folder unless it is up to date, and returns the peer's note on that."""
    source, record = job.onnx_path.stat(), job.folder / "prepared.json"
    adapter = hashlib.sha256((HERE / f"{ADAPTERS[name].module}.py").read_bytes()).hexdigest()
    stamp = [str(job.onnx_path), source.st_mtime_ns, adapter, versions(name)]
    job.folder.with_suffix(".log").write_text("")
    if record.exists() and (kept := json.loads(record.read_text()))["stamp"] == stamp:
        return str(kept["note"])
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir()
    worker = WorkerProcess(name, job)
    try:
        note = str(worker.ask("prepare"))
    finally:
        worker.close()
    record.write_text(json.dumps({"stamp": stamp, "note": note}))
    return note


class Peer:
    """Needs `prepare` first. The process of the last `first_result` serves the turns."""

    def __init__(self, name: str, job: Job, threads: int) -> None:
        self._name, self._job, self._threads = name, job, threads
        self._worker: WorkerProcess | None = None

    def _started(self) -> WorkerProcess:
        assert self._worker, "first_result starts the process"
        return self._worker

    def first_result(self, inputs: Inputs) -> float:
        self.close()
        self._worker = WorkerProcess(self._name, self._job)
        read_into_page_cache(list(self._job.folder.rglob("*")))
        return float(self._worker.ask("first_result", self._threads, inputs))

    def enter(self, inputs: Inputs) -> Sequence[Array]:
        return list(self._started().ask("enter", inputs))

    def turn(self, seconds: float, warm_up: float) -> list[float]:
        return list(self._started().ask("turn", seconds, warm_up))

    def memory(self) -> tuple[int, int | None]:
        return self._started().ask("peak_bytes"), self._started().idle_bytes

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
