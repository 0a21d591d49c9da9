#!/usr/bin/env python3
"""Times the int4 SmolLM2-135M against ONNX Runtime and llama.cpp's Q4_0, in turns.

Needs bench/requirements-generation.txt, and the files that this makes:

    bench/export_decoders.py smollm2-int4 smollm2-q4_0.gguf

The part `perplexity` also needs Debian's package `fortunes`, unless --text is given.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

import pliant
from parts.decoding import engines
from parts.decoding.engines import PliantStream, Stream, passed_back, step
from parts.decoding.files import DEFAULT_FOLDER, INT4, Q4_0, SMOLLM2, exported
from parts.harness import machine
from parts.harness.agreement import relative_error
from parts.harness.options import Parser, positive
from parts.harness.paths import BUILD, existing
from parts.harness.pliant_cli import Array
from parts.harness.printing import print_table, say
from parts.harness.turns import take_turns, time_calls
from parts.peers.contest import Seat, pinned

TIMED_PARTS = ["plain", "prompt", "next", "batch"]
PEERS = ["onnxruntime", "llama.cpp"]
PLIANT = "Pliant"
HEADING = ["Work", "Threads", "Pliant", "Rival", "Its rate", "Ratio", "Target", "Bandwidth used"]

PLAIN_LENGTH = 128
BATCH_PASTS = np.linspace(32, 256, 16).round().astype(int).tolist()
IDS = np.random.default_rng(0).integers(100, 10_000, 8192)  # Enough for the model's longest text

# For the relative error of logits. Each engine rounds activations to int8 in its own way, and
# llama.cpp's weights are also rounded differently. Perplexity is the finer measure.
SAME_WEIGHTS, OTHER_WEIGHTS = 0.15, 0.6
LONG_TURN_SECONDS = 1  # A call that takes this long gets no warm-up.
HOPELESS = 1.15  # A rival's form gets no more long turns once it takes this many times another's.


class Work(NamedTuple):
    call: Callable[[], object]
    prepare: Callable[[], object] = lambda: None  # Comes before each call, and is not timed.


def wait_until_idle() -> None:
    """Thread pools spin after a call, which would take a CPU from the next contender."""
    pause = 0.01
    for _ in range(500):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise SystemExit("error: a thread pool keeps spinning; unset OMP_WAIT_POLICY")


def turn(work: Work, seconds: float) -> float:
    """The median seconds of a call."""
    wait_until_idle()
    (first,) = time_calls(work.call, 0, prepare=work.prepare)
    if first > LONG_TURN_SECONDS:
        return first
    return statistics.median(time_calls(work.call, seconds, prepare=work.prepare))


def require_close(what: str, got: Array, want: Array, tolerance: float) -> None:
    """Adding a constant to a row of logits changes nothing, so each is taken from its mean."""
    error = relative_error(*(x - x.mean(axis=-1, keepdims=True) for x in (got, want)))
    if not error <= tolerance:
        raise SystemExit(f"error: {what}: the logits differ by {error:.2f}, more than {tolerance}")


def bring_to(stream: Stream, length: int) -> None:
    if stream.length < length:
        stream.feed(IDS[stream.length : length])
    stream.truncate(length)


class Race:
    """The model, loaded by each contender for one count of threads. A part gives a table's row."""

    def __init__(self, options: argparse.Namespace, threads: int, stack: ExitStack) -> None:
        self._options, self._threads = options, threads
        self.model = pliant.compile(options.int4 / "model.onnx", threads=threads)
        self.notes = [
            f"CPU: {machine.cpu_name()} ({self.model.code_level})",
            f"Pliant {pliant.__version__}; ONNX Runtime {onnxruntime.__version__}",
        ]
        weights = 0
        if "next" in options.parts:
            weights = engines.weight_bytes_read(options.int4)
        self._streams: dict[str, Stream] = {PLIANT: PliantStream(self.model, weights)}
        if "llama.cpp" in options.peers and {"prompt", "next"} & set(options.parts):
            from parts.decoding.llama import LlamaCpp, description

            self.notes.append(f"{description()}, with {options.gguf.name}")
            for name, flash in [("llama.cpp", False), ("llama.cpp, flash attention", True)]:
                peer = LlamaCpp(options.gguf, threads, max(options.lengths) + 1, flash)
                self._streams[name] = stack.enter_context(closing(peer))

    def _time(self, works: Mapping[str, Work]) -> dict[str, float]:
        least: dict[str, float] = {}  # Of each form of the rival

        def timer(name: str) -> float:
            if name in least and least[name] > max(
                LONG_TURN_SECONDS, HOPELESS * min(least.values())
            ):
                return least[name]
            seconds = turn(works[name], self._options.seconds)
            if name != PLIANT:
                least[name] = min(seconds, least.get(name, seconds))
            return seconds

        timers = {name: partial(timer, name) for name in works}
        return take_turns(timers, self._options.rounds)

    def _row(
        self, work: str, tokens: int, seconds: Mapping[str, float], target: float, used: str = ""
    ) -> list[str]:
        rates = {name: tokens / each for name, each in seconds.items()}
        ours, versus = rates.pop(PLIANT), ["", "", ""]
        if rates:
            rival = max(rates, key=rates.__getitem__)
            versus = [rival, f"{rates[rival]:,.1f}", f"{ours / rates[rival]:.2f}"]
        return [work, str(self._threads), f"{ours:,.1f}", *versus, f"{target:g}", used]

    def plain(self) -> Iterator[list[str]]:
        """The caller passes the cache back, and gets the logits of every position."""
        folder, length = self._options.int4, PLAIN_LENGTH
        peer = None
        if "onnxruntime" in self._options.peers:
            peer = engines.OnnxRuntime(folder, self._threads)
        prompt = step(IDS[:length], 0) | engines.empty_cache(folder)
        following = step(IDS[length : length + 1], length) | passed_back(self.model.run(prompt))
        for title, inputs, target in [
            (f"Plain call: next token, past {length}", following, 1.5),
            (f"Plain call: prompt of {length}", prompt, 1.3),
        ]:
            works = {PLIANT: Work(partial(self.model.run, inputs))}
            if peer:
                logits = self.model.run(inputs)["logits"]
                require_close(title, logits, peer.run(inputs)["logits"], SAME_WEIGHTS)
                works["ONNX Runtime"] = Work(partial(peer.run, inputs))
                works["ONNX Runtime, I/O binding"] = Work(peer.bound(inputs))
            yield self._row(title, inputs["input_ids"].size, self._time(works), target)

    def prompt(self, length: int) -> list[str]:
        works = {
            name: Work(partial(stream.feed, IDS[:length]), stream.restart)
            for name, stream in self._streams.items()
        }
        return self._row(f"Prompt of {length:,}", length, self._time(works), 1.5)

    def next_token(self, past: int) -> list[str]:
        title, works, logits, read = f"Next token with a state, past {past:,}", {}, {}, {}
        for name, stream in self._streams.items():
            bring_to(stream, past)
            read[name] = stream.bytes_read()
            works[name] = Work(
                partial(stream.feed, IDS[past : past + 1]), partial(stream.truncate, past)
            )
            logits[name] = stream.feed(IDS[past : past + 1])
            require_close(f"{title}, {name}", logits[name], logits[PLIANT], OTHER_WEIGHTS)
        before, seconds, after = self._bandwidth(), self._time(works), self._bandwidth()
        bandwidth = max(before, after)
        shares = {name: read[name] / seconds[name] / bandwidth for name in seconds}
        used = f"{shares.pop(PLIANT):.0%} of {bandwidth / 1e9:.1f} GB/s"
        note = f"At past {past:,}, a token reads {read[PLIANT] / 1e6:.1f} MB in Pliant"
        if shares:
            rival = max(shares, key=shares.__getitem__)
            used += f"; the rival {shares[rival]:.0%}"
            note += f", and {read[rival] / 1e6:.1f} MB in llama.cpp"
        self.notes.append(note)
        return self._row(title, 1, seconds, 1.4, used)

    def _bandwidth(self) -> float:
        wait_until_idle()
        limit, threads = machine.LIMITS["decoder"], [self._threads]
        rates = machine.measure(self._options.benchmarks, limit, threads, self.model.code_level)
        return rates[self._threads] * 1e9

    def batch(self) -> list[str]:
        states = [self.model.state()]
        self.model.run(step(IDS[: max(BATCH_PASTS)], 0), state=states[0], last_position=True)
        states += [states[0].copy() for _ in BATCH_PASTS[1:]]
        calls = [step(IDS[past : past + 1], past) for past in BATCH_PASTS]

        def go_back() -> None:
            for state, past in zip(states, BATCH_PASTS, strict=True):
                state.truncate(past)

        def together() -> list[dict[str, Array]]:
            return self.model.run_batch(calls, states=states, last_position=True)

        def one_by_one() -> list[dict[str, Array]]:
            pairs = zip(calls, states, strict=True)
            return [self.model.run(call, state=state, last_position=True) for call, state in pairs]

        title = f"Next token of {len(calls)}, pasts {min(BATCH_PASTS)} to {max(BATCH_PASTS)}"
        logits = []
        for run in (together, one_by_one):
            go_back()
            logits.append(np.concatenate([outputs["logits"] for outputs in run()]))
        require_close(title, logits[0], logits[1], SAME_WEIGHTS)
        works = {PLIANT: Work(together, go_back), "Pliant, one by one": Work(one_by_one, go_back)}
        return self._row(title, len(calls), self._time(works), 3)

    def rows(self) -> Iterator[list[str]]:
        parts = self._options.parts
        if "plain" in parts:
            yield from self.plain()
        for length in self._options.lengths:
            if "prompt" in parts:
                yield self.prompt(length)
            if "next" in parts:  # It finds the caches as the prompt left them.
                yield self.next_token(length)
        if "batch" in parts:
            yield self.batch()


class Results(NamedTuple):
    rows: list[list[str]]
    notes: list[str]


def measure(options: argparse.Namespace, threads: int) -> Results:
    with ExitStack() as stack:
        race, rows = Race(options, threads, stack), []
        for row in race.rows():
            say(" | ".join(row))
            rows.append(row)
    return Results(rows, race.notes)


def report_speed(options: argparse.Namespace) -> None:
    results = []
    for threads in options.threads:
        # Each count gets a new process, because OpenMP keeps to the CPUs that it saw first.
        spawn = multiprocessing.get_context("spawn")
        with pinned(Seat(PLIANT, threads)), ProcessPoolExecutor(1, spawn) as process:
            results.append(process.submit(measure, options, threads).result())

    print(f"- Model: {SMOLLM2}")
    print(
        f"- Rates: tokens a second, the median of {options.rounds} turns. A rival is the fastest "
        "of its forms."
    )
    for note in results[0].notes:
        print(f"- {note}")
    by_work = zip(*(each.rows for each in results), strict=True)
    print_table(HEADING, [row for rows in by_work for row in rows])


def counts(text: str) -> list[int]:
    return [positive(each) for each in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__, runs_program=False)
    add, parts = parser.add_argument, [*TIMED_PARTS, "perplexity"]
    add("--parts", nargs="+", choices=parts, default=TIMED_PARTS, help="default: the timed ones")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="with none, Pliant runs alone")
    add("--threads", type=counts, default=[1, 2], metavar="N,N")
    add("--lengths", type=counts, default=[128, 2048], metavar="N,N", help="of prompts and pasts")
    add("--text", type=Path, help="a file, for perplexity")
    parser.add_turns(3, 0.2)
    parser.add_count("--windows", 16, "how many stretches of text, for perplexity")
    parser.add_path("--int4", DEFAULT_FOLDER / INT4, "the builder's folder")
    parser.add_path("--gguf", DEFAULT_FOLDER / Q4_0, "llama.cpp's file")
    parser.add_path("--benchmarks", BUILD / "bin/pliant-benchmarks", "measures the bandwidth")
    options = parser.parse_args()
    if max(options.lengths) >= len(IDS):
        parser.error(f"--lengths must be below {len(IDS)}")
    machine.require_cpus(options.threads)
    if "next" in options.parts:
        existing(options.benchmarks, "scripts/build")
    exported(options.int4 / "model.onnx", INT4)
    if "llama.cpp" in options.peers:
        exported(options.gguf, Q4_0)
    return options


def main() -> None:
    options = parse_options()
    if set(options.parts) & set(TIMED_PARTS):
        report_speed(options)
    if "perplexity" in options.parts:
        from parts.decoding import (
            perplexity,  # It loads PyTorch, whose OpenMP must stay out of the timings.
        )

        perplexity.report(options)


if __name__ == "__main__":
    main()
