"""Writes the results as results.md and results.json."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from .plan import PEERS, TARGETS, Kind
from .results import Outcome, Results, Status
from .targets import speed_up, targets

MOST_NAMED = 4  # Of the things that one cause kept from being measured


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def milliseconds(outcome: Outcome | None, figure: str = "seconds") -> str:
    return f"{outcome.figures[figure] * 1e3:.3f}" if outcome and outcome.passed else "-"


def setup(results: Results) -> str:
    lines = [f"{name}: {value}" for name, value in results.setup.items()]
    if results.device.passed:
        figures = results.device.figures
        lines.append(f"Bandwidth of a copy: {figures['bytes_per_second'] / 1e9:.0f} GB/s")
        lines.append(f"cuBLASLt: {'found' if figures['has_cublas'] else 'not found'}")
    if results.vulkan.passed:
        lines.append(f"Vulkan's device: {results.vulkan.figures['name']}")
    for name, group in [
        ("Cases", results.cases),
        ("Cases on Vulkan", results.vulkan_cases),
        ("compute-sanitizer", results.sanitizer),
    ]:
        statuses = [outcome.status for outcome in group.values()]
        count = f"{statuses.count(Status.PASSED)} of {len(statuses)} passed"
        lines.append(f"{name}: {'not run' if set(statuses) <= {Status.MISSING} else count}")
    return "\n".join(f"- {line}" for line in lines)


def times(results: Results) -> str:
    rows = []
    for cell in sorted(results.pliant, key=lambda c: (c.model, c.kind, c.batches[0][0], c.batches)):
        own, peers = results.pliant[cell], results.peers.get(cell, {})
        ratio = speed_up(results, cell)
        columns = [milliseconds(peers.get(form)) for form in PEERS]
        rows.append([str(cell), milliseconds(own), *columns, f"{ratio:.2f}x" if ratio else "-"])
        if cell.kind == Kind.STREAM:
            repeated = milliseconds(own, "repeated_seconds")
            rows.append([f"{cell.model}, the same repeated", repeated, *"-" * (len(PEERS) + 1)])
    return table(["Milliseconds for a call", "Pliant", *PEERS.values(), "Speed-up"], rows)


def times_from_host(results: Results) -> list[str]:
    rows = [
        [str(cell), *map(milliseconds, by_target.values())]
        for cell, by_target in results.from_host.items()
    ]
    heading = ["Milliseconds, with the tensors on the host", *TARGETS.values()]
    return [table(heading, rows)] if results.vulkan.passed else []


def shortfalls(results: Results, title: str, *statuses: Status) -> list[str]:
    """A section that lists what has one of these statuses, by cause."""
    names_by_cause: dict[str, list[str]] = {}
    for name, outcome in results.outcomes().items():
        if outcome.status in statuses:
            names_by_cause.setdefault(outcome.detail, []).append(name)
    paragraphs = []
    for cause, names in names_by_cause.items():
        others = f"; and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        paragraphs += [f"{'; '.join(names[:MOST_NAMED])}{others}:", textwrap.indent(cause, "    ")]
    return [f"## {title}", *paragraphs] if paragraphs else []


def markdown(results: Results) -> str:
    """The tables come last, so that the end of a log has them."""
    rehearsal = "This is a rehearsal, with tiny models or a peer on the CPU. It shows no speed."
    rows = [(target.work, target.goal, target.shown, target.verdict) for target in targets(results)]
    paragraphs = [
        "# Pliant on a GPU",
        *([rehearsal] if results.is_rehearsal else []),
        *shortfalls(results, "Failed", Status.FAILED),
        *shortfalls(results, "Not measured", Status.LATE, Status.MISSING),
        "## Summary",
        setup(results),
        times(results),
        *times_from_host(results),
        table(["Work", "Target", "Measured", "Verdict"], rows),
    ]
    return "\n\n".join(paragraphs) + "\n"


def write(results: Results, folder: Path) -> None:
    """Replaces each file whole, so that a run that is killed leaves its last results."""
    data = {"targets": [asdict(target) for target in targets(results)], **results.as_data()}
    for name, text in [("md", markdown(results)), ("json", json.dumps(data, indent=1) + "\n")]:
        partial = folder / "results.partial"
        partial.write_text(text)
        partial.replace(folder / f"results.{name}")
