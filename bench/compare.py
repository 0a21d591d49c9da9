#!/usr/bin/env python3
"""Times Pliant against ONNX Runtime, OpenVINO and torch.compile, once their outputs agree.

Each workload that is run replaces its own part of the results file, from all of which the page and
the plot are then written. Needs bench/requirements-compare.txt, and bench/export_models.py's files.
"""

import argparse
import datetime
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path

import contenders
import experiment
import latency_plot
import machine_limits
import pretrained
import results
import results_page
from agreement import TOLERANCE
from contest import Contest, say
from pliant_cli import DEFAULT_PROGRAM, call
from results import ONNX_RUNTIMES, PEERS, REFERENCE, Result
from workloads import WORKLOADS, Cell, Workload

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_PEERS = {"encoder": PEERS, "decoder": [*ONNX_RUNTIMES, "openvino"]}
OTHER_PEERS = [REFERENCE, "openvino"]
CELLS = list(dict.fromkeys(cell.name for each in WORKLOADS.values() for cell in each.cells))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    def add_names(flag: str, names: list[str], default: list[str] | None, note: str) -> None:
        text = f"any of {', '.join(names)} ({note})"
        parser.add_argument(
            flag, nargs="+", choices=names, default=default, metavar="NAME", help=text
        )

    add_names("--workloads", list(WORKLOADS), list(WORKLOADS), "default: all")
    add_names("--cells", CELLS, CELLS, "default: all")
    add_names("--peers", PEERS, None, "ort always runs; by default, torch runs the encoders only")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender in a cell")
    parser.add_argument("--seconds", type=float, default=0.15, help="length of one turn")
    parser.add_argument("--loads", type=int, default=3, help="first results to time")
    parser.add_argument("--cpu", metavar="LEVEL", help="for Pliant and the FMA peak, not the peers")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    parser.add_argument("--report-only", action="store_true", help="run nothing")
    parser.add_argument("--no-limits", action="store_true", help="skip FMA peak and bandwidth")
    for flag, default, text in [
        ("--results", ROOT / "build/compare/results.json", "the results file"),
        ("--output", ROOT / "docs", "the folder for results.md and latency.svg"),
        ("--cache", ROOT / "build/compare", "the folder for the peers' files and logs"),
        ("--models", pretrained.DEFAULT_FOLDER, "the folder of NAME/model.onnx"),
        ("--pliant", DEFAULT_PROGRAM, "the program; pliant-benchmarks is beside it"),
    ]:
        text += f" (default: {default.relative_to(ROOT)})"
        parser.add_argument(flag, type=Path, default=default, metavar="PATH", help=text)
    options = parser.parse_args()

    if min(options.rounds, options.loads, *options.threads) < 1 or not options.seconds > 0:
        parser.error("--rounds, --loads, --threads and --seconds must be positive")
    if not options.report_only and max(options.threads) > (cpus := len(os.sched_getaffinity(0))):
        parser.error(f"--threads may not exceed the {cpus} CPUs that this process may use")
    if options.cpu and "," in options.cpu:
        parser.error("--cpu takes one level")
    options.threads = sorted(set(options.threads))
    options.cache = options.cache.resolve()
    options.benchmarks = options.pliant.with_name("pliant-benchmarks")
    return options


def cells_of(workload: Workload, options: argparse.Namespace) -> list[Cell]:
    return [cell for cell in workload.cells if cell.name in options.cells]


def peers_of(workload: Workload, options: argparse.Namespace) -> list[str]:
    chosen = options.peers or DEFAULT_PEERS.get(workload.family, OTHER_PEERS)
    return [name for name in PEERS if name in chosen or name == REFERENCE]


def choose_workloads(options: argparse.Namespace) -> list[Workload]:
    """Finds what is missing now, and not minutes into the run."""
    chosen = [w for w in WORKLOADS.values() if w.name in options.workloads and cells_of(w, options)]
    if not chosen:
        raise SystemExit("error: none of the --workloads has any of the --cells")
    if not options.no_limits and not options.benchmarks.exists():
        raise SystemExit(
            f"error: there is no {options.benchmarks}; "
            "run scripts/build pliant-benchmarks, or give --no-limits"
        )
    for workload in chosen:
        if workload.name in pretrained.REPOSITORIES:
            pretrained.exported_path(options.models, workload.name)
        for name in peers_of(workload, options):
            contenders.versions(name)
    return chosen


def setting(options: argparse.Namespace, peers: list[str], level: str) -> dict[str, str]:
    return {
        "Command": f"`{shlex.join(['bench/compare.py', *sys.argv[1:]])}`",
        "Date": datetime.date.today().isoformat(),
        "CPU": f"{experiment.cpu_name()}, {len(os.sched_getaffinity(0))} CPUs",
        "Turns": f"{options.rounds} of {options.seconds:g} s, or of one call if that is longer",
        "Pliant": f"{call(options.pliant, '--version').strip()}, for {level}",
        **{key: value for name in peers for key, value in contenders.versions(name).items()},
    }


def compare(workload: Workload, options: argparse.Namespace) -> Result:
    say(workload.title)
    peers, limit = peers_of(workload, options), machine_limits.BY_FAMILY.get(workload.family)
    with closing(Contest(workload, options)) as contest:

        def measure_limit() -> dict[int, float]:
            if options.no_limits or limit is None:
                return {}
            return machine_limits.measure(options.benchmarks, limit, options.threads, contest.level)

        contest.start(peers)
        before = measure_limit()
        rows = [row for cell in cells_of(workload, options) for row in contest.run(cell)]
        after = measure_limit()
        for row in rows if before else []:  # Noise only ever lowers a limit.
            row["limit"] = max(before[row["threads"]], after[row["threads"]])
        return Result(
            setting=setting(options, peers, contest.level),
            notes=contest.notes,
            failures=contest.failures,
            rows=rows,
            starts=contest.starts(),
        )


def main() -> None:
    options = parse_options()
    run = results.read(options.results)
    for workload in [] if options.report_only else choose_workloads(options):
        run[workload.name] = compare(workload, options)
        results.write(options.results, run)
    if not run:
        raise SystemExit(f"error: there are no results in {options.results}")
    options.output.mkdir(parents=True, exist_ok=True)
    page, plot = options.output / "results.md", options.output / "latency.svg"
    page.write_text(results_page.render(run, plot.name if latency_plot.draw(run, plot) else None))
    say(f"wrote {page}")


if __name__ == "__main__":
    main()
