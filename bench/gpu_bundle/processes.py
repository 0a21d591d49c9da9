"""Runs programs within a budget of time. A deadline is a value of time.monotonic."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .results import LATE, Outcome, Status

Command = Sequence[str | Path]


def last_lines(text: str, count: int = 12) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


class Processes:
    """Several threads may run programs at once."""

    def __init__(self, seconds: float, environment: Mapping[str, str]) -> None:
        self._start = time.monotonic()
        self._seconds = seconds
        self._environment = environment
        self._running: set[subprocess.Popen[bytes]] = set()
        self._interrupted = False

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def deadline(self, share: float = 1) -> float:
        """When that share of the whole budget will have gone."""
        return self._start + share * self._seconds

    def deadline_in(self, share: float) -> float:
        """When that share more will have gone, or the whole."""
        return min(time.monotonic() + share * self._seconds, self.deadline())

    def is_past(self, deadline: float) -> bool:
        return self._interrupted or time.monotonic() >= deadline

    def interrupt(self) -> None:
        """Ends the budget now. A signal handler may call this."""
        self._interrupted = True
        for process in list(self._running):
            self._kill(process)

    def start(self, command: Command, errors: IO[bytes] | int) -> subprocess.Popen[bytes]:
        """The process has a group of its own, so that `stop` also ends what it starts."""
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            env=self._environment,
            start_new_session=True,
        )
        self._running.add(process)
        if self._interrupted:
            self._kill(process)
        return process

    def stop(self, process: subprocess.Popen[bytes]) -> None:
        if process in self._running:
            self._running.discard(process)
            self._kill(process)
            process.wait()

    def run(self, command: Command, deadline: float) -> Outcome:
        """If it passes, its figures are the last line of JSON that it printed, or else its text."""
        if self.is_past(deadline):
            return LATE
        process = self.start(command, subprocess.STDOUT)
        try:
            output, _ = process.communicate(timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            return LATE
        finally:
            self.stop(process)
        text = output.decode(errors="replace")
        if process.returncode == 0:
            lines = [line for line in text.splitlines() if line.startswith('{"')]
            figures = json.loads(lines[-1]) if lines else {"text": last_lines(text)}
            return Outcome(Status.PASSED, figures=figures)
        if self._interrupted:
            return LATE
        if process.returncode < 0:
            text += f"\nended by a signal: {signal.strsignal(-process.returncode)}"
        return Outcome(Status.FAILED, last_lines(text, 40))

    @staticmethod
    def _kill(process: subprocess.Popen[bytes]) -> None:
        if process.returncode is None:  # Once it has been waited for, its number may be another's.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
