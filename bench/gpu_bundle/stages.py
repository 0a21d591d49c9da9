"""The stages of a run. Each has a share of the budget, and the peer gets whatever is left."""

import argparse
import importlib.util
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import peer, report
from .plan import PACKED, PEERS, SANITIZED_CASES, TARGETS, TOLERANCE, Cell, Kind
from .processes import Command, Processes
from .results import LATE, LEFT_OUT, Outcome, Results, Status

# Shares of the whole budget. A hang then costs one figure, and not the rest of the run.
CHECKING_ENDS = 0.45
TIMING_ENDS = 0.8
MOST_FOR_ONE_PROGRAM = 0.1
MOST_FOR_SANITIZER = 0.1

NO_GPU = Outcome(Status.MISSING, "the GPU could not be used in that way")


class Stages:
    def __init__(
        self,
        options: argparse.Namespace,
        results: Results,
        processes: Processes,
        cases: Path,
        scratch: Path,
    ) -> None:
        """`scratch` holds the runner, and gets a folder for each model."""
        self._options = options
        self._results = results
        self._processes = processes
        self._cases = cases
        self._scratch = scratch
        self._runner = scratch / "runner"
        self._cells = [cell for cell in results.pliant if cell.model in options.models]
        self._models: dict[str, Outcome] = {}  # Whether each could be made
        self._targets: list[str] = []  # Those that have a device

    def run(self) -> None:
        for cell in self._results.pliant.keys() - self._cells:
            self._abandon(cell, LEFT_OUT)
        self._describe_machine()
        self._check_cases_and_make_models()
        has_cuda = self._results.device.passed
        if has_cuda:
            self._time_pliant()
        else:
            self._results.pliant.update(dict.fromkeys(self._cells, NO_GPU))
            for cell in self._results.peers.keys() & self._cells:
                self._results.peers[cell] = dict.fromkeys(PEERS, NO_GPU)
        self._time_from_host()
        if has_cuda:
            self._sanitize()
            self._time_peer()

    def _describe_machine(self) -> None:
        commands: dict[str, Command] = {"Pliant": [self._runner, "--version"]}
        if smi := shutil.which("nvidia-smi"):
            commands["GPUs"] = [smi, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        for name, command in commands.items():
            outcome = self._run(command)
            self._results.setup[name] = " ".join(outcome.figures.get("text", "unknown").split())
        probe: Command = [self._runner, "device", "--bytes", "1M" if self._options.tiny else "1G"]
        devices = {
            target: LEFT_OUT
            if target in self._options.skip
            else self._run([*probe, "--target", target])
            for target in TARGETS
        }
        for target, outcome in devices.items():
            if outcome.figures.get("is_software") and not self._options.tiny:
                cause = f"no usable {TARGETS[target]} device: {outcome.figures['name']} is no GPU"
                devices[target] = Outcome(Status.FAILED, cause)
        self._targets = [target for target, outcome in devices.items() if outcome.passed]
        for target, outcome in devices.items():
            # One kind of device is enough.
            if self._targets and re.search(r"\bno (usable )?\w+ (driver|device)", outcome.detail):
                devices[target] = replace(outcome, status=Status.MISSING)
        self._results.device, self._results.vulkan = devices.values()
        self._note("the GPU", self._results.device)
        self._note("Vulkan's device", self._results.vulkan)

    def _check_cases_and_make_models(self) -> None:
        self._models = {cell.model: NO_GPU for cell in self._cells}
        # The models start first, because they take longest.
        tasks = {name: partial(self._make_model, name) for name in self._models if self._targets}
        places = {name: (self._models, name) for name in tasks}
        for target, cases in zip(
            TARGETS, [self._results.cases, self._results.vulkan_cases], strict=True
        ):
            if "cases" in self._options.skip or target not in self._targets:
                cases.update(dict.fromkeys(cases, LEFT_OUT if target in self._targets else NO_GPU))
                continue
            # Each has a process, since after a bad access the driver refuses all work.
            for case in cases:
                name = f"{case} on {TARGETS[target]}"
                tasks[name] = partial(self._run, self._check(case, target), CHECKING_ENDS)
                places[name] = cases, case
        for name, outcome in self._in_parallel(tasks):
            group, key = places[name]
            group[key] = outcome
            if group is self._models or not outcome.passed:
                self._note(name, outcome)
        for cell in self._cells:
            if not (made := self._models[cell.model]).passed:
                self._abandon(cell, made)
        self._cells = [cell for cell in self._cells if self._models[cell.model].passed]

    def _make_model(self, model: str) -> Outcome:
        folder = self._scratch / model
        cells = [cell for cell in self._cells if cell.model == model]
        calls = [
            f"--call={name}={','.join(map(str, lengths))}"
            for cell in cells
            for name, lengths in cell.calls.items()
        ]
        files = {
            cell.file_for(target): [
                f"--target={target}",
                *(["--skip-padding"] * (cell.file == PACKED)),
            ]
            for cell in cells
            for target in self._targets
            if target == "cuda" or cell.compares_targets
        }
        commands: list[Command] = [["export", model, folder]]
        commands += [["compile", folder / "model.onnx", *files[x], "-o", folder / x] for x in files]
        commands.append(["record", model, folder, *calls])
        deadline = self._processes.deadline(CHECKING_ENDS)
        for command in commands:
            if not (outcome := self._processes.run([self._runner, *command], deadline)).passed:
                return outcome
        return Outcome(Status.PASSED)

    def _time_pliant(self) -> None:
        for cell in self._cells:
            outcome = self._run(self._time(cell, self._options.seconds), TIMING_ENDS)
            if outcome.passed and cell.kind == Kind.TOKEN:
                outcome.figures["bytes"] = self._bytes_of_next_token(cell)
            self._results.pliant[cell] = outcome
            self._note(f"{cell} in Pliant", outcome)

    def _time_from_host(self) -> None:
        for cell in filter(lambda cell: cell.compares_targets, self._cells):
            times = self._results.from_host[cell] = dict.fromkeys(TARGETS, NO_GPU)
            for target in self._targets if "vulkan" in self._targets else []:
                command = [*self._time(cell, self._options.seconds, target), "--host"]
                times[target] = self._run(command, TIMING_ENDS)
                self._note(f"{cell} on {TARGETS[target]}, from the host", times[target])

    def _bytes_of_next_token(self, cell: Cell) -> int:
        """One reading of each matrix and of the cache, in f16."""
        sizes = json.loads((self._scratch / cell.model / "sizes.json").read_text())
        key_width = sizes["width"] // sizes["heads"] * sizes["key_heads"]
        cache = 2 * sizes["layers"] * key_width * (cell.batches[0][0] + 1)
        return int(2 * (sizes["matrix_elements"] + cache))

    def _sanitize(self) -> None:
        program = shutil.which("compute-sanitizer")
        program = program or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
        if program is None or "sanitizer" in self._options.skip:
            cause = LEFT_OUT if program else Outcome(Status.MISSING, "it is not installed")
            self._results.sanitizer["compute-sanitizer"] = cause
            return
        # The cases are mostly f32, so the smallest batch of each f16 encoder goes with them.
        dense = [cell for cell in self._cells if cell.kind == Kind.DENSE]
        dense.sort(key=lambda cell: sum(cell.batches[0]), reverse=True)
        smallest = {cell.model: cell for cell in dense}.values()
        commands = {str(cell): self._time(cell, 1e-6) for cell in smallest}
        others = (cell for cell in self._cells if cell.kind in (Kind.MIXED, Kind.TOKEN))
        commands |= {n: self._check(n) for n in SANITIZED_CASES if n in self._results.cases}
        commands |= {str(cell): self._time(cell, 1e-6) for cell in others}
        deadline = self._processes.deadline_in(MOST_FOR_SANITIZER)
        # Pliant asks the driver questions to which an error is the expected answer.
        flags = ["--error-exitcode", "1", "--print-limit", "3", "--report-api-errors", "no"]
        tasks = {
            f"{name} under {tool}": partial(
                self._processes.run, [program, "--tool", tool, *flags, *command], deadline
            )
            for tool in ("memcheck", "racecheck")
            for name, command in commands.items()
        }
        self._results.sanitizer = dict.fromkeys(tasks, LATE)
        for name, outcome in self._in_parallel(tasks):
            if "Device not supported" in outcome.detail:
                outcome = Outcome(Status.MISSING, "compute-sanitizer does not support this device")
            self._results.sanitizer[name] = replace(outcome, figures={})
            self._note(name, outcome)

    def _time_peer(self) -> None:
        options, peers = self._options, self._results.peers
        cells = [cell for cell in self._cells if cell.has_peer]
        if "peer" in options.skip or importlib.util.find_spec("torch") is None:
            absent = Outcome(Status.MISSING, "python3 has no PyTorch")
            for cell in cells:
                peers[cell] = dict.fromkeys(PEERS, LEFT_OUT if "peer" in options.skip else absent)
            return
        for first in range(0, len(cells), options.jobs):
            group = cells[first : first + options.jobs]
            for cell, form, outcome in peer.time_group(
                self._processes, group, self._scratch, options.peer_device, options.seconds
            ):
                if outcome.passed:
                    self._results.setup["PyTorch"] = outcome.figures.pop("version")
                peers[cell][form] = outcome
                self._note(f"{cell} in PyTorch ({PEERS[form]})", outcome)

    def _check(self, case: str, target: str = "cuda") -> Command:
        return [self._runner, "check", self._cases / case, f"--target={target}"]

    def _time(self, cell: Cell, seconds: float, target: str = "cuda") -> Command:
        command = "stream" if cell.kind == Kind.STREAM else "time"
        flags = [
            f"--file={cell.file_for(target)}",
            f"--seconds={seconds}",
            f"--tolerance={TOLERANCE}",
        ]
        return [self._runner, command, self._scratch / cell.model, *cell.calls, *flags]

    def _run(self, command: Command, stage_ends: float = 1) -> Outcome:
        own = self._processes.deadline_in(MOST_FOR_ONE_PROGRAM)
        return self._processes.run(command, min(own, self._processes.deadline(stage_ends)))

    def _in_parallel(
        self, tasks: Mapping[str, Callable[[], Outcome]]
    ) -> Iterator[tuple[str, Outcome]]:
        with ThreadPoolExecutor(self._options.jobs) as pool:
            names = {pool.submit(task): name for name, task in tasks.items()}
            for future in as_completed(names):
                yield names[future], future.result()

    def _abandon(self, cell: Cell, cause: Outcome) -> None:
        self._results.pliant[cell] = cause
        if cell.compares_targets:
            self._results.from_host[cell] = dict.fromkeys(TARGETS, cause)
        if cell.has_peer:
            for_peer = cause
            if cause.status == Status.FAILED:
                for_peer = Outcome(Status.MISSING, "the model could not be made")
            self._results.peers[cell] = dict.fromkeys(PEERS, for_peer)

    def _note(self, name: str, outcome: Outcome) -> None:
        print(f"{self._processes.elapsed():4.0f} s  {outcome.status:8}{name}", flush=True)
        report.write(self._results, self._options.output)
