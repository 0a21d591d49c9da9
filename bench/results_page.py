"""Writes the Markdown page of a comparison's results."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence

import experiment
import machine_limits
import results
import targets
from results import ONNX_RUNTIMES, PEERS, PLIANT, TITLES, Result, Row, Start, Timing
from workloads import WORKLOADS

INTRODUCTION = """\
# Results

`bench/compare.py` writes this page, and [Performance](performance.md) gives the method. All figures
are f32, and times are in ms. A speed-up is a peer's median time divided by Pliant's. In a speed-up,
ONNX Runtime is the better in that cell of the runs with and without its offline optimiser.

| Cell | Input |
| --- | --- |
| `BxN` | A batch of B texts of N tokens, without padding, or one image of that height and width |
| `prompt128`, `pastN` | A prompt of 128 tokens; one token after N others |
| `in-cache`, `out-of-cache` | 128 rows of 768 (0.4 MB); 32,768 rows (101 MB) |"""

TAILS = """\
The 99th percentile of all timed calls, with their number in brackets. Below 100 calls it is simply
the slowest call, and says little. The last column is the greatest difference of Pliant's outputs
from ONNX Runtime's, as a part of that output's greatest value."""

STARTS = """\
The time to a first result is from the start of loading a compiled or optimised file that is in the
page cache, with the libraries already imported, to the outputs of the model's first cell. It is a
median, over the number of new processes in brackets. torch.compile has no such file: its time
includes tracing, and compiling too unless Inductor's cache is warm.

Peak memory is the greatest resident size over all the cells, mapped files included. A peer has
one process for all of them, and Pliant a new one for each turn. In brackets is
what Python and the peer's libraries held before the model was loaded. The empty call shows the same
for the `pliant` program, which holds the compiler too."""

FLOOR = """\
One Relu of one element, which shows what each time above includes besides the work: for the peers,
a call from Python with its tensors already bound."""


def figure(value: float | None) -> str:
    """With three significant digits, and no exponent."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1e-4 else f"{value:.6f}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty."""
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    kept, *body = zip(*columns, strict=True)
    return experiment.markdown_table(kept, body)


def timings_in(row: Row) -> list[Timing | None]:
    return [row["timings"].get(name) for name in TITLES]


def workload_section(name: str, result: Result) -> Iterator[str]:
    workload = WORKLOADS[name]
    limit = machine_limits.BY_FAMILY.get(workload.family)
    heading = ["Cell", "Threads", *TITLES.values()]
    heading += [
        "Speed-up over ONNX Runtime",
        "over the fastest peer",
        f"Share of {limit and limit.title}",
    ]
    rows = []
    for row in sorted(result["rows"], key=lambda row: row["threads"]):
        times = [figure(timing["median"]) if timing else "" for timing in timings_in(row)]
        ratios = [f"{results.speed_up(row, over):.2f}" for over in (ONNX_RUNTIMES, PEERS)]
        share = results.share_of_limit(row)
        percent = "" if share is None else f"{share:.0%}"
        rows.append([row["cell"], str(row["threads"]), *times, *ratios, percent])
    yield f"### {workload.title}"
    if workload.family == "floor":
        yield FLOOR
    yield table(heading, rows)
    remarks = [*filter(None, result["notes"].values()), *result["failures"]]
    if limit and (rates := {r["threads"]: r["limit"] for r in result["rows"] if r["limit"]}):
        each = (f"{figure(rate)} {limit.unit} with {n}" for n, rate in rates.items())
        remarks.insert(0, f"The measured {limit.title}, by threads: {', '.join(each)}.")
    if remarks:
        yield "\n".join(f"- {remark}" for remark in remarks)


def tails_table(run: Mapping[str, Result]) -> str:
    rows = []
    for name, result in run.items():
        for row in result["rows"]:
            tails = [f"{figure(t['p99'])} ({t['calls']:,})" if t else "" for t in timings_in(row)]
            work = f"{WORKLOADS[name].title} {row['cell']}"
            difference = f"{row['timings'][PLIANT]['difference']:.1e}"
            rows.append([work, str(row["threads"]), *tails, difference])
    return table(["Work", "Threads", *TITLES.values(), "Difference"], rows)


def first_result(start: Start) -> str:
    return f"{figure(statistics.median(start['first_results']))} ({len(start['first_results'])})"


def memory(start: Start) -> str:
    idle = f" ({start['idle_bytes'] / 1e6:,.0f})" if start["idle_bytes"] else ""
    return f"{start['peak_bytes'] / 1e6:,.0f}{idle}"


def starts_tables(run: Mapping[str, Result]) -> Iterator[str]:
    for title, show in [("First result, ms", first_result), ("Peak memory, MB", memory)]:
        rows = []
        for name, result in run.items():
            for threads in sorted({start["threads"] for start in result["starts"]}):
                cells = {
                    s["contender"]: show(s) for s in result["starts"] if s["threads"] == threads
                }
                rows.append(
                    [WORKLOADS[name].title, str(threads), *(cells.get(c, "") for c in TITLES)]
                )
        yield table([title, "Threads", *TITLES.values()], rows)


def setting_table(run: Mapping[str, Result]) -> str:
    """Names the workloads where they differ, as they do if one was run again."""
    users: dict[str, dict[str, list[str]]] = {}
    for name, result in run.items():
        for key, value in result["setting"].items():
            users.setdefault(key, {}).setdefault(value, []).append(name)
    rows = [
        [key, value + (f" ({', '.join(names)})" if len(values) > 1 else "")]
        for key, values in users.items()
        for value, names in values.items()
    ]
    return table(["Setting", "Value"], rows)


def render(unordered: Mapping[str, Result], plot_name: str | None) -> str:
    run = {name: unordered[name] for name in WORKLOADS if name in unordered}
    parts = [INTRODUCTION, "## Targets"]
    parts.append(table(targets.HEADING, [target.cells() for target in targets.all_targets(run)]))
    parts.append("## Median times")
    if plot_name:
        parts.append(f"![The encoders' latency against length]({plot_name})")
    for name, result in run.items():
        parts += workload_section(name, result)
    parts += ["## Slowest calls and accuracy", TAILS, tails_table(run)]
    parts += ["## First result and memory", STARTS, *starts_tables(run)]
    parts += ["## Command, versions and hardware", setting_table(run)]
    return "\n\n".join(parts) + "\n"
