"""Times whole models in f32 beside ONNX Runtime, and prints a Markdown table."""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import onnx

from parts.harness import machine
from parts.harness.options import Parser
from parts.harness.pliant_cli import Inputs, compile_model
from parts.harness.printing import print_row, print_table, require_none, say
from parts.peers import contenders
from parts.peers.contenders import Contender, PeerError
from parts.peers.contest import LONG_CALL_MS, Seat, pinned
from parts.peers.worker import Job
from parts.reports.results import PLIANT, REFERENCE
from published import DEFAULT_FOLDER, verdict
from published.catalogue import ENTRIES, matching
from published.reference import Reference


class Subject(NamedTuple):
    title: str
    call: int  # Which of the entry's calls is timed


SUBJECTS = {
    "mobilenetv2": Subject("MobileNetV2", 0),
    "nudenet-yolov8": Subject("YOLOv8n, from NudeNet", 0),
    "ddddocr-rec": Subject("OCR with an LSTM, from ddddocr", 1),
    "detr": Subject("DETR ResNet-50", 1),
    "whisper-encoder": Subject("Whisper tiny's encoder", 0),
    "wav2vec2": Subject("wav2vec2 base", 1),
    "piper-ljspeech": Subject("Piper, ljspeech medium", 1),
    "kokoro": Subject("Kokoro", 0),
}

Times = dict[Seat, list[float]]  # The median ms of each turn


def take_turns(seats: Mapping[Seat, Contender], rounds: int, seconds: float) -> Times:
    """Rivals follow each other, and swap places in each round. Only one of them runs at a time."""
    times: Times = {seat: [] for seat in seats}
    order = list(seats)
    for _ in range(rounds):
        for seat in order:
            # A long call gains little from the one before, and every process has made one.
            is_long = bool(times[seat]) and times[seat][-1] > LONG_CALL_MS
            with pinned(seat):
                calls = seats[seat].turn(seconds, 0 if is_long else seconds / 5)
            times[seat].append(statistics.median(calls))
        order.reverse()
    return times


def without_output_shapes(path: Path, copy: Path) -> Path:
    """ONNX Runtime cannot bind an output whose declared rank is wrong, as ddddocr's is."""
    model = onnx.load(path)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, copy)
    return copy


def measure(model: Reference, inputs: Inputs, options: argparse.Namespace) -> Times:
    """Pliant's outputs must pass as in check.py, at each count of threads, before it is timed."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        start = time.perf_counter()
        compiled = compile_model(options.pliant, model.path, scratch / "model.pliant")
        say(f"{model.name}: compiled in {time.perf_counter() - start:.0f} s")
        source = without_output_shapes(model.path, scratch / "model.onnx")
        job = Job("whole", source, scratch / REFERENCE, None, 0, 0, 0, len(model.output_names))
        contenders.prepare(REFERENCE, job)
        seats: dict[Seat, Contender] = {}
        for threads in options.threads:
            ours = stack.enter_context(closing(contenders.Pliant(compiled, threads)))
            theirs = stack.enter_context(closing(contenders.Peer(REFERENCE, job, threads)))
            with pinned(Seat(REFERENCE, threads)):
                outputs = ours.enter(inputs)
                theirs.first_result(inputs)
                theirs.enter(inputs)
            found = verdict.judge(ENTRIES[model.name], model, inputs, outputs)
            if not found.passed:
                raise SystemExit(f"error: with {threads} threads, Pliant {found}")
            seats |= {Seat(PLIANT, threads): ours, Seat(REFERENCE, threads): theirs}
        return take_turns(seats, options.rounds, options.seconds)


def speed_up(times: Times, threads: int) -> float:
    """The median of the rounds' ratios, so that a busy moment falls on both sides."""
    pairs = zip(times[Seat(REFERENCE, threads)], times[Seat(PLIANT, threads)], strict=True)
    return statistics.median(theirs / ours for theirs, ours in pairs)


def report(names: Sequence[str], options: argparse.Namespace) -> list[str]:
    """Prints each row as it is measured. Returns the names that could not be."""
    print_table(["Model", "Input", "Threads", "Pliant, ms", "ONNX Runtime, ms", "Speed-up"])
    ratios: dict[int, list[float]] = {threads: [] for threads in options.threads}
    failed = []
    for name in names:
        title, call = SUBJECTS.get(name, Subject(name, 1))
        try:
            model = Reference(options.folder, name)
            inputs = next(itertools.islice(ENTRIES[name].calls(model), call, None))
            times = measure(model, inputs, options)
        except (SystemExit, PeerError) as error:
            say(f"{name}: {error}")
            failed.append(name)
            continue
        shape = "x".join(map(str, next(iter(inputs.values())).shape))
        for threads, found in ratios.items():
            found.append(speed_up(times, threads))
            ms = [statistics.median(times[Seat(each, threads)]) for each in (PLIANT, REFERENCE)]
            print_row(title, shape, threads, *(f"{t:.4g}" for t in ms), f"{found[-1]:.2f}")
    if not failed:  # A mean of only those that ran would flatter Pliant.
        for threads, found in ratios.items():
            mean = statistics.geometric_mean(found)
            print_row("Geometric mean", "", threads, "", "", f"{mean:.2f}")
    return failed


def main() -> None:
    parser = Parser(__doc__)
    names = f"a part of any of {', '.join(SUBJECTS)}, or the whole name of another file"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_path("--folder", DEFAULT_FOLDER, "holds NAME.onnx")
    parser.add_threads(1, 2)
    parser.add_turns(5, 0.25)
    options = parser.parse_args()
    machine.require_cpus(options.threads)
    others = [name for name in options.names if name in ENTRIES and name not in SUBJECTS]
    require_none(report(matching(options.names, [*SUBJECTS, *others]), options), "not timed")


if __name__ == "__main__":
    main()
