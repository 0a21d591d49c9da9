"""What the timing scripts share: their options, their inputs and the way they take turns."""

import argparse
import platform
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import minilm
from agreement import TOLERANCE
from pliant_cli import DEFAULT_PROGRAM, Inputs, call

# Generated ids stay below this, so that they fit even a test model's vocabulary.
ID_LIMIT = 32


def parse_options(description: str | None, default_threads: Sequence[int]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, help="an ONNX file (default: download MiniLM)")
    parser.add_argument(
        "--shapes",
        nargs="+",
        default=["1x32", "1x128"],
        metavar="NxN",
        help="sizes for the dynamic dims, in the order in which the inputs name them",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=default_threads, metavar="N")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of one turn")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    parser.add_argument("--pliant", type=Path, default=DEFAULT_PROGRAM, help="the program")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0 or min(options.threads) < 1:
        parser.error("--rounds, --seconds and --threads must be positive")
    options.model_name = str(options.model or minilm.REPOSITORY)
    options.model = options.model or minilm.model_path()
    return options


def required_inputs(report: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [spec for spec in report["inputs"] if not spec.get("has_default")]


def dims_for(report: Mapping[str, Any], shape: str) -> dict[str, int]:
    """Names the sizes in `shape`, such as 1x32, given the report of `pliant inspect --json`."""
    dims = (dim for spec in required_inputs(report) for dim in spec["dims"])
    names = list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))
    sizes = shape.split("x")
    if len(sizes) != len(names) or not all(size.isdecimal() for size in sizes):
        raise SystemExit(f"error: the shape {shape} must give one size for each of {names}")
    return dict(zip(names, map(int, sizes), strict=True))


def make_inputs(report: Mapping[str, Any], dims: Mapping[str, int]) -> Inputs:
    """Seeded inputs without padding. An input's name tells whether it is a mask or a type id."""
    random = np.random.default_rng(0)
    inputs: Inputs = {}
    for spec in required_inputs(report):
        name, dtype = spec["name"], np.dtype(spec["dtype"])
        shape = [dims.get(dim, dim) for dim in spec["dims"]]
        if "mask" in name or dtype.kind == "b":
            inputs[name] = np.ones(shape, dtype)
        elif dtype.kind == "f":
            inputs[name] = random.uniform(-1, 1, shape).astype(dtype)
        elif "type" in name:
            inputs[name] = np.zeros(shape, dtype)
        else:
            inputs[name] = random.integers(0, ID_LIMIT, shape).astype(dtype)
    return inputs


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each timer's results. Turns alternate, so that noise falls on all alike."""
    names = list(timers)
    results: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(timers[name]())
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return {name: statistics.median(values) for name, values in results.items()}


def cpu_name() -> str:
    """With the family and model, because a virtual machine's name may say little."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    info = {key.strip(): value.strip() for key, _, value in lines}
    numbers = "".join(f", {key} {info[key]}" for key in ("cpu family", "model") if key in info)
    return info.get("model name", platform.machine()) + numbers.replace("cpu ", "")


def print_setting(options: argparse.Namespace, report: Mapping[str, Any]) -> None:
    print(f"- Model: {options.model_name}")
    print(f"- CPU: {cpu_name()} ({report['code'][0]['level']})")
    print(f"- Times: the median of {options.rounds} turns of {options.seconds:g} s, in ms")
    print(f"- {call(options.pliant, '--version').strip()}")


def markdown_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{markdown_table(heading, rows)}")
