"""The rows of the comparison in lower precision, their targets, and its results as Markdown."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from parts.harness.printing import print_table
from parts.models import lowered
from parts.models.workloads import IMAGES, TEXTS, WORKLOADS, Cell
from parts.peers import instruction_sets
from parts.reports import results
from parts.reports.results import ONNX_RUNTIMES, PLIANT, REFERENCE, Row

PLAIN = "pliant-f32"  # Pliant without --precision
TITLES = {name: results.TITLES[name] for name in (PLIANT, *ONNX_RUNTIMES, "openvino")}
TITLES[PLAIN] = "Pliant in f32"
ENCODERS = ("minilm", "bert")
HALF_PADDED = Cell("half-padded", (8, 128))
WORST_CELL = 0.97
LARGEST_SIZE = 1.15


@dataclass(frozen=True)
class Work:
    title: str
    form: str
    goals: tuple[float, float]  # With VNNI and BF16, and with AVX2 alone
    models: tuple[str, ...] = ENCODERS
    cells: tuple[Cell, ...] = TEXTS
    flags: tuple[str, ...] = ()
    peers: tuple[str, ...] = (*ONNX_RUNTIMES, "openvino")

    def rivals(self, level: str) -> tuple[str, ...]:
        """Without bf16 instructions, all that is asked of --precision bf16 is to do no harm."""
        if "--precision=bf16" in self.flags and not instruction_sets.has_bf16(level):
            return (PLAIN,)
        return self.peers

    def goal(self, level: str) -> float | None:
        if level == "x86-64-v3":
            return self.goals[1]
        return self.goals[0] if level in ("x86-64-v4+amx", "x86-64-v4+bf16") else None


WORKS = {
    "dynamic": Work("A dynamic int8 file", "dynamic", (1.5, 1.1)),
    "nbits": Work("A `MatMulNBits` file of level 4", "nbits", (1.2, 1.2)),
    "bf16": Work(
        "An f32 file with `--precision bf16`", lowered.F32, (1.2, 1), flags=("--precision=bf16",)
    ),
    "qdq": Work(
        "ResNet-50 in QDQ", "qdq", (1.1, 1), ("resnet",), IMAGES, peers=(REFERENCE, "openvino")
    ),
    "padded": Work(
        "A half-padded batch with `--precision int8`, over ONNX Runtime on the f32 file",
        lowered.F32,
        (6, 3),
        cells=(HALF_PADDED,),
        flags=("--precision=int8", "--skip-padding=always"),
        peers=ONNX_RUNTIMES,
    ),
}


class Part(TypedDict):
    """One model in one work, at one level."""

    level: str
    work: str
    model: str
    setting: dict[str, str]
    remarks: list[str]
    size_ratio: float  # Of the compiled file to the ONNX file
    is_unchanged: bool  # The flags gave the same file as no flags, so there was nothing to time.
    rows: list[Row]


def join(parts: Sequence[Part]) -> list[Part]:
    """A later part replaces the cells that it has, and all else that an earlier one says."""
    joined: dict[tuple[str, str, str], Part] = {}
    for part in parts:
        key = part["level"], part["work"], part["model"]
        earlier = joined[key]["rows"] if key in joined and not part["is_unchanged"] else []
        rows = {(row["cell"], row["threads"]): row for row in earlier + part["rows"]}
        joined[key] = part.copy()
        joined[key]["rows"] = list(rows.values())
    return list(joined.values())


def ordered_rows(part: Part) -> list[Row]:
    names = [cell.name for cell in WORKS[part["work"]].cells]
    return sorted(part["rows"], key=lambda row: (row["threads"], names.index(row["cell"])))


def speed_ups(part: Part, threads: int) -> Iterator[tuple[float, str]]:
    rivals = WORKS[part["work"]].rivals(part["level"])
    for row in part["rows"]:
        if row["threads"] == threads and (ratio := results.speed_up(row, rivals)):
            yield ratio, f"{WORKLOADS[part['model']].title} {row['cell']}"


def summary_rows(work: Work, level: str, parts: Sequence[Part]) -> Iterator[list[str]]:
    goal = work.goal(level)
    target = "" if goal is None else f"{goal:g}"
    size = max(part["size_ratio"] for part in parts)
    size_cell = f"{size:.2f}" if size <= LARGEST_SIZE else f"**{size:.2f}**"
    if all(part["is_unchanged"] for part in parts):
        yield [work.title, "", "the same file as without it", target, "", size_cell, "yes"]
    for threads in sorted({row["threads"] for part in parts for row in part["rows"]}):
        if not (ratios := [each for part in parts for each in speed_ups(part, threads)]):
            continue
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        worst, where = min(ratios)
        met = ""
        if len(ratios) < (wanted := len(work.models) * len(work.cells)):
            met = f"{len(ratios)} of {wanted} cells"
        elif goal is not None:
            met = "yes" if mean >= goal and worst >= WORST_CELL else "**no**"
        worst_cell = f"{worst:.2f} ({where})"
        yield [work.title, str(threads), f"{mean:.2f}", target, worst_cell, size_cell, met]


def print_times(work: Work, level: str, parts: Sequence[Part]) -> None:
    names, rows = [PLIANT, *work.rivals(level)], []
    for part in parts:
        for row in ordered_rows(part):
            timings, ratio = row["timings"], results.speed_up(row, names[1:])
            times = [f"{timings[name]['median']:.4g}" if name in timings else "" for name in names]
            title = WORKLOADS[part["model"]].title
            rows.append([title, str(row["threads"]), row["cell"], *times, f"{ratio or 0:.2f}"])
    heading = ["Model", "Threads", "Cell", *(f"{TITLES[name]}, ms" for name in names), "Speed-up"]
    print_table(heading, rows)


def print_level(level: str, by_work: Mapping[str, list[Part]]) -> None:
    print(f"\n## {level}")
    heading = ["Work", "Threads", "Speed-up", "Target", "Worst cell", "File size", "Met"]
    rows = [row for name, each in by_work.items() for row in summary_rows(WORKS[name], level, each)]
    print_table(heading, rows)
    print()
    settings = [part["setting"] for parts in by_work.values() for part in parts]
    for key in dict.fromkeys(key for each in settings for key in each):
        print(f"- {key}: {'; '.join(dict.fromkeys(each[key] for each in settings if key in each))}")
    for name, parts in by_work.items():
        if any(part["rows"] for part in parts):
            print(f"\n### {WORKS[name].title}")
            print_times(WORKS[name], level, parts)
            print()
            for part in parts:
                print(f"- {WORKLOADS[part['model']].title}: {' '.join(part['remarks'])}")


def print_all(parts: Sequence[Part]) -> None:
    for level in instruction_sets.LEVELS:
        by_work = {
            name: sorted(found, key=lambda part: work.models.index(part["model"]))
            for name, work in WORKS.items()
            if (found := [part for part in parts if (part["level"], part["work"]) == (level, name)])
        }
        if by_work:
            print_level(level, by_work)
