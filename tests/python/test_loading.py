"""pliant.compile, pliant.load, Model.save, their options and their errors."""

import os
import pickle
import threading

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import pliant
from pliant import _protos

NEG = graphs.unary("Neg").SerializeToString()


def negates(model):
    return model.run({"x": [[1, -2]]})["y"].tolist() == [[-1, 2]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "neg.pliant"
    pliant.compile(NEG).save(path)
    return path


def test_the_encoder_gives_its_recorded_outputs(tmp_path):
    pliant.load(graphs.ENCODER).save(tmp_path / "encoder.pliant")
    model = pliant.load(tmp_path / "encoder.pliant", copy_file=True, verify_weights=False)
    folders = list(graphs.ENCODER.parent.glob("test_data_set_*"))
    assert folders
    for folder in folders:
        *inputs, expected = (
            onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.iterdir())
        )
        (actual,) = model.run(
            {s.name: x for s, x in zip(model.inputs, inputs, strict=True)}
        ).values()
        assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_contents(saved, form):
    assert negates(pliant.compile(form(NEG)))
    assert negates(pliant.load(form(NEG)))
    assert negates(pliant.load(form(saved.read_bytes())))


@pytest.mark.parametrize("name", ["plain", "é ☃", os.fsdecode(b"\xff\xfe")])
def test_paths(tmp_path, name):
    (tmp_path / f"{name}.onnx").write_bytes(NEG)
    (entry,) = os.scandir(os.fsencode(tmp_path))  # A PathLike of bytes
    assert negates(pliant.compile(entry))
    pliant.load(str(tmp_path / f"{name}.onnx")).save(tmp_path / name)
    assert negates(pliant.load(tmp_path / name))
    with pytest.raises(pliant.NotFoundError, match="missing"):
        pliant.load(tmp_path / f"{name}missing.pliant")


def test_a_nul_does_not_cut_a_path_short(saved, tmp_path):
    for function in (pliant.load, pliant.compile, pliant.load(saved).save):
        with pytest.raises(pliant.InvalidArgumentError, match="NUL"):
            function(f"{saved}\0.onnx")


def test_machine_code_is_never_taken_for_onnx(saved, tmp_path):
    contents = saved.read_bytes()
    attempts = [(pliant.compile, saved), (pliant.compile, contents)]
    attempts.append((pliant.InferenceSession, contents))
    for name in ("model.onnx", "model.ONNX", "model.bin"):
        (tmp_path / name).write_bytes(contents)
        attempts += [(pliant.compile, tmp_path / name), (pliant.InferenceSession, tmp_path / name)]
    attempts += [(pliant.load, tmp_path / "model.onnx"), (pliant.load, tmp_path / "model.ONNX")]
    for function, source in attempts:
        with pytest.raises(pliant.InvalidArgumentError, match="ONNX"):
            function(source)
    with pytest.raises(pliant.InvalidArgumentError, match="never be loaded"):
        pliant.load(saved).save(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (b"", pliant.InvalidArgumentError),
        (b"junk" * 9, pliant.InvalidArgumentError),
        (NEG[:-20], pliant.InvalidArgumentError),
        ("", pliant.InvalidArgumentError),
        ("missing.onnx", FileNotFoundError),
        ("missing", FileNotFoundError),
        (graphs.ROOT, pliant.Error),
        (None, TypeError),
        (3, TypeError),
        (graphs.unary("Neg").graph, TypeError),
        (graphs.unary("NoSuchOperator").SerializeToString(), NotImplementedError),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("function", [pliant.compile, pliant.load, pliant.InferenceSession])
def test_bad_models(function, source, error):
    with pytest.raises(error) as raised:
        function(source)
    assert isinstance(raised.value, pliant.Error)


def test_a_damaged_file(saved):
    with pytest.raises(pliant.DataLossError):
        pliant.load(saved.read_bytes()[:200])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 1}, "unknown option 'thread'; did you mean 'threads'"),
        ({"threads": "2"}, "'threads' must be an integer, not str"),
        ({"threads": True}, "must be an integer"),
        ({"threads": -1}, "from 0 to"),
        ({"threads": 2**40}, "from 0 to"),
        ({"threads": 2, "thread_pool": pliant.ThreadPool(1)}, "pool"),
        ({"thread_pool": 2}, "pliant.ThreadPool"),
        ({"memory_limit": "lots"}, "'512M'"),
        ({"memory_limit": 1.5}, "must be an integer"),
        ({"fusion": "most"}, "stitch"),
        ({"fusion": False}, "must be a string"),
        ({"fusion": ""}, "empty"),
        ({"skip_padding": "yes"}, "the option skip_padding takes one of auto, always, never"),
        ({"skip_padding": 1}, "True, False or a string"),
        ({"precision": "f8"}, "the option precision takes one of model, bf16, int8"),
        ({"precision": 8}, "must be a string"),
        ({"cpu": "z80"}, "z80"),
        ({"cpu": 3}, "list of strings"),
        ({"target": "tpu"}, "one of cpu, cuda, opencl"),
        ({"allow_tf32": True}, "only for the target cuda"),
        ({"device": 1}, "compiled for the CPU"),
        ({"dims": {"depth": 3}}, "depth"),
        ({"dims": {"rows": (5, 2)}}, "above its max"),
        ({"dims": {"rows": (1, 2, 3)}}, r"\(min, max\)"),
        ({"dims": {"rows": -1}}, "from 0 to"),
        ({"dims": {"rows\0": 1}}, "NUL"),
        ({"dims": ["rows=1"]}, "a dict"),
        ({"versions": "no"}, "True or False"),
        ({"cache_dir": 1}, "a path"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(NEG, **options)


def test_a_compiled_model_takes_no_compile_options(saved):
    with pytest.raises(pliant.InvalidArgumentError, match=r"'fusion'.*compiled already"):
        pliant.load(saved, fusion="none")
    model = pliant.load(saved, fusion=None, threads=np.int8(1), memory_limit="3M")
    assert (model.threads, model.memory_limit) == (1, 3 << 20)


def test_dims():
    model = pliant.compile(NEG, dims={"rows": 1, "columns": (2, 3)})
    assert negates(model)
    for shape in ((2, 2), (1, 1), (1, 4)):
        with pytest.raises(pliant.InvalidArgumentError):
            model.run({"x": np.ones(shape, np.float32)})


def test_options_that_change_the_signature():
    assert pliant.compile(NEG, ignore_dim_names=True).inputs[0].shape == ("x[0]", "x[1]")
    frozen = pliant.compile(graphs.mixed(), freeze_initializers=True)
    assert [spec.name for spec in frozen.inputs] == ["x", "number"]


def test_options_that_change_the_code(tmp_path):
    chain = [graphs.node("Neg", ["x"], ["t"]), graphs.node("Exp", ["t"], ["y"])]
    proto = graphs.model(chain, [graphs.value("x", ["n"])], [graphs.value("y", ["n"])])
    level = pliant.compile(proto, target="cpu").code_level
    other = "armv8-a" if level.startswith("x86") else "x86-64-v3"
    files = set()
    for options in ({}, {"fusion": "none"}, {"cpu": [level, other]}):
        pliant.compile(proto, **options).save(tmp_path / "model.pliant")
        files.add((tmp_path / "model.pliant").read_bytes())
    assert len(files) == 3
    assert negates(pliant.compile(NEG, versions=False, dump_ir=tmp_path / "ir"))
    assert list((tmp_path / "ir").iterdir())


def test_cache(tmp_path):
    def entries():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*.pliant")}

    pliant.compile(NEG, cache_dir=tmp_path, cache=False)
    assert not entries()
    pliant.compile(NEG, cache_dir=tmp_path, cache=True, cache_limit="1G")
    first = entries()
    assert len(first) == 1
    assert negates(pliant.compile(NEG, cache_dir=tmp_path, cache=True))
    assert entries() == first


def test_an_unusable_cache_warns_the_caller(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(pliant.CacheWarning) as caught:
        assert negates(pliant.compile(NEG, cache=True, cache_dir=tmp_path / "file" / "cache"))
    assert caught[0].filename == __file__


def test_other_threads_run_during_a_compile(tmp_path):
    # The last of these files is written long after the first, so this thread sees a part of them.
    counts = set()
    compiling = threading.Thread(target=lambda: pliant.compile(graphs.ENCODER, dump_ir=tmp_path))
    compiling.start()
    while compiling.is_alive():
        counts.add(len(list(tmp_path.iterdir())))
        compiling.join(0.002)
    assert counts - {0, len(list(tmp_path.iterdir()))}


def test_a_proto_too_large_for_one_message_goes_in_parts(monkeypatch):
    weights = np.arange(3000, dtype=np.float32).reshape(3, 1000)
    constant = onnx.numpy_helper.from_array(weights[2])
    nodes = [graphs.node("Constant", [], ["c"], value=constant)]
    nodes.append(graphs.node("Sum", ["x", "a", "b", "c"], ["y"]))
    proto = graphs.model(nodes, [graphs.value("x", [])], [graphs.value("y", [1000])], a=weights[0])
    proto.graph.initializer.add(name="b", data_type=1, dims=[1000], float_data=weights[1])
    proto.graph.initializer[0].data_location = onnx.TensorProto.DEFAULT
    before = proto.SerializeToString()
    monkeypatch.setattr(_protos, "_MESSAGE_LIMIT", 1000)
    assert len(_protos.serialize(proto)[0]) < 1000
    assert_array_equal(pliant.compile(proto).run({"x": 1})["y"], weights.sum(0) + 1)
    assert proto.SerializeToString() == before


@pytest.mark.parametrize("name", [name for name in pliant.__all__ if name.endswith("Error")])
def test_errors_survive_pickling(name):
    error = pickle.loads(pickle.dumps(getattr(pliant, name)("the cause")))
    assert type(error) is getattr(pliant, name)
    assert isinstance(error, pliant.Error)
    assert str(error) == "the cause"
