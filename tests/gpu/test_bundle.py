"""The folder that scripts/gpu-bundle makes, moved elsewhere and run on the stand-in driver."""

import gzip
import importlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PLIANT_COMMAND", ROOT / "build/bin/pliant")).parents[1]
RUNNER = BUILD / "bin/pliant-gpu-runner"
STANDIN = BUILD / "tests/cuda_standin"
ONE_CASE = ["--cases", "hard/tail_*"]

# It speaks for torch_worker.py. Each form takes half the time of the one before.
FAKE_WORKER = """
import json, sys, time
for line in sys.stdin:
    verb, form = line.split()
    if form == "compile" and sys.argv[2].startswith("{hangs}"):
        time.sleep(600)
    seconds = dict(eager=4, compile=2, graph=1)[form]
    print(json.dumps(dict(seconds=seconds, version="fake")), flush=True)
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = tmp_path_factory.mktemp("made") / "bundle"
    subprocess.run([ROOT / "scripts/gpu-bundle", "--built", BUILD, made], check=True)
    return made.rename(tmp_path_factory.mktemp("elsewhere") / "the bundle")


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Machine:
    """It has the driver, and no programs but Python's standard library and `dirname`."""

    def __init__(self, folder):
        self.folder = folder
        self.programs = folder / "bin"
        self.programs.mkdir()
        (folder / "tmp").mkdir()
        (self.programs / "dirname").symlink_to(shutil.which("dirname"))
        write_program(self.programs / "python3", f'exec "{sys.executable}" -S "$@"')
        # It keeps a real one, which cannot work on the stand-in, from being found.
        write_program(self.programs / "compute-sanitizer", "echo Device not supported; exit 1")
        self.environment = {
            "PATH": self.programs,
            "TMPDIR": folder / "tmp",
            "LD_LIBRARY_PATH": STANDIN,
            "CUDA_STANDIN": "multiprocessors=2",
            "VK_DRIVER_FILES": folder / "none.json",
        }

    def start(self, bundle, *flags):
        command = [bundle / "run", "--tiny", "--seconds=0.001", "--jobs=3", *flags]
        return subprocess.Popen(
            command, env=self.environment, cwd=self.folder, stdout=subprocess.PIPE, text=True
        )

    def finish(self, process, status):
        """Returns the Markdown and the data."""
        output = process.communicate()[0]
        assert process.returncode == status, output
        text = (self.folder / "results.md").read_text()
        assert output.endswith(text)
        assert not list((self.folder / "tmp").glob("*/runner"))
        return text, json.loads((self.folder / "results.json").read_text())

    def run(self, bundle, *flags, status=0):
        return self.finish(self.start(bundle, *flags), status)

    def copy(self, bundle, after_record=""):
        """A copy to tamper with. Its runner is a script, which is quicker to unpack."""
        copy = self.folder / "copy"
        shutil.copytree(bundle, copy, ignore=shutil.ignore_patterns("runner.gz", "models"))
        script = (
            f'#!/bin/sh\n"{RUNNER}" "$@" || exit\n[ "$1" = record ] || exit 0\n{after_record}\n'
        )
        (copy / "runner.gz").write_bytes(gzip.compress(script.encode()))
        return copy

    def copy_with_fake_peer(self, bundle, hangs):
        copy = self.copy(bundle)
        (copy / "torch.py").touch()
        (copy / "gpu_bundle/torch_worker.py").write_text(FAKE_WORKER.format(hangs=hangs))
        return copy


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def modules(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return lambda *names: [importlib.import_module(f"gpu_bundle.{name}") for name in names]


def by_kind(data):
    return {cell["kind"]: cell for cell in data["cells"]}


def statuses(outcomes):
    return [outcome["status"] for outcome in outcomes.values()]


def test_it_has_every_case_in_under_45_mb(bundle):
    for group in ["hard", "invalid", "models"]:
        names = {path.name for path in (ROOT / "tests/cases" / group).iterdir()}
        assert {path.name for path in (bundle / "cases" / group).iterdir()} == names
    assert not any(path.is_symlink() for path in bundle.rglob("*"))
    assert sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file()) < 45e6


def test_the_runner_needs_only_the_c_library():
    headers = subprocess.check_output(["objdump", "-p", RUNNER], text=True)
    needed = {name for name in re.findall(r"NEEDED +(\S+)", headers) if not name.startswith("ld-")}
    assert needed <= {"libc.so.6", "libm.so.6"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 36  # Debian 12's


def test_it_checks_and_times_and_says_what_it_could_not(bundle, machine):
    text, data = machine.run(bundle, "--cases", "invalid/*")
    assert statuses(data["cases"]) == ["passed"] * 10
    cells = by_kind(data)
    assert cells.keys() == {"dense", "mixed", "stream", "token"}
    for cell in cells.values():
        assert cell["pliant"]["figures"]["seconds"] > 0
        assert cell["pliant"]["figures"]["row_error"] < 0.005
    assert cells["dense"]["pliant"]["figures"]["kernel_seconds"]
    matrices, cache = 2 * 64 * (64 + 32) + 3 * 64 * 64 + 64 * 100, 2 * 32 * 6
    assert cells["token"]["pliant"]["figures"]["bytes"] == 2 * (matrices + cache)
    measured = [target["goal"] for target in data["targets"] if target["value"] is not None]
    assert measured == ["at most 5% slower than repeated", "at least 70% of the bandwidth"]
    assert all(target["verdict"].startswith("not ") for target in data["targets"])
    for sentence in ["python3 has no PyTorch", "does not support this device", "cuBLASLt: not"]:
        assert sentence in text


def test_a_wrong_result_fails_and_is_not_timed(bundle, machine):
    # The last byte of either kind of file is the exponent of a float. A stream's first call is kept
    # right, so that it is a later one that fails. The mixed batch ends in padding.
    spoil = (
        "import pathlib, sys\n"
        "for path in pathlib.Path(sys.argv[1]).glob('calls/*/expected.npy'):\n"
        "    if path.parent.name != 'stream-2x6': path.write_bytes(path.read_bytes()[:-1] + b'P')"
    )
    copy = machine.copy(bundle, after_record=f'python3 -c "{spoil}" "$3"')
    (expected,) = copy.glob("cases/hard/layernorm_*/test_data_set_0/output_0.pb")
    expected.write_bytes(expected.read_bytes()[:-1] + b"\x7e")
    text, data = machine.run(copy, "--cases", "hard/layernorm_*", "--skip", "sanitizer", status=1)
    assert statuses(data["cases"]) == ["failed"]
    assert "differs in 1 of" in text
    cells = by_kind(data)
    assert cells.pop("mixed")["pliant"]["status"] == "passed"
    for cell in cells.values():
        assert "a row differs from the CPU's" in cell["pliant"]["detail"]
        assert not cell["pliant"]["figures"]


def test_what_the_sanitizer_finds_is_a_failure(bundle, machine):
    script = '[ "$2" = racecheck ] && echo Race reported && exit 1\nshift 8\nexec "$@"'
    write_program(machine.programs / "compute-sanitizer", script)
    text, data = machine.run(machine.copy(bundle), *ONE_CASE, "--models", "TinyEncoder", status=1)
    assert statuses(data["sanitizer"]) == ["passed"] * 3 + ["failed"] * 3  # A case and two cells
    assert re.search(r"## Failed\n\n.*under racecheck:\n\n    Race reported", text)
    assert by_kind(data)["token"]["pliant"]["detail"] == "a flag left it out"


def test_a_peer_that_hangs_costs_only_its_own_figures(bundle, machine, modules):
    plan, peer, processes = modules("plan", "peer", "processes")
    copy = machine.copy_with_fake_peer(bundle, hangs="mixed")
    budget = processes.Processes(5, {"PYTHONPATH": str(copy)})
    cells = [plan.mixed("TinyEncoder", 4, 8), plan.dense("TinyEncoder", 2, 9)]
    found = {cell: [] for cell in cells}
    for cell, _, outcome in peer.time_group(budget, cells, copy, "cuda", 0.001):
        found[cell].append(outcome.figures.get("seconds", outcome.status))
    assert list(found.values()) == [[4, "late", "late"], [4, 2, 1]]


def test_a_signal_ends_it_with_the_results_so_far(bundle, machine):
    copy = machine.copy_with_fake_peer(bundle, hangs="")
    process = machine.start(copy, *ONE_CASE, "--models", "TinySmolLM2", "--skip", "sanitizer")
    while "(eager)" not in (line := process.stdout.readline()):
        assert line
    process.send_signal(signal.SIGTERM)
    _, data = machine.finish(process, status=0)
    assert statuses(by_kind(data)["token"]["peers"]) == ["passed", "late", "late"]


def test_without_a_gpu_it_says_so(bundle, machine):
    machine.environment["CUDA_STANDIN"] = "devices=0"
    text, data = machine.run(machine.copy(bundle), status=1)
    assert "no CUDA device" in text
    assert set(statuses(data["cases"])) == {"missing"}


@pytest.mark.parametrize("has_cuda", [True, False])
def test_vulkan_is_checked_and_timed_beside_the_other_target_or_alone(bundle, machine, has_cuda):
    machine.environment |= {x: os.environ[x] for x in os.environ if x.startswith(("VK_", "MESA_"))}
    machine.environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    machine.environment["CUDA_STANDIN"] += f",devices={int(has_cuda)}"
    text, data = machine.run(machine.copy(bundle), *ONE_CASE, "--skip", "sanitizer")
    assert statuses(data["vulkan_cases"]) == ["passed"]
    assert "Vulkan's device: llvmpipe" in text
    for kind in ["dense", "token"]:
        times = by_kind(data)[kind]["from_host"]
        assert statuses(times) == ["passed" if has_cuda else "missing", "passed"]
        assert times["vulkan"]["figures"]["row_error"] < 0.005
    assert (data["targets"][-1]["value"] is not None) == has_cuda


def test_vulkan_on_the_cpu_counts_only_in_a_rehearsal(bundle, machine):
    machine.environment |= {x: os.environ[x] for x in os.environ if x.startswith(("VK_", "MESA_"))}
    machine.environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    command = [machine.copy(bundle) / "run", "--skip", "cuda"]
    process = subprocess.Popen(
        command, env=machine.environment, cwd=machine.folder, stdout=subprocess.PIPE, text=True
    )
    text, data = machine.finish(process, status=1)
    assert "is no GPU" in text
    assert set(statuses(data["vulkan_cases"])) == {"missing"}


def test_the_full_plan_is_judged_only_on_complete_figures(modules):
    plan, results, targets = modules("plan", "results", "targets")
    cells = plan.full_plan()
    assert [len(cell.calls) for cell in cells if cell.kind == "stream"] == [65, 65]
    assert [sum(cell.batches[0]) for cell in cells if cell.kind == "mixed"] == [32 * 128] * 2
    assert all((ROOT / "tests/cases" / name).is_dir() for name in plan.SANITIZED_CASES)

    def passed(**figures):
        return results.Outcome(results.Status.PASSED, figures=figures)

    known = results.Results(cells, [], is_rehearsal=False)
    known.device = known.vulkan = passed(bytes_per_second=100, name="A100")
    known.pliant = dict.fromkeys(cells, passed(seconds=1, repeated_seconds=0.97, bytes=60))
    for forms in known.peers.values():
        forms.update(eager=passed(seconds=3), compile=passed(seconds=1.5), graph=passed(seconds=2))
    known.peers[cells[-1]]["graph"] = passed(seconds=0.9)
    for times in known.from_host.values():
        times.update(cuda=passed(seconds=2), vulkan=passed(seconds=5))
    assert [(target.shown, target.verdict) for target in targets.targets(known)] == [
        ("1.44x", "met"),
        ("0.90x", "missed"),
        *[("1.50x", "missed")] * 2,
        *[("+3.1%", "met")] * 2,
        ("1.50x", "met"),
        ("60.0%", "missed"),
        ("0.40x", "missed"),
    ]
    known.vulkan = passed(name="another")
    assert targets.targets(known)[-1].verdict == "not judged: the two devices differ"
    known.peers[cells[-1]]["graph"] = results.LATE
    assert targets.targets(known)[0].verdict == "not judged: a form of the peer is missing"
    known.pliant[cells[-1]] = results.LATE
    assert targets.targets(known)[0].verdict == "not judged: only 11 of 12 cells"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the label `torch` runs it")
def test_real_pytorch_gives_the_same_results_on_the_cpu(bundle, machine):
    write_program(machine.programs / "python3", f'exec "{sys.executable}" "$@"')
    machine.environment["PATH"] = f"{machine.programs}:{os.environ['PATH']}"  # For its compiler
    text, data = machine.run(bundle, "--peer-device=cpu", "--skip", "cases", "sanitizer")
    for kind in ["dense", "mixed", "token"]:
        assert statuses(by_kind(data)[kind]["peers"]) == ["passed", "passed", "missing"], text
    assert "a CUDA graph needs a GPU" in text
    assert all(target["value"] is not None for target in data["targets"][:-1])
