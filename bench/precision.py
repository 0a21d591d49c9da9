#!/usr/bin/env python3
"""Times Pliant against ONNX Runtime and OpenVINO in int8, int4 and bf16, and prints Markdown.

Each cell that is run replaces its own part of the results file, all of which is then printed. Needs
bench/requirements-precision.txt, bench/lower_models.py's files, and Debian's package `fortunes`
unless --text is given.
"""

import argparse
import filecmp
import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from parts.harness import machine
from parts.harness.agreement import relative_error
from parts.harness.options import Parser
from parts.harness.paths import BUILD
from parts.harness.pliant_cli import Array, Inputs
from parts.harness.printing import say
from parts.models import images, lowered, sentences
from parts.models.workloads import IMAGES, Cell, Workload
from parts.peers import instruction_sets
from parts.peers.contest import Contest, Rules, setting
from parts.reports import precision_table, results
from parts.reports.precision_table import HALF_PADDED, PLAIN, WORKS, Part, Work
from parts.reports.results import PLIANT, REFERENCE

CELLS = list(dict.fromkeys(cell.name for work in WORKS.values() for cell in work.cells))
HOPELESS = 1.5
# Two runtimes that round activations differently can be a third apart on BERT-base. This only keeps
# nonsense from being timed; check_precision.py measures the errors.
TOLERANCE = 0.7


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__)
    parser.add_names("--rows", WORKS)
    parser.add_names("--cells", CELLS)
    parser.add_names("--peers", results.PEERS[:-1])
    parser.add_threads(1, 2)
    parser.add_turns(3, 0.1)
    parser.add_path("--results", BUILD / "precision/results.json", "the results file")
    add = parser.add_argument
    add("--tolerance", type=float, default=TOLERANCE, help="for the outputs' relative RMS error")
    add("--join", nargs="+", type=Path, default=[], metavar="FILE", help="other results to add")
    add("--report-only", action="store_true", help="run nothing")
    lowered.add_options(parser)
    options = parser.parse_args()
    options.threads = sorted(set(options.threads))
    return options


def make_inputs(text: Sequence[sentences.Tokens], cell: Cell) -> Inputs:
    if cell in IMAGES:
        return {"pixel_values": images.sample(*cell.sizes)}
    batch, length = cell.sizes
    lengths = sentences.HALF_PADDED if cell == HALF_PADDED else [length] * batch
    return sentences.pad(sentences.cut_to(lengths, text))


def difference(actual: Sequence[Array], expected: Sequence[Array], inputs: Inputs) -> float:
    if [each.shape for each in actual] != [each.shape for each in expected]:
        return math.inf
    return relative_error(*(lowered.at_tokens(each[0], inputs) for each in (actual, expected)))


def peers_of(work: Work, options: argparse.Namespace) -> list[str]:
    """ONNX Runtime always runs, because it gives the expected outputs."""
    chosen = [name for name in work.rivals(options.cpu) if name in options.peers]
    return list(dict.fromkeys([REFERENCE, *chosen]))


def measure(name: str, model: str, workload: Workload, options: argparse.Namespace) -> Part:
    work = WORKS[name]
    say(f"{work.title}: {workload.title}")
    peers, has_plain = peers_of(work, options), PLAIN in work.rivals(options.cpu)
    rules = Rules(
        builds={PLIANT: work.flags} | ({PLAIN: ()} if has_plain else {}),
        peers_in_f32=False,
        holds_peers=True,
        inputs=partial(
            make_inputs, [] if model == "resnet" else sentences.sample(options.text, 96)
        ),
        difference=difference,
        hopeless=HOPELESS,
    )
    with closing(Contest(workload, options, rules)) as contest:
        compiled = contest.builds[PLIANT].path
        is_unchanged = has_plain and filecmp.cmp(compiled, contest.builds[PLAIN].path, False)
        rows = []
        if not is_unchanged:
            contest.start(peers)
            rows = [row for cell in workload.cells for row in contest.run(cell)]
        source = lowered.place(options.models, model, work.form)
        size_ratio = compiled.stat().st_size / source.stat().st_size
        remarks = [f"The compiled file has {size_ratio:.2f} of the ONNX file's size."]
        remarks += [*filter(None, contest.notes.values()), *(f"{x}." for x in contest.failures)]
        return Part(
            level=options.cpu,
            work=name,
            model=model,
            setting=setting(options, peers),
            remarks=remarks,
            size_ratio=size_ratio,
            is_unchanged=is_unchanged,
            rows=rows,
        )


def choose(options: argparse.Namespace) -> list[tuple[str, str, Workload]]:
    """Finds what is missing now, and not minutes into the run."""
    machine.require_cpus(options.threads)
    instruction_sets.surplus(options.cpu)
    chosen = []
    for name in options.rows:
        work = WORKS[name]
        cells = [cell for cell in work.cells if cell.name in options.cells]
        for model in work.models:
            if cells and model in options.names:
                setting(options, peers_of(work, options))
                chosen.append((name, model, lowered.workload(options, model, work.form, cells)))
    if not chosen:
        raise SystemExit("error: none of the --rows has any of the --names and any of the --cells")
    return chosen


def main() -> None:
    options = parse_options()
    paths = [options.results] if options.results.exists() else []
    parts: list[Part] = []
    for path in paths + options.join:
        parts += results.read(path, Part.__required_keys__, "precision.py")
    for name, model, workload in [] if options.report_only else choose(options):
        parts.append(measure(name, model, workload, options))
        results.write(options.results, precision_table.join(parts))
    if not parts:
        raise SystemExit(f"error: there are no results in {options.results}")
    precision_table.print_all(precision_table.join(parts))


if __name__ == "__main__":
    main()
