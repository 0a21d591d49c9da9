"""Drives the `pliant` program from Python."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parts.harness.paths import existing

Array = NDArray[Any]
Inputs = dict[str, Array]


def call(program: Path, *arguments: str | Path) -> str:
    """Returns what the program prints, or exits if it fails. Its errors go to the terminal."""
    command = [existing(program, "scripts/build pliant"), *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"error: pliant {arguments[0]} ended with status {done.returncode}")
    return done.stdout


def input_flags(inputs: Inputs, folder: Path) -> list[str]:
    """Saves the inputs in `folder`, and returns the flags that name them."""
    flags = []
    for position, (name, array) in enumerate(inputs.items()):
        path = folder / f"input_{position}.npy"
        np.save(path, array)
        flags.append(f"--input={name}={path}")
    return flags


@dataclass(frozen=True)
class CompiledModel:
    program: Path
    path: Path

    def inspect(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(call(self.program, "inspect", self.path, "--json"))
        return report

    def run(self, inputs: Inputs, threads: int | None = None) -> list[Array]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags = input_flags(inputs, folder) + ([f"--threads={threads}"] if threads else [])
            call(self.program, "run", self.path, "--output-dir", folder, *flags)
            count = len(list(folder.glob("output_*.npy")))
            return [np.load(folder / f"output_{k}.npy") for k in range(count)]

    def bench(self, *flags: str) -> dict[str, Any]:
        """Times calls in a process that has ended, threads and all, by the time this returns."""
        report: dict[str, Any] = json.loads(
            call(self.program, "bench", self.path, "--json", *flags)
        )
        return report

    def median_ms(self, inputs: Inputs, threads: int, seconds: float) -> float:
        with tempfile.TemporaryDirectory() as name:
            flags = input_flags(inputs, Path(name))
            report = self.bench(*flags, f"--threads={threads}", f"--seconds={seconds}")
        return float(report["results"][0]["median_ms"])


def compile_model(
    program: Path, model: Path, output: Path, flags: Sequence[str] = ()
) -> CompiledModel:
    call(program, "compile", model, "-o", output, *flags)
    return CompiledModel(program, output)
