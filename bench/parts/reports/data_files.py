"""Writes a comparison's results as CSV files. Each function gives a heading, and then its rows."""

import csv
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from parts.harness import machine
from parts.models.workloads import WORKLOADS
from parts.reports import results, targets
from parts.reports.results import ONNX_RUNTIMES, PEERS, PLIANT, TITLES, Result

Run = Mapping[str, Result]  # By workload
Table = Iterator[Sequence[object]]


def figure(value: float) -> str:
    """With three significant digits, and no exponent."""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1e-4 else f"{value:.6f}"


def goals(run: Run) -> Table:
    yield targets.HEADING
    yield from (target.cells() for target in targets.all_targets(run))


def times(run: Run) -> Table:
    heading = ["Work", "Cell", "Threads", *(f"{title} ms" for title in TITLES.values())]
    heading += ["Speed-up over ONNX Runtime", "Speed-up over the fastest peer"]
    yield [*heading, "Limit", "Measured limit", "Unit of the limit", "Share of the limit"]
    for name, result in run.items():
        workload = WORKLOADS[name]
        for row in sorted(result["rows"], key=lambda row: row["threads"]):
            timings, against_limit = row["timings"], [""] * 4
            ms = [figure(timings[each]["median"]) if each in timings else "" for each in TITLES]
            ratios = [f"{results.speed_up(row, over):.2f}" for over in (ONNX_RUNTIMES, PEERS)]
            if row["limit"] and (share := results.share_of_limit(row)):
                limit = machine.LIMITS[workload.family]
                against_limit = [limit.title, figure(row["limit"]), limit.unit, f"{share:.0%}"]
            yield [workload.title, row["cell"], row["threads"], *ms, *ratios, *against_limit]


def tails(run: Run) -> Table:
    yield [
        "Work",
        "Cell",
        "Threads",
        "Contender",
        "p99 ms",
        "Calls",
        "Difference from ONNX Runtime",
    ]
    for name, result in run.items():
        for row in result["rows"]:
            for who, timing in row["timings"].items():
                where = [WORKLOADS[name].title, row["cell"], row["threads"], TITLES[who]]
                difference = f"{timing['difference']:.1e}" if who == PLIANT else ""
                yield [*where, figure(timing["p99"]), timing["calls"], difference]


def starts(run: Run) -> Table:
    heading = ["Work", "Threads", "Contender", "First result ms", "Processes"]
    yield [*heading, "Peak MB", "MB before the load"]
    for name, result in run.items():
        for start in result["starts"]:
            where = [WORKLOADS[name].title, start["threads"], TITLES[start["contender"]]]
            ms, sizes = start["first_results"], (start["peak_bytes"], start["idle_bytes"])
            megabytes = [f"{size / 1e6:.0f}" if size else "" for size in sizes]
            yield [*where, figure(statistics.median(ms)), len(ms), *megabytes]


def setting(run: Run) -> Table:
    """Names the workloads where they differ, as they do if one was run again."""
    yield ["Setting", "Value"]
    users: dict[str, dict[str, list[str]]] = {}
    for name, result in run.items():
        for key, value in result["setting"].items():
            users.setdefault(key, {}).setdefault(value, []).append(name)
    for key, values in users.items():
        for value, names in values.items():
            yield [key, value + (f" ({', '.join(names)})" if len(values) > 1 else "")]
    for name, result in run.items():
        for remark in [*filter(None, result["notes"].values()), *result["failures"]]:
            yield [f"Note on {WORKLOADS[name].title}", remark]


def write(unordered: Run, folder: Path) -> None:
    run = {name: unordered[name] for name in WORKLOADS if name in unordered}
    tables = {
        "targets": goals,
        "times": times,
        "tails": tails,
        "starts": starts,
        "setting": setting,
    }
    for name, table in tables.items():
        with (folder / f"compare-{name}.csv").open("w", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(table(run))
