"""Holds the results against the targets. A target is judged only if all its figures are there."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from .plan import Cell, Kind
from .results import Results


@dataclass(frozen=True)
class Target:
    work: str
    goal: str
    value: float | None
    shown: str
    verdict: str


def speed_up(results: Results, cell: Cell) -> float | None:
    """Over the fastest of the peer's forms that were measured."""
    own = results.pliant[cell]
    peers = [o.figures["seconds"] for o in results.peers.get(cell, {}).values() if o.passed]
    return float(min(peers) / own.figures["seconds"]) if own.passed and peers else None


def against_peer(
    results: Results,
    work: str,
    cells: list[Cell],
    least: float,
    combine: Callable[[list[float]], float] = min,
) -> Target:
    ratios = [ratio for cell in cells if (ratio := speed_up(results, cell)) is not None]
    goal = f"at least {least:g}x"
    if not ratios:
        return unmeasured(work, goal)
    value = combine(ratios)
    verdict = judge(results, value >= least)
    if len(ratios) < len(cells):
        verdict = f"not judged: only {len(ratios)} of {len(cells)} cells"
    elif not all(outcome.passed for cell in cells for outcome in results.peers[cell].values()):
        verdict = "not judged: a form of the peer is missing"
    return Target(work, goal, value, f"{value:.2f}x", verdict)


def cost_of_new_shapes(results: Results, cell: Cell) -> Target:
    goal = "at most 5% slower than repeated"
    if not (own := results.pliant[cell]).passed:
        return unmeasured(str(cell), goal)
    value = own.figures["seconds"] / own.figures["repeated_seconds"] - 1
    return Target(str(cell), goal, value, f"{value:+.1%}", judge(results, value <= 0.05))


def share_of_bandwidth(results: Results, cell: Cell) -> Target:
    goal = "at least 70% of the bandwidth"
    if not (own := results.pliant[cell]).passed or not results.device.passed:
        return unmeasured(str(cell), goal)
    rate = own.figures["bytes"] / own.figures["seconds"]
    value = rate / results.device.figures["bytes_per_second"]
    return Target(str(cell), goal, value, f"{value:.1%}", judge(results, value >= 0.7))


def vulkan_beside_cuda(results: Results) -> Target:
    work, goal = "Vulkan beside CUDA, geometric mean", "at least 0.5x"
    ratios = [
        times["cuda"].figures["seconds"] / times["vulkan"].figures["seconds"]
        for times in results.from_host.values()
        if all(outcome.passed for outcome in times.values())
    ]
    if not ratios:
        return unmeasured(work, goal)
    value = statistics.geometric_mean(ratios)
    verdict = judge(results, value >= 0.5)
    if len(ratios) < len(results.from_host):
        verdict = f"not judged: only {len(ratios)} of {len(results.from_host)} cells"
    elif results.device.figures["name"] != results.vulkan.figures["name"]:
        verdict = "not judged: the two devices differ"
    return Target(work, goal, value, f"{value:.2f}x", verdict)


def unmeasured(work: str, goal: str) -> Target:
    return Target(work, goal, None, "-", "not measured")


def judge(results: Results, is_met: bool) -> str:
    if results.is_rehearsal:
        return "not judged: a rehearsal"
    return "met" if is_met else "missed"


def targets(results: Results) -> list[Target]:
    cells = {kind: [cell for cell in results.pliant if cell.kind == kind] for kind in Kind}
    dense, mean = cells[Kind.DENSE], statistics.geometric_mean
    return [
        against_peer(results, "Encoders without padding, geometric mean", dense, 1.2, mean),
        against_peer(results, "Encoders without padding, worst cell", dense, 0.95),
        *(against_peer(results, str(cell), [cell], 2) for cell in cells[Kind.MIXED]),
        *(cost_of_new_shapes(results, cell) for cell in cells[Kind.STREAM]),
        *(against_peer(results, str(cell), [cell], 1.2) for cell in cells[Kind.TOKEN]),
        *(share_of_bandwidth(results, cell) for cell in cells[Kind.TOKEN]),
        vulkan_beside_cuda(results),
    ]
