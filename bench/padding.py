#!/usr/bin/env python3
"""Times --skip-padding against ONNX Runtime and against --skip-padding=never, in turns.

Needs bench/requirements-padding.txt, and Debian's package `fortunes` unless --text is given.
"""

import argparse
import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from parts.harness import machine
from parts.harness.agreement import TOLERANCE, relative_difference
from parts.harness.options import Parser, positive
from parts.harness.paths import BUILD
from parts.harness.pliant_cli import Array, Inputs, call
from parts.harness.printing import print_table, say
from parts.models import bert, pretrained, sentences
from parts.models.lowered import at_tokens
from parts.models.workloads import WORKLOADS, Cell
from parts.peers import contenders
from parts.peers.contest import Contest, Rules
from parts.reports.results import ONNX_RUNTIMES, PLIANT, REFERENCE, TITLES

MODELS = {"minilm": lambda _: pretrained.minilm(), "bert": bert.write}
UNPADDED = [(8, 128), (1, 32)]
DENSE = "pliant-dense"
BUILDS = {DENSE: ["--skip-padding=never"], PLIANT: ["--skip-padding=always"]}

PARTS = {
    "padded": [
        "Model",
        "Padding",
        *(TITLES[name] for name in ONNX_RUNTIMES),
        "Pliant, `never`",
        "Pliant",
        "Speed-up over the faster ONNX Runtime",
    ],
    "unpadded": ["Model", "Batch", "Pliant, `never`", "Pliant", "Time over `never`"],
    "sentences": ["Model", "Order", "Padding", "ONNX Runtime", "Pliant", "Speed-up"],
}


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__)
    parser.add_names("--models", MODELS)
    parser.add_names("--parts", PARTS)
    parser.add_turns(7, 0.2)
    parser.add_count("--sentence-rounds", 3, "turns at each batch of sentences")
    parser.add_count("--sentences", 96, "how many")
    parser.add_count("--batch", 16, "sentences in a batch")
    parser.add_path("--cache", BUILD / "padding", "for the models")
    add = parser.add_argument
    add(
        "--threads", type=positive, nargs=1, default=[machine.cpu_count()], help="default: all CPUs"
    )
    add("--text", type=Path, help="a file with a sentence on each line")
    add("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    parser.set_defaults(cpu=None)
    return parser.parse_args()


def padding_share(batches: Sequence[Inputs]) -> str:
    masks = [batch["attention_mask"] for batch in batches]
    return f"{1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks):.0%}"


def difference(actual: Sequence[Array], expected: Sequence[Array], inputs: Inputs) -> float:
    return relative_difference(*([at_tokens(rows, inputs)] for (rows,) in (actual, expected)))


class Race(Contest):
    """A contest on one model, in which no peer may fail."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        workload = dataclasses.replace(WORKLOADS[name], repository=None, write=MODELS[name])
        rules = Rules(BUILDS, inputs=lambda _: sentences.pad([[0]]), difference=difference)
        super().__init__(workload, options, rules)
        self.difference = 0.0  # The greatest so far

    def total(
        self, names: Sequence[str], batches: Sequence[Inputs], rounds: int
    ) -> dict[str, float]:
        """The ms for all the batches. Contenders take turns at each."""
        totals = dict.fromkeys(names, 0.0)
        for inputs in batches:
            mask = inputs["attention_mask"]
            if self.builds[PLIANT].run(inputs)[0][mask == 0].any():
                raise SystemExit("error: a padded row is not zero")
            cell = Cell("x".join(map(str, mask.shape)), mask.shape)
            for seat, timing in self.time(cell, inputs, rounds, names).items():
                totals[seat.name] += timing["median"]
                self.difference = max(self.difference, timing["difference"])
            if self.failures:
                raise SystemExit(f"error: {self.failures[0]}")
        return totals


def measure(
    race: Race, text: Sequence[sentences.Tokens], options: argparse.Namespace
) -> Iterator[tuple[str, list[str]]]:
    """Gives each row with its part, and without its model."""
    rival = REFERENCE
    if {"padded", "sentences"} & set(options.parts):
        batches = [sentences.pad(sentences.cut_to(sentences.HALF_PADDED, text))]
        ms = race.total([*ONNX_RUNTIMES, DENSE, PLIANT], batches, options.rounds)
        rival = min(ONNX_RUNTIMES, key=ms.__getitem__)
        yield "padded", [padding_share(batches), *cells(ms), f"{ms[rival] / ms[PLIANT]:.2f}"]
    if "unpadded" in options.parts:
        for rows, length in UNPADDED:
            batches = [sentences.pad(sentences.cut_to([length] * rows, text))]
            ms = race.total([DENSE, PLIANT], batches, options.rounds)
            yield "unpadded", [f"{rows}x{length}", *cells(ms), f"{ms[PLIANT] / ms[DENSE]:.3f}"]
    if "sentences" in options.parts:
        race.notes["sentences"] = f"The sentences are timed against {TITLES[rival]}."
        for order, ordered in {"As they come": text, "By length": sorted(text, key=len)}.items():
            batches = sentences.batches(ordered, options.batch)
            ms = race.total([rival, PLIANT], batches, options.sentence_rounds)
            ratio = f"{ms[rival] / ms[PLIANT]:.2f}"
            yield "sentences", [order, padding_share(batches), *cells(ms), ratio]


def cells(ms: Mapping[str, float]) -> list[str]:
    return [f"{each:.1f}" for each in ms.values()]


def print_setting(options: argparse.Namespace, text: Sequence[sentences.Tokens]) -> None:
    lengths = [len(each) for each in text]
    source = sentences.source(options.text)
    print(f"- CPU: {machine.cpu_name()}; threads: {options.threads[0]}")
    print(
        f"- {call(options.pliant, '--version').strip()}, with `--skip-padding`; "
        f"ONNX Runtime {contenders.versions(REFERENCE)['onnxruntime']}"
    )
    print(
        f"- Times: in ms, the median of {options.rounds} turns; for sentences, the sum over the "
        f"batches of the median of {options.sentence_rounds}"
    )
    print(f"- The padded batch: lengths {', '.join(map(str, sentences.HALF_PADDED))}")
    print(
        f"- Sentences: {len(text)} from {source}, in batches of {options.batch}; "
        f"{min(lengths)} to {max(lengths)} tokens, {statistics.mean(lengths):.1f} on average"
    )


def main() -> None:
    options = parse_options()
    text = sentences.sample(options.text, options.sentences)
    print_setting(options, text)
    tables: dict[str, list[list[str]]] = {part: [] for part in PARTS}
    for name in options.models:
        say(title := WORKLOADS[name].title)
        with closing(Race(name, options)) as race:
            race.start(ONNX_RUNTIMES)
            for part, row in measure(race, text, options):
                tables[part].append([title, *row])
        print(
            f"- {title} ({race.level}): outputs agree within {race.difference:.1e} of "
            f"their greatest value. {' '.join(filter(None, race.notes.values()))}"
        )
    for part in options.parts:
        print_table(PARTS[part], tables[part])


if __name__ == "__main__":
    main()
