"""The machine's FMA peak and memory bandwidth, as `pliant-benchmarks` measures them."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Limit(NamedTuple):
    benchmark: str
    title: str
    unit: str


BY_FAMILY = {
    "encoder": Limit("FmaPeak", "FMA peak", "GFLOP/s"),
    "decoder": Limit("ReadBandwidth", "read bandwidth", "GB/s"),
    "chain": Limit("CopyBandwidth", "copy bandwidth", "GB/s"),  # Counts reading and writing.
}


def measure(program: Path, limit: Limit, threads: Sequence[int], level: str) -> dict[int, float]:
    """By thread count. The FMA peak is that of the CPU level."""
    flags = [f"--benchmark_filter=^Machine/{limit.benchmark}/", "--benchmark_format=json"]
    flags += [f"--cpu={level}", f"--threads={','.join(map(str, threads))}"]
    done = subprocess.run([program, *flags], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"error: {program} ended with status {done.returncode}\n{done.stderr}")
    rates = {each["name"]: each[limit.unit] for each in json.loads(done.stdout)["benchmarks"]}
    return {count: rates[f"Machine/{limit.benchmark}/threads:{count}"] for count in threads}
