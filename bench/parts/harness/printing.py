"""Markdown tables for the standard output, and progress for the standard error."""

import sys
from collections.abc import Iterable, Sequence


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def require_none(failed: Sequence[str], fault: str) -> None:
    if failed:
        raise SystemExit(f"error: {', '.join(failed)}: {fault}")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> None:
    """More rows may follow with `print_row`."""
    print()
    print_row(*heading)
    print_row(*["---"] * len(heading))
    for row in rows:
        print_row(*row)
