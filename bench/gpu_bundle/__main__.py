"""Checks Pliant's results on this machine's GPU, through CUDA and Vulkan, and times f16 models.

CUDA_VISIBLE_DEVICES chooses CUDA's GPU. The models are generated into TMPDIR, and take about 10 GB.
The exit status is 1 if a check fails, or if the time runs out before Pliant's own part is done.
"""

import argparse
import fnmatch
import gzip
import math
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from . import plan, report
from .processes import Processes
from .results import Results
from .stages import Stages

BUNDLE = Path(__file__).resolve().parents[1]
BYTES_FOR_A_JOB = 6 << 30  # Of the host's memory, for a process of PyTorch's and its compilers


def default_jobs() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(min(len(os.sched_getaffinity(0)), memory // BYTES_FOR_A_JOB), 1)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path(), help="the folder for results.md and results.json")
    add("--budget", type=float, default=540, help="seconds for the whole run (default: 540)")
    add("--seconds", type=float, default=0.5, help="to time each figure for (default: 0.5)")
    add("--jobs", type=int, default=default_jobs(), help="programs at once, except when timing")
    add("--cases", default="*", metavar="PATTERN", help="check only these, such as 'hard/nan*'")
    add("--models", nargs="+", metavar="NAME", help="time only these, such as BERT-base")
    add("--skip", nargs="+", default=[], choices=["cases", "sanitizer", "peer", *plan.TARGETS])
    add("--tiny", action="store_true", help="rehearse with tiny models")
    add("--peer-device", default="cuda", choices=["cuda", "cpu"], help="cpu is for rehearsing")
    return parser


def environment(scratch: Path) -> dict[str, str]:
    """Gives the compilers caches that can be written, and Pliant the cuBLASLt of pip's PyTorch."""
    libraries = [os.environ.get("LD_LIBRARY_PATH", "")]
    for folder in sys.path:
        libraries += {str(path.parent) for path in Path(folder).glob("nvidia/*/lib/libcublasLt.*")}
    return {
        "CUDA_CACHE_PATH": str(scratch / "cuda-cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor-cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # The cells compile side by side instead.
        **os.environ,
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
    }


def unpack_runner(scratch: Path) -> None:
    runner = scratch / "runner"
    with gzip.open(BUNDLE / "runner.gz") as packed, runner.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    runner.chmod(0o755)


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if not all(0 < number < math.inf for number in (options.budget, options.seconds, options.jobs)):
        parser.error("--budget, --seconds and --jobs must be positive")
    if set(plan.TARGETS) <= set(options.skip):
        parser.error("--skip leaves no kind of device to check")
    cells = plan.tiny_plan() if options.tiny else plan.full_plan()
    models = sorted({cell.model for cell in cells})
    options.models = options.models or models
    if not set(options.models) <= set(models):
        parser.error(f"--models takes only {', '.join(models)}")
    folder = BUNDLE / "cases"
    every_case = sorted(str(path.parent.relative_to(folder)) for path in folder.rglob("model.onnx"))
    if not (cases := fnmatch.filter(every_case, options.cases)):
        parser.error(f"no case in {folder} matches '{options.cases}'")

    results = Results(cells, cases, is_rehearsal=options.tiny or options.peer_device != "cuda")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        report.write(results, options.output)
    except OSError as error:
        parser.error(f"cannot write the results; name another folder with --output: {error}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        processes = Processes(options.budget, environment(scratch))
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: processes.interrupt())
        unpack_runner(scratch)
        Stages(options, results, processes, folder, scratch).run()
        report.write(results, options.output)
        print(f"\n{report.markdown(results)}", end="", flush=True)
    return 0 if results.is_success() else 1


if __name__ == "__main__":
    sys.exit(main())
