"""The `pliant` command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from pliant import _nvidia_packages


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if folders := _nvidia_packages.library_folders():
        paths = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, folders)]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    program = str(Path(__file__).parent / "bin" / "pliant")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
