"""Draws the encoders' latency against length, at a batch of one."""

from collections.abc import Mapping
from pathlib import Path

from parts.models.workloads import TEXTS, WORKLOADS
from parts.reports.results import TITLES, Result

LENGTHS = {cell.name: cell.sizes[1] for cell in TEXTS if cell.sizes[0] == 1}
# These are Okabe and Ito's colours, which the colour-blind can tell apart.
STYLES: dict[str, dict[str, object]] = {
    "pliant": {"color": "#D55E00", "marker": "o", "linewidth": 2.2, "zorder": 3},
    "ort": {"color": "#0072B2", "marker": "s"},
    "ort-optimizer": {"color": "#56B4E9", "marker": "D", "linestyle": "--"},
    "openvino": {"color": "#009E73", "marker": "^"},
    "torch": {"color": "#555555", "marker": "v"},
}
SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pliant",
    "lines.linewidth": 1.2,
    "font.size": 9,
}

Curves = dict[str, dict[int, float]]  # By contender, then by length


def panels(run: Mapping[str, Result]) -> dict[tuple[str, int], Curves]:
    found: dict[tuple[str, int], Curves] = {}
    for name, workload in WORKLOADS.items():
        for row in run[name]["rows"] if name in run and workload.family == "encoder" else []:
            for contender, timing in row["timings"].items() if row["cell"] in LENGTHS else []:
                curves = found.setdefault((workload.title, row["threads"]), {})
                curves.setdefault(contender, {})[LENGTHS[row["cell"]]] = timing["median"]
    return found


def draw(run: Mapping[str, Result], path: Path) -> None:
    """Writes nothing if no encoder was timed."""
    if not (found := panels(run)):
        return
    try:
        from matplotlib import figure, rc_context, ticker
    except ImportError:
        raise SystemExit("error: the plot needs bench/requirements-compare.txt") from None

    titles, counts = list(dict.fromkeys(t for t, _ in found)), sorted({n for _, n in found})
    with rc_context(SETTINGS):
        sheet = figure.Figure((max(7, 4.2 * len(counts)), 3.2 * len(titles)), layout="constrained")
        lines = {}
        for (title, threads), curves in found.items():
            place = titles.index(title) * len(counts) + counts.index(threads) + 1
            axes = sheet.add_subplot(len(titles), len(counts), place)
            for name, curve in curves.items():
                (lines[TITLES[name]],) = axes.loglog(
                    list(curve), list(curve.values()), markersize=4, **STYLES[name]
                )
            axes.set_title(f"{title}, {threads} thread{'s' if threads > 1 else ''}")
            axes.set(xlabel="Tokens", ylabel="Median ms")
            axes.set_xticks(list(LENGTHS.values()), map(str, LENGTHS.values()))
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        sheet.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
        sheet.savefig(path, metadata={"Date": None, "Creator": None})
