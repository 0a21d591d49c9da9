"""Runs one workload: starts the contenders, checks their outputs, and times them in turns."""

import argparse
import datetime
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from parts.harness import machine
from parts.harness.agreement import relative_difference
from parts.harness.pliant_cli import Array, CompiledModel, Inputs, call, compile_model
from parts.harness.printing import say
from parts.models import workloads
from parts.models.workloads import Cell, Workload
from parts.peers import contenders
from parts.peers.contenders import Contender, PeerError
from parts.peers.worker import Job
from parts.reports import results
from parts.reports.results import PLIANT, REFERENCE, Row, Start, Timing

LONG_CALL_MS = 400


class Seat(NamedTuple):
    name: str
    threads: int


@dataclass(frozen=True)
class Rules:
    """The defaults compare a model in f32, on seeded inputs."""

    # Pliant may enter more than once. These are the flags with which each entry is compiled.
    builds: Mapping[str, Sequence[str]] = field(default_factory=lambda: {PLIANT: []})
    peers_in_f32: bool = True
    holds_peers: bool = False  # To the instructions of --cpu
    inputs: Callable[[Cell], Inputs] | None = None
    # Of outputs from the reference's, given the inputs.
    difference: Callable[[Sequence[Array], Sequence[Array], Inputs], float] = (
        lambda actual, expected, _: relative_difference(actual, expected)
    )
    # A peer gets no more turns in a cell once it takes this many times as long as another peer.
    hopeless: float = math.inf


@contextmanager
def pinned(seat: Seat) -> Iterator[None]:
    """Processes started within get the same CPUs as their rivals, since CPUs differ in noise."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[: seat.threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Contest:
    """Every contender is there at every thread count at once, so that noise falls on all alike."""

    def __init__(
        self, workload: Workload, options: argparse.Namespace, rules: Rules | None = None
    ) -> None:
        self._workload, self._options, self._rules = workload, options, rules or Rules()
        self._folder: Path = options.cache.resolve() / workload.name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._onnx_path = workload.onnx_path(options.models, self._folder)
        self.builds = {name: self._compile(name) for name in self._rules.builds}
        self._model = self.builds[PLIANT]
        self._report = self._model.inspect()
        self.level: str = self._report["code"][0]["level"]
        self._seats: dict[Seat, Contender] = {}
        self._first_results: dict[Seat, list[float]] = {}
        self._slow: set[Seat] = set()  # Those whose calls in this cell need no warm-up
        self.notes: dict[str, str] = {}
        self.failures: list[str] = []

    def _compile(self, name: str) -> CompiledModel:
        options, output = self._options, self._folder / f"{name}.pliant"
        flags = [*self._rules.builds[name], *([f"--cpu={options.cpu}"] if options.cpu else [])]
        return compile_model(options.pliant, self._onnx_path, output, flags)

    @contextmanager
    def _surviving(self, name: str, when: str) -> Iterator[None]:
        """Notes a peer's failure. Nothing can be compared without Pliant or the reference."""
        try:
            yield
        except PeerError as error:
            failure = f"{results.TITLES.get(name, name)} failed {when}: {error}"
            if name in (*self.builds, REFERENCE):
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
            level=self._options.cpu if self._rules.holds_peers else None,
            in_f32=self._rules.peers_in_f32,
        )

    def _inputs(self, cell: Cell) -> Inputs:
        if self._rules.inputs:
            return self._rules.inputs(cell)
        return workloads.make_inputs(self._model, self._report, cell)

    def start(self, peers: Sequence[str]) -> None:
        """Loads each contender, which also gives its time to a first result."""
        for name in peers:
            with self._surviving(name, "to prepare the model"):
                self.notes[name] = contenders.prepare(name, self._job(name))
        for threads in self._options.threads:
            for name, model in self.builds.items():
                self._seats[Seat(name, threads)] = contenders.Pliant(model, threads)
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
                ms = contender.first_result(inputs)
            except PeerError:
                self._seats.pop(seat).close()
                raise
            self._first_results.setdefault(seat, []).append(ms)

    def outputs(self, inputs: Inputs, when: str) -> dict[Seat, Sequence[Array]]:
        """Sets the inputs of later turns. Leaves out the peers that fail."""
        outputs = {}
        self._slow.clear()
        for seat, contender in self._seats.items():
            with self._surviving(seat.name, when), pinned(seat):
                start = time.perf_counter()
                outputs[seat] = contender.enter(inputs)
                if 1e3 * (time.perf_counter() - start) > 2 * LONG_CALL_MS:  # A peer makes two.
                    self._slow.add(seat)
        return outputs

    def _check(self, cell: Cell, inputs: Inputs) -> dict[Seat, float]:
        """Enters the cell, and returns the differences of those whose outputs are right."""
        differences, outputs = {}, self.outputs(inputs, f"at {cell.name}")
        expected = outputs[Seat(REFERENCE, self._options.threads[0])]
        for seat, actual in outputs.items():
            with self._surviving(seat.name, f"at {cell.name}"):
                difference = self._rules.difference(actual, expected, inputs)
                if not difference <= self._options.tolerance:
                    raise PeerError(f"its outputs differ from ONNX Runtime's by {difference:.1e}")
                differences[seat] = difference
        return differences

    def _is_hopeless(self, seat: Seat, turns: Mapping[Seat, list[list[float]]]) -> bool:
        best = {
            peer: min(map(statistics.median, times))
            for peer, times in turns.items()
            if times and peer.threads == seat.threads and peer.name not in self.builds
        }
        return seat in best and best[seat] > self._rules.hopeless * min(best.values())

    def _take_turns(
        self, cell: Cell, seats: list[Seat], rounds: int
    ) -> dict[Seat, list[list[float]]]:
        seconds = self._options.seconds
        turns: dict[Seat, list[list[float]]] = {seat: [] for seat in seats}
        for turn in range(rounds):
            first = turn * len(seats) // rounds
            for seat in seats[first:] + seats[:first]:
                if seat not in turns or self._is_hopeless(seat, turns):
                    continue
                with self._surviving(seat.name, f"at {cell.name}"), pinned(seat):
                    earlier = turns.pop(seat)
                    times = self._seats[seat].turn(
                        seconds, 0 if seat in self._slow else seconds / 5
                    )
                    turns[seat] = [*earlier, times]
                    # Such a call gains little from the one before. Every process has made one.
                    if min(times) > LONG_CALL_MS and len(times) == 1:
                        self._slow.add(seat)
                    else:
                        self._slow.discard(seat)
        return turns

    def time(
        self, cell: Cell, inputs: Inputs, rounds: int, names: Sequence[str] = ()
    ) -> dict[Seat, Timing]:
        """Checks everyone's outputs, and times those that are right, or only those named."""
        differences = self._check(cell, inputs)
        seats = [seat for seat in differences if not names or seat.name in names]
        turns = self._take_turns(cell, seats, rounds)
        return {s: results.summarize(turns[s], differences[s]) for s in seats if s in turns}

    def run(self, cell: Cell) -> list[Row]:
        inputs = self._inputs(cell)
        timed = self.time(cell, inputs, self._options.rounds)
        work = workloads.work(self._workload, cell, inputs, self._onnx_path)
        rows = []
        for threads in self._options.threads:
            timings = {seat.name: each for seat, each in timed.items() if seat.threads == threads}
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
        for model in self.builds.values():
            model.path.unlink()


def setting(options: argparse.Namespace, peers: Sequence[str]) -> dict[str, str]:
    """What a reader needs to repeat a contest. Exits if a peer is not installed."""
    return {
        "Date": datetime.date.today().isoformat(),
        "CPU": f"{machine.cpu_name()}, {machine.cpu_count()} CPUs",
        "Turns": f"{options.rounds} of {options.seconds:g} s, or of one call if that is longer",
        "Pliant": call(options.pliant, "--version").strip(),
        **{key: value for name in peers for key, value in contenders.versions(name).items()},
    }
