"""Reads the fenced blocks, the links and the anchors of a Markdown page."""

import re
import shlex
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


def top_level():
    """The repository's own files and folders, without the build folders and Git's."""
    return [path for path in ROOT.iterdir() if not re.match(r"build|dist$|\.git$", path.name)]


def files():
    for path in top_level():
        yield from (each for each in [path, *path.rglob("*")] if each.is_file())


@dataclass
class Block:
    place: str  # Such as "README.md:12"
    language: str
    settings: dict[str, str]  # The words after the language, as in `skip="needs a GPU"`
    text: str


def blocks(page):
    text = page.read_text()
    for fence in _FENCE.finditer(text):
        line = text.count("\n", 0, fence.start()) + 1
        language, *words = shlex.split(fence[2]) or [""]
        settings = dict(word.partition("=")[::2] for word in words)
        place = f"{page.relative_to(ROOT)}:{line}"
        yield Block(place, language, settings, textwrap.dedent(fence[3]))


def links(page):
    """The relative links and images of a page."""
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors(page):
    """The anchors that GitHub gives to a page's headings. It numbers those that repeat."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", _FENCE.sub("", page.read_text()), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def matches(shown, actual):
    """Whether `actual` is the text that a page shows, apart from spacing and blank lines.

    A `...` in `shown` stands for any text within a line, or on a line of its own for any lines.
    """

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    actual_lines = lines(actual)
    starts = {0}  # Where in `actual_lines` the next shown line could be
    for line in lines(shown):
        if line == "...":
            starts = set(range(min(starts), len(actual_lines) + 1))
            continue
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        starts = {
            i + 1 for i in starts if i < len(actual_lines) and pattern.fullmatch(actual_lines[i])
        }
        if not starts:
            return False
    return len(actual_lines) in starts
