"""Runs one workload: starts the contenders, checks their outputs, and times them in turns."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import contenders
import results
import workloads
from agreement import greatest_difference
from contenders import Contender, PeerError
from peer_worker import Job
from pliant_cli import Array, Inputs, compile_model
from results import PLIANT, REFERENCE, Row, Start
from workloads import Cell, Workload

LONG_CALL_MS = 400


class Seat(NamedTuple):
    name: str
    threads: int


def relative_difference(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Logits reach the hundreds, so each output is measured against its greatest finite value."""
    if len(actual) != len(expected):
        return float("inf")
    return max(
        greatest_difference([got], [want])
        / (float(np.abs(want[np.isfinite(want)]).max(initial=0)) or 1)
        for got, want in zip(actual, expected, strict=True)
    )


@contextmanager
def pinned(seat: Seat) -> Iterator[None]:
    """Processes started within get the same CPUs as their rivals, since CPUs differ in noise."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[: seat.threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Contest:
    """Every contender is there at every thread count at once, so that noise falls on all alike."""

    def __init__(self, workload: Workload, options: argparse.Namespace) -> None:
        self._workload, self._options = workload, options
        self._folder: Path = options.cache / workload.name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._onnx_path = workload.onnx_path(options.models, self._folder)
        flags = [f"--cpu={options.cpu}"] if options.cpu else []
        output = self._folder / "model.pliant"
        self._model = compile_model(options.pliant, self._onnx_path, output, flags)
        self._report = self._model.inspect()
        self.level: str = self._report["code"][0]["level"]
        self._seats: dict[Seat, Contender] = {}
        self._first_results: dict[Seat, list[float]] = {}
        self.notes: dict[str, str] = {}
        self.failures: list[str] = []

    @contextmanager
    def _surviving(self, name: str, when: str) -> Iterator[None]:
        """Notes a peer's failure. Nothing can be compared without Pliant or the reference."""
        try:
            yield
        except PeerError as error:
            failure = f"{results.TITLES[name]} failed {when}: {error}"
            if name in (PLIANT, REFERENCE):
                raise SystemExit(f"error: {self._workload.title}: {failure}") from None
            if failure not in self.failures:
                self.failures.append(failure)
                say(f"  {failure} (see {self._folder / name}.log)")

    def _job(self, name: str) -> Job:
        workload, sizes = self._workload, self._workload.transformer
        return Job(
            family=workload.family,
            onnx_path=self._onnx_path,
            folder=self._folder / name,
            repository=workload.repository,
            layers=sizes.layers if sizes else 0,
            heads=sizes.heads if sizes else 0,
            width=sizes.width if sizes else 0,
            output_count=len(self._report["outputs"]),
        )

    def _inputs(self, cell: Cell) -> Inputs:
        return workloads.make_inputs(self._model, self._report, cell)

    def start(self, peers: Sequence[str]) -> None:
        """Loads each contender, which also gives its time to a first result."""
        for name in peers:
            with self._surviving(name, "to prepare the model"):
                self.notes[name] = contenders.prepare(name, self._job(name))
        for threads in self._options.threads:
            self._seats[Seat(PLIANT, threads)] = contenders.Pliant(self._model, threads)
            for name in self.notes:
                self._seats[Seat(name, threads)] = contenders.Peer(name, self._job(name), threads)

        inputs = self._inputs(self._workload.cells[0])
        for load in range(self._options.loads if self._workload.repository else 1):
            for seat, contender in list(self._seats.items()):
                if load == 0 or seat.name in (PLIANT, *results.ONNX_RUNTIMES):
                    self._load(seat, contender, inputs)

    def _load(self, seat: Seat, contender: Contender, inputs: Inputs) -> None:
        with self._surviving(seat.name, "to give a first result"), pinned(seat):
            try:
                time = contender.first_result(inputs)
            except PeerError:
                self._seats.pop(seat).close()
                raise
            self._first_results.setdefault(seat, []).append(time)

    def _check(self, cell: Cell, inputs: Inputs) -> dict[Seat, float]:
        """Enters the cell, and returns the differences of those whose outputs are right."""
        differences, expected = {}, None
        for seat in sorted(self._seats, key=lambda seat: seat.name != REFERENCE):
            with self._surviving(seat.name, f"at {cell.name}"), pinned(seat):
                outputs = self._seats[seat].enter(inputs)
                expected = expected or outputs
                difference = relative_difference(outputs, expected)
                if difference > self._options.tolerance:
                    raise PeerError(f"its outputs differ from ONNX Runtime's by {difference:.1e}")
                differences[seat] = difference
        return differences

    def _take_turns(self, cell: Cell, seats: list[Seat]) -> dict[Seat, list[list[float]]]:
        seconds = self._options.seconds
        turns: dict[Seat, list[list[float]]] = {seat: [] for seat in seats}
        warm_up = seconds / 5
        for turn in range(self._options.rounds):
            first = turn * len(seats) // self._options.rounds
            for seat in seats[first:] + seats[:first]:
                if seat not in turns:
                    continue
                with self._surviving(seat.name, f"at {cell.name}"), pinned(seat):
                    earlier = turns.pop(seat)
                    times = self._seats[seat].turn(seconds, warm_up)
                    turns[seat] = [*earlier, times]
                    # Such a call gains little from the one before. Every process has made one.
                    if min(times) > LONG_CALL_MS and len(times) == 1:
                        warm_up = 0
        return turns

    def run(self, cell: Cell) -> list[Row]:
        inputs = self._inputs(cell)
        differences = self._check(cell, inputs)
        turns = self._take_turns(cell, [seat for seat in self._seats if seat in differences])
        work = workloads.work(self._workload, cell, inputs, self._onnx_path)
        rows = []
        for threads in self._options.threads:
            timings = {
                seat.name: results.summarize(turns[seat], differences[seat])
                for seat in self._seats
                if seat in turns and seat.threads == threads
            }
            rows.append(
                Row(cell=cell.name, threads=threads, work=work, limit=None, timings=timings)
            )
            times = ", ".join(f"{name} {each['median']:.4g}" for name, each in timings.items())
            say(f"  {cell.name}, threads {threads}: {times} ms")
        return rows

    def starts(self) -> list[Start]:
        starts = []
        for seat, contender in self._seats.items():
            with self._surviving(seat.name, "to give its memory"):
                peak, idle = contender.memory()
                starts.append(
                    Start(
                        contender=seat.name,
                        threads=seat.threads,
                        first_results=self._first_results[seat],
                        peak_bytes=peak,
                        idle_bytes=idle,
                    )
                )
        return starts

    def close(self) -> None:
        for contender in self._seats.values():
            contender.close()
        self._model.path.unlink()
