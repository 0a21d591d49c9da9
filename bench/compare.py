#!/usr/bin/env python3
"""Times Pliant against ONNX Runtime, OpenVINO and torch.compile, once their outputs agree.

Each workload that is run replaces its own part of the results file. The data files and the plot are
then written from all of that file. Needs bench/requirements-compare.txt, and the files of
bench/export_models.py.
"""

import argparse
import shlex
import sys
from contextlib import closing

from parts.harness import machine
from parts.harness.agreement import TOLERANCE
from parts.harness.options import Parser
from parts.harness.paths import BUILD, ROOT, existing
from parts.harness.printing import say
from parts.models import pretrained
from parts.models.workloads import WORKLOADS, Cell, Workload
from parts.peers import contenders
from parts.peers.contest import Contest, setting
from parts.reports import data_files, latency_plot, results
from parts.reports.results import ONNX_RUNTIMES, PEERS, REFERENCE, Result

DEFAULT_PEERS = {"encoder": PEERS, "decoder": [*ONNX_RUNTIMES, "openvino"]}
OTHER_PEERS = [REFERENCE, "openvino"]
CELLS = list(dict.fromkeys(cell.name for each in WORKLOADS.values() for cell in each.cells))


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__)
    parser.add_names("--workloads", WORKLOADS)
    parser.add_names("--cells", CELLS)
    parser.add_threads(1, 2)
    parser.add_turns(5, 0.15)
    parser.add_count("--loads", 3, "first results to time")
    add = parser.add_argument
    add("--peers", nargs="+", choices=PEERS, help="ort always runs; torch by default on encoders")
    add("--cpu", metavar="LEVEL", help="for Pliant and the FMA peak, not the peers")
    add("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    add("--report-only", action="store_true", help="run nothing")
    add("--no-limits", action="store_true", help="skip FMA peak and bandwidth")
    parser.add_path("--results", BUILD / "compare/results.json", "the results file")
    parser.add_path("--output", ROOT / "docs/data", "the folder for compare-*.csv and latency.svg")
    parser.add_path("--cache", BUILD / "compare", "the folder for the peers' files and logs")
    parser.add_path("--models", pretrained.DEFAULT_FOLDER, "the folder of NAME/model.onnx")
    options = parser.parse_args()
    if options.cpu and "," in options.cpu:
        parser.error("--cpu takes one level")
    options.threads = sorted(set(options.threads))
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
    machine.require_cpus(options.threads)
    if not options.no_limits:
        existing(options.benchmarks, "scripts/build pliant-benchmarks, or give --no-limits")
    for workload in chosen:
        if workload.name in pretrained.REPOSITORIES:
            pretrained.exported_path(options.models, workload.name)
        for name in peers_of(workload, options):
            contenders.versions(name)
    return chosen


def compare(workload: Workload, options: argparse.Namespace) -> Result:
    say(workload.title)
    peers, limit = peers_of(workload, options), machine.LIMITS.get(workload.family)
    with closing(Contest(workload, options)) as contest:

        def measure_limit() -> dict[int, float]:
            if options.no_limits or limit is None:
                return {}
            return machine.measure(options.benchmarks, limit, options.threads, contest.level)

        contest.start(peers)
        before = measure_limit()
        rows = [row for cell in cells_of(workload, options) for row in contest.run(cell)]
        after = measure_limit()
        for row in rows if before else []:  # Noise only ever lowers a limit.
            row["limit"] = max(before[row["threads"]], after[row["threads"]])
        used = {"Command": shlex.join(["bench/compare.py", *sys.argv[1:]])} | setting(
            options, peers
        )
        used["Pliant"] += f", for {contest.level}"
        return Result(
            setting=used,
            notes=contest.notes,
            failures=contest.failures,
            rows=rows,
            starts=contest.starts(),
        )


def main() -> None:
    options = parse_options()
    run: dict[str, Result] = {}
    if options.results.exists():
        run.update(results.read(options.results, Result.__required_keys__, "compare.py"))
    for workload in [] if options.report_only else choose_workloads(options):
        run[workload.name] = compare(workload, options)
        results.write(options.results, run)
    if not run:
        raise SystemExit(f"error: there are no results in {options.results}")
    options.output.mkdir(parents=True, exist_ok=True)
    data_files.write(run, options.output)
    latency_plot.draw(run, options.output / "latency.svg")
    say(f"wrote the data files in {options.output}")


if __name__ == "__main__":
    main()
