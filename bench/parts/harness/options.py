"""The kinds of options that several scripts take."""

import argparse
from collections.abc import Collection
from pathlib import Path

from parts.harness.paths import BUILD, ROOT


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def duration(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")
    return float(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None, runs_program: bool = True) -> None:
        super().__init__(description=description, formatter_class=argparse.RawTextHelpFormatter)
        if runs_program:
            self.add_path("--pliant", BUILD / "bin" / "pliant", "the program")

    def add_path(self, flag: str, default: Path, text: str) -> None:
        text += f" (default: {default.relative_to(ROOT)})"
        self.add_argument(flag, type=Path, default=default, metavar="PATH", help=text)

    def add_count(self, flag: str, default: int, text: str) -> None:
        text += f" (default: {default})"
        self.add_argument(flag, type=positive, default=default, metavar="N", help=text)

    def add_names(self, flag: str, names: Collection[str], default: Collection[str] = ()) -> None:
        """Chooses some of `names`. Without a default, that is all of them."""

        def known(name: str) -> str:
            if name not in names:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(names)}")
            return name

        text = f"any of {', '.join(names)} (default: {' '.join(default) or 'all'})"
        count, chosen = "+" if flag.startswith("-") else "*", list(default or names)
        self.add_argument(flag, nargs=count, type=known, default=chosen, metavar="NAME", help=text)

    def add_threads(self, *default: int) -> None:
        self.add_argument("--threads", nargs="+", type=positive, default=[*default], metavar="N")

    def add_turns(self, rounds: int, seconds: float) -> None:
        self.add_count("--rounds", rounds, "turns for each contender")
        text = f"length of one turn, which has at least a call (default: {seconds})"
        self.add_argument("--seconds", type=duration, default=seconds, help=text)
