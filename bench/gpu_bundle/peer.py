"""Has torch_worker.py time the peer, with one process for each cell.

Compiling takes far longer than timing. So a group of cells prepare a form at once, and are then
timed in turn while the others wait.
"""

import contextlib
import json
import select
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .plan import PEERS, TOLERANCE, Cell
from .processes import Processes, last_lines
from .results import LATE, Outcome, Status


class Worker:
    """Once it has died or missed a deadline, it gives that as its answer to everything."""

    def __init__(self, processes: Processes, arguments: list[str]) -> None:
        self._processes = processes
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-B", "-P", "-m", f"{__package__}.torch_worker", *arguments]
        self._process = processes.start(command, self._errors)
        self._end: Outcome | None = None

    def ask(self, request: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # `answer` then says why.
            self._process.stdin.write(f"{request}\n".encode())

    def answer(self, deadline: float) -> Outcome:
        if self._end is not None:
            return self._end
        answers = self._process.stdout
        assert answers is not None
        is_ready = select.select([answers], [], [], max(deadline - time.monotonic(), 0))[0]
        if is_ready and (line := answers.readline()):
            figures = json.loads(line)
            if "error" in figures:
                return Outcome(Status.MISSING, figures["error"])
            return Outcome(Status.PASSED, figures=figures)
        self._end = LATE
        if not self._processes.is_past(deadline):
            self._errors.seek(0)
            cause = last_lines(self._errors.read().decode(errors="replace"), 1)
            self._end = Outcome(Status.MISSING, f"PyTorch's process ended: {cause}")
        self.close()
        return self._end

    def close(self) -> None:
        self._processes.stop(self._process)
        self._errors.close()


def time_group(
    processes: Processes, cells: list[Cell], models: Path, device: str, seconds: float
) -> Iterator[tuple[Cell, str, Outcome]]:
    """Gives the outcome of each cell in each form, as soon as it is known."""
    if processes.is_past(processes.deadline()):
        return
    turn = 1.2 * seconds + 0.4  # About what timing and checking one form of one cell takes
    with contextlib.ExitStack() as stack:
        workers = {}
        for cell in cells:
            (call,) = cell.calls
            arguments = [str(models / cell.model), call, device, str(seconds), str(TOLERANCE)]
            workers[cell] = stack.enter_context(contextlib.closing(Worker(processes, arguments)))
        for number, form in enumerate(PEERS):
            # Those that are still preparing are given up while there is time to measure the rest.
            # The first form is worth having even if no other will be.
            turns_left = len(cells) * (len(PEERS) - number if number else 1)
            deadline = processes.deadline() - turn * turns_left
            for worker in workers.values():
                worker.ask(f"prepare {form}")
            prepared = {cell: worker.answer(deadline) for cell, worker in workers.items()}
            for cell, outcome in prepared.items():
                if outcome.passed:
                    workers[cell].ask(f"time {form}")
                    outcome = workers[cell].answer(processes.deadline())
                yield cell, form, outcome
