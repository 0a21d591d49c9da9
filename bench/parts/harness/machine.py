"""The machine's CPUs, and its FMA peak and bandwidth as `pliant-benchmarks` measures them."""

import json
import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Limit(NamedTuple):
    benchmark: str
    title: str
    unit: str


LIMITS = {
    "encoder": Limit("FmaPeak", "FMA peak", "GFLOP/s"),
    "decoder": Limit("ReadBandwidth", "read bandwidth", "GB/s"),
    "chain": Limit("CopyBandwidth", "copy bandwidth", "GB/s"),  # Counts reading and writing.
}


def cpu_info() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def cpu_name() -> str:
    """With the family and model, because a virtual machine's name may say little."""
    info = cpu_info()
    numbers = "".join(f", {key} {info[key]}" for key in ("cpu family", "model") if key in info)
    return info.get("model name", platform.machine()) + numbers.replace("cpu ", "")


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def require_cpus(threads: Sequence[int]) -> None:
    if max(threads) > cpu_count():
        raise SystemExit(f"error: --threads may not exceed this process's {cpu_count()} CPUs")


def measure(program: Path, limit: Limit, threads: Sequence[int], level: str) -> dict[int, float]:
    """By thread count. The FMA peak is that of the CPU level."""
    flags = [f"--benchmark_filter=^Machine/{limit.benchmark}/", "--benchmark_format=json"]
    flags += [f"--cpu={level}", f"--threads={','.join(map(str, threads))}"]
    done = subprocess.run([program, *flags], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"error: {program} ended with status {done.returncode}\n{done.stderr}")
    rates = {each["name"]: each[limit.unit] for each in json.loads(done.stdout)["benchmarks"]}
    return {count: rates[f"Machine/{limit.benchmark}/threads:{count}"] for count in threads}
