#!/usr/bin/env python3
"""Times --skip-padding against ONNX Runtime and against --skip-padding=never, in turns.

Needs bench/requirements-padding.txt, and Debian's package `fortunes` unless --text is given.
"""

import argparse
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import bert
import contenders
import experiment
import minilm
import sentences
from agreement import TOLERANCE
from contenders import Contender, PeerError
from contest import LONG_CALL_MS, Seat, pinned, relative_difference, say
from peer_worker import Job
from pliant_cli import DEFAULT_PROGRAM, Inputs, call, compile_model
from results import ONNX_RUNTIMES, REFERENCE, TITLES
from workloads import WORKLOADS, Workload

MODELS = {"minilm": lambda _: minilm.model_path(), "bert": bert.write}
UNPADDED = [(8, 128), (1, 32)]
SKIPPING, DENSE = "always", "never"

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
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all CPUs")
    add("--rounds", type=int, default=7, help="turns for each contender at a single batch")
    add("--sentence-rounds", type=int, default=3, help="the same at each batch of sentences")
    add("--seconds", type=float, default=0.2, help="length of one turn, which has at least a call")
    add("--sentences", type=int, default=96, help="how many")
    add("--batch", type=int, default=16, help="sentences in a batch")
    add("--text", type=Path, help="a file with a sentence on each line")
    add("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    add("--pliant", type=Path, default=DEFAULT_PROGRAM, help="the program")
    add("--cache", type=Path, default=DEFAULT_PROGRAM.parents[1] / "padding", help="for the models")
    options = parser.parse_args()
    for name in ("threads", "rounds", "sentence_rounds", "seconds", "sentences", "batch"):
        if getattr(options, name) <= 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    return options


def padding_share(batches: Sequence[Inputs]) -> str:
    masks = [batch["attention_mask"] for batch in batches]
    return f"{1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks):.0%}"


class Race:
    """One model, loaded by each contender."""

    def __init__(self, workload: Workload, options: argparse.Namespace, stack: ExitStack) -> None:
        self._options, self._title = options, workload.title
        self._contenders: dict[str, Contender] = {}
        self.notes: list[str] = []
        self.difference = 0.0  # The greatest so far
        folder = options.cache / workload.name
        folder.mkdir(parents=True, exist_ok=True)
        source, sizes = MODELS[workload.name](folder / "model.onnx"), workload.transformer
        assert sizes
        for name in ONNX_RUNTIMES:
            job = Job(
                "encoder", source, folder / name, None, sizes.layers, sizes.heads, sizes.width, 1
            )
            self.notes.append(contenders.prepare(name, job))
            self._contenders[name] = contenders.Peer(name, job, options.threads)
        for when in (DENSE, SKIPPING):
            output = folder / f"{when}.pliant"
            model = compile_model(options.pliant, source, output, [f"--skip-padding={when}"])
            stack.callback(output.unlink)
            self._contenders[when] = contenders.Pliant(model, options.threads)
        self.level = model.inspect()["code"][0]["level"]
        for contender in self._contenders.values():
            stack.callback(contender.close)
            contender.first_result(sentences.pad([[0]]))

    def _check(self, names: Sequence[str], inputs: Inputs) -> None:
        """Enters the batch. At its tokens, each contender must agree with the first."""
        tokens, expected = inputs["attention_mask"] == 1, None
        for name in names:
            (rows,) = self._contenders[name].enter(inputs)
            if name == SKIPPING and rows[~tokens].any():
                raise SystemExit(f"error: {self._title}: a padded row is not zero")
            expected = expected or [rows[tokens]]
            difference = relative_difference([rows[tokens]], expected)
            if difference > self._options.tolerance:
                raise SystemExit(
                    f"error: {self._title}: {name} differs from {names[0]} by {difference:.1e}"
                )
            self.difference = max(self.difference, difference)

    def time(
        self, names: Sequence[str], batches: Sequence[Inputs], rounds: int
    ) -> dict[str, float]:
        """The ms for all the batches. Contenders take turns at each."""

        def turn(name: str) -> float:
            seconds = self._options.seconds
            times = self._contenders[name].turn(seconds, 0 if name in slow else seconds / 5)
            if min(times) > LONG_CALL_MS:
                slow.add(name)
            return statistics.median(times)

        totals = dict.fromkeys(names, 0.0)
        for inputs in batches:
            self._check(names, inputs)
            slow: set[str] = set()
            timers = {name: partial(turn, name) for name in names}
            for name, ms in experiment.take_turns(timers, rounds).items():
                totals[name] += ms
        return totals


def measure(
    race: Race, text: Sequence[sentences.Tokens], options: argparse.Namespace
) -> Iterator[tuple[str, list[str]]]:
    """Gives each row with its part, and without its model."""
    rival = REFERENCE
    if {"padded", "sentences"} & set(options.parts):
        batches = [sentences.pad(sentences.cut_to(sentences.HALF_PADDED, text))]
        ms = race.time([*ONNX_RUNTIMES, DENSE, SKIPPING], batches, options.rounds)
        rival = min(ONNX_RUNTIMES, key=ms.__getitem__)
        yield "padded", [padding_share(batches), *cells(ms), f"{ms[rival] / ms[SKIPPING]:.2f}"]
    if "unpadded" in options.parts:
        for rows, length in UNPADDED:
            batches = [sentences.pad(sentences.cut_to([length] * rows, text))]
            ms = race.time([DENSE, SKIPPING], batches, options.rounds)
            yield "unpadded", [f"{rows}x{length}", *cells(ms), f"{ms[SKIPPING] / ms[DENSE]:.3f}"]
    if "sentences" in options.parts:
        race.notes.append(f"The sentences are timed against {TITLES[rival]}.")
        for order, ordered in {"As they come": text, "By length": sorted(text, key=len)}.items():
            batches = sentences.batches(ordered, options.batch)
            ms = race.time([rival, SKIPPING], batches, options.sentence_rounds)
            ratio = f"{ms[rival] / ms[SKIPPING]:.2f}"
            yield "sentences", [order, padding_share(batches), *cells(ms), ratio]


def cells(ms: Mapping[str, float]) -> list[str]:
    return [f"{each:.1f}" for each in ms.values()]


def print_setting(options: argparse.Namespace, text: Sequence[sentences.Tokens]) -> None:
    lengths = [len(each) for each in text]
    source = options.text or f"the files {', '.join(sentences.TOPICS)} of Debian's `fortunes`"
    print(f"- CPU: {experiment.cpu_name()}; threads: {options.threads}")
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
    for workload in (WORKLOADS[name] for name in options.models):
        say(workload.title)
        with ExitStack() as stack, pinned(Seat(workload.name, options.threads)):
            try:
                race = Race(workload, options, stack)
                for part, row in measure(race, text, options):
                    tables[part].append([workload.title, *row])
            except PeerError as error:
                raise SystemExit(f"error: {workload.title}: ONNX Runtime failed: {error}") from None
        print(
            f"- {workload.title} ({race.level}): outputs agree within {race.difference:.1e} of "
            f"their greatest value. {' '.join(filter(None, race.notes))}"
        )
    for part in options.parts:
        experiment.print_table(PARTS[part], tables[part])


if __name__ == "__main__":
    main()
