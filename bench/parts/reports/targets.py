"""Each speed target, against the figure that was measured."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from parts.harness import machine
from parts.models.workloads import IN_CACHE, NEXT_TOKENS, OUT_OF_CACHE, TEXTS, WORKLOADS
from parts.reports import results
from parts.reports.results import ONNX_RUNTIMES, PEERS, PLIANT, REFERENCE, Result, Row

ENCODERS = [workload for workload in WORKLOADS.values() if workload.family == "encoder"]
HEADING = ["Work", "Threads", "Figure", "Target", "Measured", "Met"]


@dataclass(frozen=True)
class Target:
    work: str
    threads: str
    figure: str
    goal: float
    measured: float | None
    is_share: bool = False
    is_ceiling: bool = False

    def cells(self) -> list[str]:
        def show(value: float) -> str:
            return f"{value:.0%}" if self.is_share else f"{value:.2f}"

        goal = f"{'≤' if self.is_ceiling else '≥'} {show(self.goal)}"
        if self.measured is None:
            return [self.work, self.threads, self.figure, goal, "not measured", ""]
        met = self.measured <= self.goal if self.is_ceiling else self.measured >= self.goal
        return [
            self.work,
            self.threads,
            self.figure,
            goal,
            show(self.measured),
            "yes" if met else "no",
        ]


class Figures:
    """Those of one thread count. A figure is None unless all of its cells were run."""

    def __init__(self, run: Mapping[str, Result], threads: int) -> None:
        self._run, self.threads = run, threads

    def row(self, workload: str, cell: str) -> Row | None:
        rows = self._run[workload]["rows"] if workload in self._run else []
        return next((r for r in rows if (r["cell"], r["threads"]) == (cell, self.threads)), None)

    def speed_up(self, workload: str, cell: str, over: Sequence[str]) -> float | None:
        row = self.row(workload, cell)
        return results.speed_up(row, over) if row else None

    def net_speed_up(self, workload: str, cell: str) -> float | None:
        """Over ONNX Runtime, once the time of an empty call is taken from each side."""
        row, floor = self.row(workload, cell), self.row("floor", WORKLOADS["floor"].cells[0].name)
        if not row or not floor:
            return None
        ours, theirs = (
            row["timings"][name]["median"] - floor["timings"][name]["median"]
            for name in (PLIANT, REFERENCE)
        )
        return theirs / ours

    def share(self, workload: str, cell: str) -> float | None:
        row = self.row(workload, cell)
        return results.share_of_limit(row) if row else None

    def encoder_speed_ups(self, over: Sequence[str]) -> dict[str, float]:
        """By cell, and empty unless every one of `over` ran in every cell."""
        speed_ups = {}
        for workload in ENCODERS:
            for cell in TEXTS:
                row = self.row(workload.name, cell.name)
                ratio = row and row["timings"].keys() >= set(over) and results.speed_up(row, over)
                if not ratio:
                    return {}
                speed_ups[f"{workload.title} {cell.name}"] = ratio
        return speed_ups


def encoder_targets(figures: Figures) -> Iterator[Target]:
    work, threads = "MiniLM-L6 and BERT-base", str(figures.threads)
    over_all = figures.encoder_speed_ups(PEERS)
    for over, ratios, goal in [
        ("ONNX Runtime", figures.encoder_speed_ups(ONNX_RUNTIMES), 1.45),
        ("the fastest peer", over_all, 1.10),
    ]:
        mean = statistics.geometric_mean(ratios.values()) if ratios else None
        yield Target(work, threads, f"Speed-up over {over}, geometric mean", goal, mean)
    worst = min(over_all, key=over_all.__getitem__, default="")
    figure = "Least speed-up over the fastest peer" + (worst and f" ({worst})")
    yield Target(work, threads, figure, 1, over_all.get(worst))
    if figures.threads == 1:
        share = figures.share("bert", "1x128")
        yield Target("BERT-base 1x128", threads, "Share of FMA peak", 0.85, share, is_share=True)


def cell_targets(figures: Figures) -> Iterator[Target]:
    goals, threads = {"decoder": 1.25, "image": 1.0, "chain": 2.0}, str(figures.threads)
    for workload in WORKLOADS.values():
        for cell in workload.cells if workload.family in goals else ():
            work = f"{workload.title} {cell.name}"
            if cell == IN_CACHE:
                ratio = figures.net_speed_up(workload.name, cell.name)
                figure = "Speed-up over ONNX Runtime, less an empty call"
                yield Target(work, threads, figure, goals[workload.family], ratio)
            elif cell != OUT_OF_CACHE:
                ratio = figures.speed_up(workload.name, cell.name, ONNX_RUNTIMES)
                goal = goals[workload.family]
                yield Target(work, threads, "Speed-up over ONNX Runtime", goal, ratio)
            if cell in (*NEXT_TOKENS, OUT_OF_CACHE):
                figure = f"Share of {machine.LIMITS[workload.family].title}"
                share = figures.share(workload.name, cell.name)
                yield Target(work, threads, figure, 0.8, share, is_share=True)


def all_targets(run: Mapping[str, Result]) -> list[Target]:
    """Those for different thread counts come together."""
    targets = []
    for threads in (1, 2):
        figures = Figures(run, threads)
        targets += [*encoder_targets(figures), *cell_targets(figures)]
        share = results.first_result_share(run["bert"], threads) if "bert" in run else None
        figure = "Time to first result, as a share of ONNX Runtime's"
        targets.append(
            Target("BERT-base", str(threads), figure, 0.2, share, is_share=True, is_ceiling=True)
        )
    one, two = (Figures(run, threads).row("bert", "1x128") for threads in (1, 2))
    scaling = (
        one["timings"][PLIANT]["median"] / two["timings"][PLIANT]["median"] if one and two else None
    )
    targets.append(Target("BERT-base 1x128", "2", "Speed-up over one thread", 1.8, scaling))
    works = [target.work for target in targets]
    return sorted(targets, key=lambda target: works.index(target.work))
