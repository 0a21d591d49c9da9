"""What is known so far. Everything starts as missing, so a run may end at any point."""

import enum
from dataclasses import asdict, dataclass, field
from typing import Any

from .plan import PEERS, TARGETS, Cell


class Status(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # Something is wrong with Pliant, or with the machine.
    LATE = "late"  # The time ran out first.
    MISSING = "missing"  # It was left out, or what it needs does not work here.


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""  # Why it did not pass
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.status == Status.PASSED


LATE = Outcome(Status.LATE, "the time ran out")
LEFT_OUT = Outcome(Status.MISSING, "a flag left it out")


class Results:
    def __init__(self, cells: list[Cell], cases: list[str], is_rehearsal: bool) -> None:
        self.is_rehearsal = is_rehearsal  # Its figures say nothing about the targets.
        self.setup: dict[str, str] = {}  # Versions and names
        self.device = LATE
        self.cases = dict.fromkeys(cases, LATE)
        self.sanitizer: dict[str, Outcome] = {}
        self.pliant = dict.fromkeys(cells, LATE)
        self.peers = {cell: dict.fromkeys(PEERS, LATE) for cell in cells if cell.has_peer}
        self.vulkan = LATE  # Its device
        self.vulkan_cases = dict.fromkeys(cases, LATE)
        # By target, with the tensors on the host, since Vulkan takes no memory from a caller
        self.from_host = {c: dict.fromkeys(TARGETS, LATE) for c in cells if c.compares_targets}

    def outcomes(self) -> dict[str, Outcome]:
        """All of them, by what each is of."""
        return {
            "the GPU's bandwidth": self.device,
            **self.cases,
            **self.sanitizer,
            "Vulkan's device": self.vulkan,
            **{f"{name} on Vulkan": outcome for name, outcome in self.vulkan_cases.items()},
            **{
                f"{cell} on {TARGETS[target]}, from the host": outcome
                for cell, by_target in self.from_host.items()
                for target, outcome in by_target.items()
            },
            **{f"{cell} in Pliant": outcome for cell, outcome in self.pliant.items()},
            **{
                f"{cell} in PyTorch ({PEERS[form]})": outcome
                for cell, forms in self.peers.items()
                for form, outcome in forms.items()
            },
        }

    def is_success(self) -> bool:
        """Nothing failed, and Pliant finished its own part. Targets and the peer do not count."""
        own = [self.device, *self.cases.values(), *self.pliant.values()]
        own += [self.vulkan, *self.vulkan_cases.values()]
        own += [outcome for times in self.from_host.values() for outcome in times.values()]
        failed = any(outcome.status == Status.FAILED for outcome in self.outcomes().values())
        return not failed and LATE not in own

    def as_data(self) -> dict[str, Any]:
        return {
            "is_rehearsal": self.is_rehearsal,
            "setup": self.setup,
            "device": asdict(self.device),
            "cases": {name: asdict(outcome) for name, outcome in self.cases.items()},
            "vulkan": asdict(self.vulkan),
            "vulkan_cases": {name: asdict(outcome) for name, outcome in self.vulkan_cases.items()},
            "sanitizer": {name: asdict(outcome) for name, outcome in self.sanitizer.items()},
            "cells": [
                {
                    "model": cell.model,
                    "kind": cell.kind,
                    "work": cell.work,
                    "pliant": asdict(outcome),
                    "peers": {form: asdict(o) for form, o in self.peers.get(cell, {}).items()},
                    "from_host": {t: asdict(o) for t, o in self.from_host.get(cell, {}).items()},
                }
                for cell, outcome in self.pliant.items()
            ],
        }
