"""A Ray cluster on loopback alone, with the example deployed on it."""

import contextlib
import os
import socket
import tempfile
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def confine(patch, home):
    # Even with usage statistics off, Ray asks the clouds' metadata addresses which one it runs on,
    # unless this file says.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    for name in list(os.environ):
        if name.startswith("RAY_") or name.lower().endswith("_proxy"):
            patch.delenv(name)
    settings = {
        "HOME": home,
        "PLIANT_CACHE_DIR": home / "cache",
        "PYTHONPATH": f"{ROOT}/examples/ray_serve:{Path(__file__).parent}",
        "PYTHONDONTWRITEBYTECODE": 1,
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # Or Ray swaps 127.0.0.1 for an outer address
        # A loaded machine is slow to start processes.
        "RAY_raylet_start_wait_time_s": 300,
        "RAY_worker_register_timeout_seconds": 300,
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": 300,
        "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": 300,
        "RAY_memory_monitor_refresh_ms": 0,
    }
    for name, value in settings.items():
        patch.setenv(name, str(value))
    patch.syspath_prepend(ROOT / "examples/ray_serve")


@pytest.fixture(scope="session")
def encoder():
    return ROOT / "examples/tiny_encoder/model.onnx"


@pytest.fixture(scope="session")
def home():
    # Short, because Ray puts its sockets there.
    with tempfile.TemporaryDirectory(prefix="ray") as folder, pytest.MonkeyPatch.context() as patch:
        confine(patch, Path(folder))
        yield Path(folder)


@pytest.fixture(scope="session")
def cluster(home):
    """The URL of Serve's proxy."""
    import ray
    from ray import serve

    try:
        ray.init(
            address="local",
            num_cpus=3,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=100 << 20,
            log_to_driver=False,
            runtime_env={"worker_process_setup_hook": "loopback.confine"},
            _node_ip_address="127.0.0.1",
            _temp_dir=str(home),
        )
        port = free_port()
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        yield f"http://127.0.0.1:{port}"
    finally:
        started = psutil.Process().children(recursive=True)
        ray.shutdown()
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=10)
