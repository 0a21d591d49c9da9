#!/usr/bin/env python3
"""Measures how far Pliant and its peers are from the f32 model in lower precision, on real inputs.

Needs what bench/precision.py needs.
"""

import argparse
import math
from collections.abc import Mapping, Sequence
from contextlib import closing

import numpy as np

from parts.harness import machine
from parts.harness.agreement import relative_error
from parts.harness.options import Parser
from parts.harness.pliant_cli import Array, Inputs
from parts.harness.printing import print_table, require_none, say
from parts.models import images, lowered, sentences
from parts.models.workloads import WORKLOADS, Cell
from parts.peers import instruction_sets
from parts.peers.contest import Contest, Rules
from parts.reports.results import PLIANT, REFERENCE, TITLES

PEERS = [REFERENCE, "openvino"]
PRECISIONS = ["bf16", "int8"]
ALLOWED_RATIO = 1.2
# Errors below this are those of f32's own rounding, and their ratio means nothing.
NEGLIGIBLE = 1e-4
LEAST_COSINE = 0.999

Outputs = Mapping[str, list[Array]]  # By contender, the first output of each call


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__)
    add = parser.add_argument
    forms = [form for form in lowered.FORMS if form != lowered.F32]
    add("--forms", nargs="*", choices=forms, default=forms)
    add("--precisions", nargs="*", choices=PRECISIONS, default=PRECISIONS)
    parser.add_count("--sentences", 48, "how many")
    parser.add_count("--images", 14, "how many")
    parser.add_count("--batch", 8, "sentences or images in a call")
    parser.set_defaults(threads=[1])
    lowered.add_options(parser)
    return parser.parse_args()


def make_calls(model: str, options: argparse.Namespace) -> list[Inputs]:
    if WORKLOADS[model].family != "image":
        text = sorted(sentences.sample(options.text, options.sentences), key=len)
        return sentences.batches(text, options.batch)
    pixels, size = images.sample(options.images), options.batch
    return [{"pixel_values": pixels[at : at + size]} for at in range(0, len(pixels), size)]


def run(model: str, form: str, calls: Sequence[Inputs], options: argparse.Namespace) -> Outputs:
    """On the f32 file, ONNX Runtime gives the truth, and Pliant also runs at each --precision."""
    say(f"{WORKLOADS[model].title}: {lowered.FORMS[form]}")
    builds: dict[str, list[str]] = {PLIANT: []}
    if form == lowered.F32:
        builds |= {precision: [f"--precision={precision}"] for precision in options.precisions}
    rules = Rules(builds, peers_in_f32=False, holds_peers=True, inputs=lambda _: calls[0])
    outputs: dict[str, list[Array]] = {}
    workload = lowered.workload(options, model, form, [Cell("", ())])
    with closing(Contest(workload, options, rules)) as contest:
        contest.start(PEERS)
        for inputs in calls:
            for seat, results in contest.outputs(inputs, "on real inputs").items():
                outputs.setdefault(seat.name, []).append(results[0])
    return {name: each for name, each in outputs.items() if len(each) == len(calls)}


def error(actual: Sequence[Array], truth: Sequence[Array], calls: Sequence[Inputs]) -> float:
    rows = (np.concatenate(list(map(lowered.at_tokens, each, calls))) for each in (actual, truth))
    return relative_error(*rows)


def embeddings(outputs: Sequence[Array], calls: Sequence[Inputs]) -> Array:
    """Of unit length, for each sample: the mean over a sentence's tokens, or an image's logits."""
    rows = np.concatenate(
        [
            (output * inputs["attention_mask"][..., None]).sum(1) if output.ndim == 3 else output
            for output, inputs in zip(outputs, calls, strict=True)
        ]
    )
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def check(
    model: str, options: argparse.Namespace
) -> tuple[list[list[str]], list[list[str]], list[str]]:
    """The rows of the two tables, and what falls short."""
    title, calls = WORKLOADS[model].title, make_calls(model, options)
    of_f32 = run(model, lowered.F32, calls, options)
    truth = of_f32[REFERENCE]
    file_rows, option_rows, misses = [], [], []
    for name in options.precisions:
        cosines = (embeddings(of_f32[name], calls) * embeddings(truth, calls)).sum(1)
        figures = [f"{error(of_f32[name], truth, calls):.2e}"]
        figures += [f"{cosines.mean():.5f}", f"{cosines.min():.5f}"]
        option_rows.append([title, f"`{name}`", *figures])
        if WORKLOADS[model].family != "image" and not cosines.mean() >= LEAST_COSINE:
            misses.append(f"{title} with --precision {name}")
    for form in (form for form in lowered.FORMS_OF[model] if form in options.forms):
        outputs = run(model, form, calls, options)
        errors = {name: error(each, truth, calls) for name, each in outputs.items()}
        ratios = {name: errors[PLIANT] / max(errors[name], NEGLIGIBLE) for name in errors}
        # A peer can be closer by computing in f32 what the file says to round, so the bound is the
        # runtime whose tools wrote the file.
        cells = [f"{errors.get(name, math.nan):.3g}" for name in (PLIANT, *PEERS)]
        cells += [f"{ratios.get(name, math.nan):.2f}" for name in PEERS]
        file_rows.append([title, lowered.FORMS[form], *cells])
        if not ratios[REFERENCE] <= ALLOWED_RATIO:
            misses.append(f"{title} {form}")
    return file_rows, option_rows, misses


def main() -> None:
    options = parse_options()
    instruction_sets.surplus(options.cpu)
    checks = [check(model, options) for model in options.names]
    print(f"Relative RMS errors against the f32 model, on {machine.cpu_name()}, {options.cpu}")
    names = [TITLES[name] for name in PEERS]
    print_table(
        ["Model", "File", "Pliant", *names, *(f"Over {name}'s" for name in names)],
        [row for rows, _, _ in checks for row in rows],
    )
    print_table(
        ["Model", "`--precision`", "Error", "Mean cosine similarity", "Least"],
        [row for _, rows, _ in checks for row in rows],
    )
    require_none([miss for _, _, each in checks for miss in each], "too far from the f32 model")


if __name__ == "__main__":
    main()
