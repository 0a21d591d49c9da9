"""Where the scripts keep their files."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"


def existing(path: Path, command: str) -> Path:
    """Exits if the file is missing, and names the command that makes it."""
    if not path.exists():
        raise SystemExit(f"error: there is no {path}; run {command}")
    return path
