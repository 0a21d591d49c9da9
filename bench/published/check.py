"""Runs each file in Pliant, with no option, and compares its outputs with ONNX Runtime's."""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

from published import DEFAULT_FOLDER, cases, verdict
from published.catalogue import ENTRIES, Entry, matching
from published.reference import Reference


def compare(entry: Entry, model: Reference) -> tuple[bool, str]:
    import pliant  # Writing cases works without it.

    start = time.perf_counter()
    try:
        session = pliant.InferenceSession(model.path)
    except Exception as error:
        return False, f"REFUSED: {error}"
    seconds, verdicts = time.perf_counter() - start, []
    for position, inputs in enumerate(entry.calls(model)):
        try:
            outputs = session.run(None, inputs)
        except Exception as error:
            return False, f"FAILED in call {position}: {error}"
        verdicts.append(verdict.judge(entry, model, inputs, outputs))
        if not verdicts[-1].passed:
            return False, f"WRONG: call {position} {verdicts[-1]}"
    return True, f"ok: loads in {seconds:.1f} s, {len(verdicts)} calls, {verdict.worst(verdicts)}"


def check_here(name: str, folder: Path) -> bool:
    passed, text = compare(ENTRIES[name], Reference(folder, name))
    print(f"{name:28} {' '.join(text.split())}", flush=True)
    return passed


def check_apart(name: str, folder: Path, timeout: float) -> bool:
    """In a process of its own, so that a crash or a hang costs only this file's line."""
    command = [sys.executable, "-m", "published.check", name, f"--folder={folder}", "--in-process"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        print(f"{name:28} FAILED: not finished after {timeout:g} s", flush=True)
        return False
    if done.returncode in (0, 1) and done.stdout.startswith(name):
        print(done.stdout.splitlines()[0], flush=True)
        return done.returncode == 0
    status = signal.strsignal(-done.returncode) if done.returncode < 0 else done.returncode
    last_words = " ".join(done.stderr.strip().splitlines()[-1:])
    print(f"{name:28} FAILED: its process ended ({status}): {last_words}", flush=True)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a name, or a part of several")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="holds NAME.onnx")
    parser.add_argument("--timeout", type=float, default=600, help="in seconds, for each file")
    parser.add_argument("--in-process", action="store_true", help="start no other, as for gdb")
    parser.add_argument(
        "--write-cases",
        type=Path,
        metavar="FOLDER",
        help="instead of running Pliant, write the inputs and ONNX Runtime's outputs there",
    )
    options = parser.parse_args()
    folder: Path = options.folder
    names = matching(options.names, list(ENTRIES))
    if not options.names:  # The exports need PyTorch, so they may not have been made.
        names = [each for each in names if ENTRIES[each].source or any(folder.glob(f"{each}.onnx"))]
    if options.write_cases:
        for name in names:
            count = cases.write(ENTRIES[name], Reference(folder, name), options.write_cases)
            print(f"{name:28} {count} data sets", flush=True)
        return
    passed = sum(
        check_here(name, folder)
        if options.in_process
        else check_apart(name, folder, options.timeout)
        for name in names
    )
    print(f"{passed} passed, {len(names) - passed} failed")
    sys.exit(passed < len(names))


if __name__ == "__main__":
    main()
