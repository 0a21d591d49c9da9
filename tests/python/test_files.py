"""What a model takes from the user's files, and what it leaves on the disk."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
from pliant import _protos


def adding(first, width=4096):
    """Adds first, first + 1 and so on to a scalar."""
    return graphs.model(
        [graphs.node("Add", ["x", "w"], ["y"])],
        [graphs.value("x", [])],
        [graphs.value("y", [width])],
        w=np.arange(first, first + width, dtype=np.float32),
    )


def check(model, first):
    model = getattr(model, "model", model)  # Of a session
    assert_array_equal(model.run({"x": 0})["y"], np.arange(first, first + 4096))


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("load", [pliant.load, pliant.InferenceSession])
@pytest.mark.parametrize("new_width", [4096, 4])
def test_a_loaded_model_outlives_its_file(tmp_path, load, new_width):
    live, new = tmp_path / "live.pliant", tmp_path / "new.pliant"
    pliant.compile(adding(1)).save(live)
    pliant.compile(adding(2, new_width)).save(new)
    model = load(live)
    assert not is_mapped(live)
    shutil.copyfile(new, live)
    check(model, 1)
    getattr(model, "model", model).save(new)
    check(load(new), 1)


def test_a_file_is_mapped_on_request(tmp_path):
    pliant.compile(adding(1)).save(tmp_path / "m.pliant")
    model = pliant.load(tmp_path / "m.pliant", copy_file=False)
    assert is_mapped(tmp_path / "m.pliant")
    check(model, 1)


@pytest.mark.parametrize(("copy_file", "mapped"), [(None, True), (True, False)])
def test_only_the_caches_entries_stay_mapped(tmp_path, copy_file, mapped):
    (tmp_path / "own").mkdir()
    path = tmp_path / "own" / "m.onnx"
    onnx.save(adding(1), path, save_as_external_data=True, location="w.bin")
    miss, hit = (pliant.load(path, cache_dir=tmp_path / "c", copy_file=copy_file) for _ in range(2))
    assert is_mapped(tmp_path / "c") == mapped
    assert not is_mapped(path.parent)
    for file in path.parent.iterdir():
        file.write_bytes(b"")
    check(miss, 1)
    check(hit, 1)


@pytest.fixture(params=["bytes", "load", "session", "proto", "large proto", "memfd"])
def from_memory(request, monkeypatch):
    def load(proto, **options):
        contents = proto.SerializeToString()
        if request.param == "memfd":
            with os.fdopen(os.memfd_create("model"), "wb", buffering=0) as file:
                file.write(contents)
                return pliant.compile(f"/proc/self/fd/{file.fileno()}", **options)
        if request.param.endswith("proto"):
            return pliant.compile(proto, **options)
        functions = {"load": pliant.load, "session": pliant.InferenceSession}
        return functions.get(request.param, pliant.compile)(contents, **options)

    if request.param == "large proto":
        monkeypatch.setattr(_protos, "_MESSAGE_LIMIT", 1000)
    return load


def test_weights_from_memory_reach_the_disk_only_on_request(tmp_path, monkeypatch, from_memory):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no temporary file can be made"))
    check(from_memory(adding(1)), 1)
    check(from_memory(adding(1), cache_dir=tmp_path / "named"), 1)
    assert not list(tmp_path.iterdir())
    for first in (1, 2, 1):
        check(from_memory(adding(first), cache=True), first)
    assert len(list(tmp_path.rglob("*.pliant"))) == 2


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working directory is beside it, and must stay empty."""
    onnx.save(adding(1), tmp_path / "m.onnx")
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    yield tmp_path / "home"
    assert not list(Path().iterdir())


def test_a_tilde_is_the_home_folder(home, monkeypatch):
    pliant.compile("../m.onnx", cache_dir="~/option")
    pliant.compile("../m.onnx", dump_ir=Path("~/ir"))
    monkeypatch.setenv("PLIANT_CACHE_DIR", "~/variable")
    settings = pliant.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, "~/ir/profile"
    assert Path(pliant.InferenceSession("../m.onnx", settings).end_profiling()).is_relative_to(home)
    np.save("../x.npy", np.float32(0))
    flags = ["--input", "x=../x.npy", "--cache-dir=~/flag", "--output-dir=~/outputs"]
    subprocess.run([sys.executable, "-m", "pliant", "run", "../m.onnx", *flags], check=True)
    filled = {file.relative_to(home).parts[0] for file in home.rglob("*") if file.is_file()}
    assert filled == {"option", "ir", "variable", "flag", "outputs"}


def test_a_tilde_may_name_a_user(home):
    user = next(user for user in pwd.getpwall() if os.access(user.pw_dir, os.X_OK))
    way = os.path.relpath(home, os.path.realpath(user.pw_dir))
    pliant.compile("../m.onnx", cache_dir=f"~{user.pw_name}/{way}/cache")
    assert list(home.rglob("*.pliant"))


@pytest.mark.parametrize("folder", ["~/cache", "~no-such-user/cache"])
def test_a_tilde_without_a_home_makes_no_folder(home, monkeypatch, folder):
    monkeypatch.delenv("HOME")
    with pytest.warns(pliant.CacheWarning, match="give a full path"):
        check(pliant.compile("../m.onnx", cache_dir=folder), 1)
    with pytest.raises(pliant.NotFoundError, match="give a full path"):
        pliant.compile("../m.onnx", dump_ir=folder)
