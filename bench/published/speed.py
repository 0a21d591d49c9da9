"""Times whole models in f32 beside ONNX Runtime, and prints a Markdown table."""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import onnx

import contenders
from contenders import Contender, PeerError
from contest import LONG_CALL_MS, Seat, pinned, say
from peer_worker import Job
from pliant_cli import DEFAULT_PROGRAM, Inputs, compile_model
from published import DEFAULT_FOLDER, verdict
from published.catalogue import ENTRIES, matching
from published.reference import Reference
from results import PLIANT, REFERENCE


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


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def report(names: Sequence[str], options: argparse.Namespace) -> list[str]:
    """Prints each row as it is measured. Returns the names that could not be."""
    print_row("Model", "Input", "Threads", "Pliant, ms", "ONNX Runtime, ms", "Speed-up")
    print_row("---", "---", *["---:"] * 4)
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
            print_row(title, shape, str(threads), *(f"{t:.4g}" for t in ms), f"{found[-1]:.2f}")
    if not failed:  # A mean of only those that ran would flatter Pliant.
        for threads, found in ratios.items():
            mean = statistics.geometric_mean(found)
            print_row("Geometric mean", "", str(threads), "", "", f"{mean:.2f}")
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a part of any of {', '.join(SUBJECTS)}, or the whole name of another file",
    )
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="holds NAME.onnx")
    parser.add_argument("--pliant", type=Path, default=DEFAULT_PROGRAM, help="the program")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, help="of one turn for each runtime")
    parser.add_argument("--seconds", type=float, default=0.25, help="of a turn, at least one call")
    options = parser.parse_args()
    cpus = len(os.sched_getaffinity(0))
    if not all(1 <= threads <= cpus for threads in options.threads):
        parser.error(f"--threads must be from 1 to {cpus}, the number of CPUs")
    if options.rounds < 1 or options.seconds < 0:
        parser.error("--rounds must be positive, and --seconds must not be negative")
    others = [name for name in options.names if name in ENTRIES and name not in SUBJECTS]
    if failed := report(matching(options.names, [*SUBJECTS, *others]), options):
        raise SystemExit(f"error: there are no times for {', '.join(failed)}")


if __name__ == "__main__":
    main()
