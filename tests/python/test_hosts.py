"""Hosts with little address space, or with threads that OpenMP has bound."""

import ctypes.util
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphs
import pliant


def output_of(program, *arguments, **options):
    """The program must end well, and say nothing on standard error."""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


# Raises the limit until the load succeeds, so the process has to outlive every refusal.
SHORT_OF_MEMORY = """
import json, resource, signal, sys, threading, warnings
import numpy as np
import pliant
path, limit, thread, options, first_spare = sys.argv[1:]
limit = getattr(resource, limit)
warnings.simplefilter("ignore", pliant.CacheWarning)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
options, refusals, results = json.loads(options), [], []
_, hard = resource.getrlimit(limit)
def leave(spare):
    with open("/proc/self/statm") as file:
        pages = int(file.read().split()[0 if limit == resource.RLIMIT_AS else 5])
    resource.setrlimit(limit, (pages * resource.getpagesize() + spare, hard))
def sweep():
    spare = int(first_spare)
    while not results and spare < 1 << 31:
        leave(spare)
        try:
            results.append(pliant.load(path, **options))
        except pliant.ResourceExhaustedError as error:
            refusals.append(error)
        resource.setrlimit(limit, (hard, hard))
        spare += spare // 4
if thread == "main":
    sweep()
else:
    threading.stack_size(1 << 20)
    leave(8 << 20)  # Too little for malloc to give the thread an arena
    worker = threading.Thread(target=sweep)
    worker.start()
    worker.join()
y = results[0].run({"x0": np.ones((1, results[0].inputs[0].shape[1]), np.float32)})["x4"]
print(json.dumps([list(map(str, refusals)), y.tolist()]))
"""


def layers(width):
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.standard_normal((width, width), np.float32) / 8 for i in range(4)}
    nodes = []
    for i, function in enumerate(("Softmax", "Tanh", "Erf", "Sigmoid")):
        nodes.append(graphs.node("Transpose", [f"w{i}"], [f"t{i}"]))
        nodes.append(graphs.node("MatMul", [f"x{i}", f"t{i}"], [f"p{i}"]))
        nodes.append(graphs.node(function, [f"p{i}"], [f"x{i + 1}"]))
    x, y = (graphs.value(name, ["n", width]) for name in ("x0", "x4"))
    return graphs.model(nodes, [x], [y], **weights)


@pytest.mark.parametrize(
    ("width", "form", "limit", "thread", "options"),
    [
        (64, "inline", "RLIMIT_AS", "main", {"threads": 1, "cache": False}),
        (64, "inline", "RLIMIT_AS", "other", {"cache": False}),
        (64, "compiled", "RLIMIT_AS", "other", {}),
        (1024, "inline", "RLIMIT_DATA", "main", {"cache": False}),
        (1024, "external", "RLIMIT_AS", "main", {}),
    ],
)
def test_too_little_address_space_is_an_error(tmp_path, width, form, limit, thread, options):
    path = tmp_path / "model"
    onnx.save(layers(width), path, save_as_external_data=form == "external")
    model = pliant.compile(path, cache=False)
    if form == "compiled":
        model.save(path)
    refusals, y = output_of(SHORT_OF_MEMORY, path, limit, thread, json.dumps(options), 1 << 18)
    assert refusals
    assert all("memory" in refusal for refusal in refusals)
    assert y == model.run({"x0": np.ones((1, width), np.float32)})["x4"].tolist()


def test_a_threads_first_exception_may_be_for_lack_of_memory(tmp_path):
    # Parsing so long a plan takes more than the margin, at a page for each allocation.
    nodes = [graphs.node("Neg", [f"x{i}"], [f"x{i + 1}"]) for i in range(1000)]
    x, *outputs = (graphs.value(f"x{i}", ["n", 2]) for i in range(1001))
    pliant.compile(graphs.model(nodes, [x], outputs), fusion="none").save(tmp_path / "model")
    refusals, y = output_of(
        SHORT_OF_MEMORY, tmp_path / "model", "RLIMIT_AS", "other", "{}", 12 << 20
    )
    assert refusals
    assert y == [[1, 1]]


def test_a_limit_changes_nothing_that_the_compiler_says(tmp_path):
    onnx.save(layers(8), tmp_path / "good.onnx")
    onnx.save(graphs.unary("NoSuchOperator"), tmp_path / "bad.onnx")

    def outcome(name, limit):
        script = f'ulimit -v {limit} && exec "$0" -m pliant compile "$1" -o "$2" --explain'
        command = ["sh", "-c", script, sys.executable, tmp_path / name, tmp_path / "out.pliant"]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, env=environment, check=False)
        return done.returncode, done.stdout, done.stderr, (tmp_path / "out.pliant").read_bytes()

    for name, status in (("good.onnx", 0), ("bad.onnx", 1)):
        limited = outcome(name, 1 << 20)
        assert limited[0] == status
        assert limited == outcome(name, "$(ulimit -v)")


CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="one CPU cannot be narrowed")

THREADS = """
import ctypes, json, os, sys, threading
from pathlib import Path
library, order = sys.argv[1:]
if order == "pliant first":
    import pliant
ctypes.CDLL(library).omp_get_place_num()  # LLVM's binds the thread only when it is first used.
import pliant
bound = sorted(os.sched_getaffinity(0))
def sizes():
    pools.extend([pliant.ThreadPool(), pliant.ThreadPool(8)])
pools = []
sizes()
inheriting = threading.Thread(target=sizes)
inheriting.start()
inheriting.join()
workers = [
    sorted(os.sched_getaffinity(int(task.name)))
    for task in Path("/proc/self/task").iterdir()
    if int(task.name) != inheriting.native_id and (task / "comm").read_text() == "pliant-worker\\n"
]
print(json.dumps([bound, [pool.size for pool in pools], workers, sorted(os.sched_getaffinity(0))]))
"""


@pytest.fixture(params=["gomp", "omp"])
def openmp(request):
    library = ctypes.util.find_library(request.param)
    if library is None:
        pytest.skip(f"lib{request.param} is not installed")
    return library


@needs_two_cpus
@pytest.mark.parametrize("order", ["OpenMP first", "pliant first"])
@pytest.mark.parametrize("places", ["threads", f"{{{CPUS[-1]}}}"])
def test_openmp_binding_leaves_the_threads(openmp, order, places):
    environment = os.environ | {"OMP_PROC_BIND": "true", "OMP_PLACES": places}
    bound, sizes, workers, afterwards = output_of(THREADS, openmp, order, env=environment)
    assert len(bound) == 1
    assert afterwards == bound
    assert sizes == [pliant.ThreadPool().size, min(8, len(CPUS))] * 2
    assert workers == [CPUS] * (sum(sizes) - len(sizes))


@needs_two_cpus
@pytest.mark.parametrize("binding", ["true", "false"])
def test_a_restricted_process_stays_restricted(openmp, binding):
    allowed = CPUS[1:]
    _, sizes, workers, _ = output_of(
        THREADS,
        openmp,
        "OpenMP first",
        env=os.environ | {"OMP_PROC_BIND": binding},
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    assert sizes[1::2] == [min(8, len(allowed))] * 2
    assert all(worker == allowed for worker in workers)


@needs_two_cpus
def test_a_pinned_thread_does_not_stand_for_its_process():
    program = """if True:
        import os, threading, pliant
        def pinned():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(pliant.ThreadPool(8).size)
        threading.Thread(target=pinned).start()
    """
    assert output_of(program) == min(8, len(CPUS))
