"""What compare.py measures, as it is kept in JSON. Times are in ms."""

import json
import statistics
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any, TypedDict

PLIANT = "pliant"
REFERENCE = "ort"  # Runs in every comparison, and gives the expected outputs.
ONNX_RUNTIMES = (REFERENCE, "ort-optimizer")
TITLES = {
    PLIANT: "Pliant",
    REFERENCE: "ONNX Runtime",
    "ort-optimizer": "ONNX Runtime + optimiser",
    "openvino": "OpenVINO",
    "torch": "torch.compile",
}
PEERS = [name for name in TITLES if name != PLIANT]


class Timing(TypedDict):
    turn_medians: list[float]
    median: float  # Of those
    p99: float  # The least time that 99% of all the calls do not exceed
    calls: int
    difference: float  # From the expected outputs, as a part of an output's greatest value


class Row(TypedDict):
    cell: str
    threads: int
    work: int | None  # Flops or bytes, in a cell that is held against one of the machine's limits
    limit: float | None  # Billions of those a second
    timings: dict[str, Timing]  # By contender. One that failed is absent.


class Start(TypedDict):
    contender: str
    threads: int
    first_results: list[float]  # Each from a new process
    peak_bytes: int
    idle_bytes: int | None  # Of that, what Python and the libraries held before loading


class Result(TypedDict):
    """One workload's part of one run."""

    setting: dict[str, str]
    notes: dict[str, str]  # By contender: what its preparation did to the model
    failures: list[str]
    rows: list[Row]
    starts: list[Start]


def summarize(turns: Sequence[Sequence[float]], difference: float) -> Timing:
    medians = [statistics.median(turn) for turn in turns]
    calls = sorted(time for turn in turns for time in turn)
    return {
        "turn_medians": medians,
        "median": statistics.median(medians),
        "p99": calls[(len(calls) * 99 + 99) // 100 - 1],
        "calls": len(calls),
        "difference": difference,
    }


def speed_up(row: Row, over: Sequence[str]) -> float | None:
    """The least time among the contenders `over`, divided by Pliant's."""
    times = [row["timings"][name]["median"] for name in over if name in row["timings"]]
    return min(times) / row["timings"][PLIANT]["median"] if times else None


def share_of_limit(row: Row) -> float | None:
    if row["work"] is None or row["limit"] is None:
        return None
    return row["work"] / row["timings"][PLIANT]["median"] / 1e6 / row["limit"]


def first_result_share(result: Result, threads: int) -> float | None:
    """Pliant's time to a first result, divided by the lesser of ONNX Runtime's."""
    times = {
        start["contender"]: statistics.median(start["first_results"])
        for start in result["starts"]
        if start["threads"] == threads
    }
    theirs = [times[name] for name in ONNX_RUNTIMES if name in times]
    return times[PLIANT] / min(theirs) if theirs and PLIANT in times else None


def read(path: Path, keys: Set[str], script: str) -> Any:  # noqa: ANN401
    """A list or a dict of records with those keys, as `script` wrote it."""
    try:
        results = json.loads(path.read_text())
        records = results.values() if isinstance(results, dict) else results
        if not all(record.keys() == keys for record in records):
            raise ValueError("it has other keys")
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise SystemExit(f"error: {path} holds no results of {script}: {error}") from None
    return results


def write(path: Path, results: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(results, indent=1))
    partial.replace(path)
