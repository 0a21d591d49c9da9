"""What SessionOptions change in a model, and what a session raises.

A test marked `both` also proves ONNX Runtime's behaviour.
"""

import importlib
import os
import pickle

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import graphs
import pliant
from pliant import _session_options

both = pytest.mark.parametrize("ort", [onnxruntime, pliant], ids=lambda module: module.__name__)

FOLDER = "session.model_external_initializers_file_folder_path"
X = {"x": np.float32([1, 2])}
TENS = np.float32([10, 20])
borrowed = []  # ONNX Runtime's options do not keep their values alive.


def errors_of(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


def affine(**locations):
    """x * v + w, where both are ones. Those in `locations` are external data."""
    nodes = [graphs.node("Mul", ["x", "v"], ["t"]), graphs.node("Add", ["t", "w"], ["y"])]
    ones = np.ones(2, np.float32)
    model = graphs.model(nodes, [graphs.value("x", [2])], [graphs.value("y", [2])], v=ones, w=ones)
    for tensor in model.graph.initializer:
        if tensor.name in locations:
            onnx.external_data_helper.set_external_data(tensor, locations[tensor.name], 0, 8)
            tensor.ClearField("raw_data")
    return model


def write(folder, model, **files):
    """Each file holds its number twice. Gives the model's path."""
    folder.mkdir(exist_ok=True)
    for name, number in files.items():
        np.float32([number, number]).tofile(folder / name)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def run(ort, model, options, feed=X, **keywords):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, options, **keywords).run(None, feed)[0].tolist()


def with_initializer(ort, array, name="w", external=False):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(array)
    borrowed.append(value)
    if external:
        options.add_external_initializers([name], [value])
    else:
        options.add_initializer(name, value)
    return options


def with_folder(ort, folder):
    options = ort.SessionOptions()
    options.add_session_config_entry(FOLDER, str(folder))
    return options


@both
def test_add_initializer(ort, tmp_path):
    assert run(ort, affine(), with_initializer(ort, TENS)) == [11, 22]
    assert run(ort, affine(), with_initializer(ort, TENS, "absent")) == [2, 3]
    assert run(ort, write(tmp_path, affine(v="v"), v=3), with_initializer(ort, TENS)) == [13, 26]
    with pytest.raises(RuntimeError, match="already"):
        with_initializer(ort, TENS).add_initializer("w", ort.OrtValue.ortvalue_from_numpy(TENS))


@both
def test_an_added_initializer_may_be_a_default(ort):
    model = affine()
    model.graph.input.append(graphs.value("w", [2]))
    assert run(ort, model, with_initializer(ort, TENS)) == [11, 22]
    assert run(ort, model, with_initializer(ort, TENS), X | {"w": -TENS}) == [-9, -18]


@both
def test_add_initializer_reaches_constants_and_subgraphs(ort):
    model = affine()
    constant = graphs.node("Constant", [], ["w"], value=model.graph.initializer.pop())
    model.graph.node.insert(0, constant)
    assert run(ort, model, with_initializer(ort, TENS)) == [11, 22]

    model = graphs.counting_loop()
    model.graph.node[0].attribute[0].g.initializer.append(model.graph.initializer.pop())
    options = with_initializer(ort, np.array(5, np.float32), "one")
    assert run(ort, model, options, X | {"trips": np.array(2)}) == [11, 12]


def test_add_initializer_replaces_a_sparse_one():
    model = affine()
    indices = numpy_helper.from_array(np.int64([0, 1]))
    sparse = helper.make_sparse_tensor(model.graph.initializer.pop(), indices, [2])
    model.graph.sparse_initializer.append(sparse)
    assert run(pliant, model, with_initializer(pliant, TENS)) == [11, 22]


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float16, ml_dtypes.bfloat16, ml_dtypes.int4])
@pytest.mark.parametrize("values", [[], [1, 0, -1]])
def test_added_initializers_of_other_types(dtype, values):
    array = np.array(values, np.int8).astype(dtype)
    cast = graphs.node("Cast", ["w"], ["y"], to=onnx.TensorProto.FLOAT)
    model = graphs.model([cast], [], [graphs.value("y", array.shape)], w=np.zeros_like(array))
    options = pickle.loads(pickle.dumps(with_initializer(pliant, array, external=True)))
    assert run(pliant, model, options, {}) == array.astype(np.float32).tolist()


@both
def test_add_external_initializers(ort, tmp_path):
    options = with_initializer(ort, TENS, external=True)
    assert run(ort, affine(w="nowhere"), options) == [11, 22]
    assert run(ort, write(tmp_path, affine(v="v", w="nowhere"), v=3), options) == [13, 26]
    for array, name, message in (
        (TENS, "absent", "absent"),
        (TENS[:1], "w", "dimensions|shape"),
        (TENS.astype(np.float64), "w", "type"),
    ):
        with pytest.raises(errors_of(ort).Fail, match=message):
            run(ort, affine(w="nowhere"), with_initializer(ort, array, name, external=True))


@both
@pytest.mark.parametrize("name", ["w.bin", "./w.bin"])
def test_files_in_memory(ort, name):
    contents = TENS.view(np.uint8)

    def load(model, length):
        options = ort.SessionOptions()
        options.add_external_initializers_from_files_in_memory([name], [contents], [length])
        return run(ort, model, options)

    assert load(affine(v="w.bin", w="w.bin"), 8) == [20, 60]
    with pytest.raises(errors_of(ort).Fail, match=r"w\.bin|bounds"):
        load(affine(w="w.bin"), 4)
    with pytest.raises(errors_of(ort).Fail, match="other"):
        load(affine(w="other"), 8)


@both
def test_a_folder_of_external_data(ort, tmp_path):
    path = write(tmp_path / "beside", affine(w="w"), w=5)
    write(tmp_path / "apart", affine(), w=7)
    for source in (path, path.read_bytes()):
        assert run(ort, source, with_folder(ort, tmp_path / "apart")) == [8, 9]


def test_external_data_stays_inside_its_folder(tmp_path):
    folder = tmp_path / "inside"
    write(tmp_path, affine(), outside=5)
    write(folder, affine())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "pointer").write_text("version https://git-lfs.")
    os.mkfifo(folder / "pipe")
    for location, message in (
        ("../outside", "not a path inside"),
        (str(tmp_path / "outside"), "not a path inside"),
        ("link", "leads out"),
        ("pipe", "not a regular file"),
        ("pointer", "Git LFS"),
        ("absent", "No such file"),
    ):
        with pytest.raises(pliant.InvalidArgumentError, match=message):
            run(pliant, affine(w=location), with_folder(pliant, folder))


def test_one_file_has_only_a_few_names(tmp_path):
    write(tmp_path, affine(), w=5)
    model = affine(w="w")
    for index in range(1, 5):
        model.graph.initializer.append(affine(w="./" * index + "w").graph.initializer[1])
        model.graph.initializer[-1].name = f"w{index}"
    with pytest.raises(pliant.InvalidArgumentError, match="more than 4 ways"):
        run(pliant, model, with_folder(pliant, tmp_path))


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    write(tmp_path / "blobs", affine(v="v"), v=3)
    for name in ("model.onnx", "v"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert run(pliant, tmp_path / "snapshot/model.onnx", with_initializer(pliant, TENS)) == [13, 26]


def test_given_weights_reach_the_cache_only_on_request(tmp_path):
    path, cache = write(tmp_path, affine()), tmp_path / "cache"
    run(pliant, path, with_initializer(pliant, TENS), cache_dir=cache)
    assert not cache.exists()
    for scale in (1, 2, 1):
        options = with_initializer(pliant, TENS * scale)
        expected = (X["x"] + TENS * scale).tolist()
        assert run(pliant, path, options, cache_dir=cache, cache=True) == expected
    assert len(list(cache.rglob("*.pliant"))) == 2


def test_what_cannot_take_initializers(tmp_path):
    options = with_initializer(pliant, TENS)
    pliant.compile(affine()).save(tmp_path / "model.pliant")
    for source, error, message in (
        (tmp_path / "model.pliant", pliant.InvalidArgumentError, "compiled already"),
        (tmp_path / "absent.onnx", pliant.NotFoundError, "absent"),
        (b"junk", errors_of(pliant).InvalidProtobuf, "ONNX"),
        (affine(v="v"), pliant.InvalidArgumentError, FOLDER),
    ):
        with pytest.raises(error, match=message):
            run(pliant, source, options)


def shapes(ort, model, names=(), denotations=(), **keywords):
    options = ort.SessionOptions()
    for name in names:
        options.add_free_dimension_override_by_name(name, names[name])
    for denotation in denotations:
        options.add_free_dimension_override_by_denotation(denotation, denotations[denotation])
    session = ort.InferenceSession(model.SerializeToString(), options, **keywords)
    return session, [arg.shape for arg in session.get_inputs() + session.get_outputs()]


def denoted(shape, *denotations):
    model = graphs.unary("Neg", shape)
    for dim, text in zip(
        model.graph.input[0].type.tensor_type.shape.dim, denotations, strict=False
    ):
        dim.denotation = text
    return model


@both
@pytest.mark.parametrize("name", ["None", "?", "3", "-1", "a b=1..2", "x[0]", "☃"])
def test_any_dim_name_can_be_overridden(ort, name):
    session, found = shapes(ort, graphs.unary("Neg", [name, "n", name]), {name: 2})
    assert found == [[2, "n", 2]] * 2
    assert session.run(None, {"x": np.ones((2, 5, 2), np.float32)})[0].shape == (2, 5, 2)
    with pytest.raises(errors_of(ort).InvalidArgument):
        session.run(None, {"x": np.ones((2, 5, 3), np.float32)})


@both
@pytest.mark.parametrize("shape", [["n", "n"], ["?", "?"], [None, "x[0]"]])
def test_a_denotation_overrides_only_its_own_dim(ort, shape):
    session, found = shapes(ort, denoted(shape, "ROW"), denotations={"row": 2})
    assert found[0] == [2, shape[1]]
    assert session.run(None, {"x": np.ones((2, 5), np.float32)})[0].shape == (2, 5)


@both
@pytest.mark.parametrize("dim", [3, "n"])
def test_overrides_that_conflict(ort, dim):
    with pytest.raises(errors_of(ort).InvalidArgument, match="override"):
        shapes(ort, denoted([dim], "ROW"), {"n": 3}, {"ROW": 2})


@pytest.mark.parametrize("ignore", [False, True])
def test_overrides_beside_pliants_options(ignore):
    model = graphs.unary("Neg", ["m", "n"])
    _, found = shapes(pliant, model, {"m": 2, "n": 3}, dims={"n": 4}, ignore_dim_names=ignore)
    assert found[0] == [2, 4]

    model = affine()
    model.graph.input.append(graphs.value("w", ["k"]))
    _, found = shapes(pliant, model, {"k": 2}, freeze_initializers=True, ignore_dim_names=ignore)
    assert found == [[2], [2]]


@both
def test_exceptions(ort, tmp_path):
    errors, contents = errors_of(ort), affine().SerializeToString()
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    for damaged in (b"junk", contents[: len(contents) // 2]):
        with pytest.raises(errors.InvalidProtobuf):
            ort.InferenceSession(damaged)
    model = affine()
    model.graph.node[0].input.append("x")
    with pytest.raises(errors.InvalidGraph):
        run(ort, model, None)

    session = ort.InferenceSession(contents)
    for names, feed in ((["z"], X), (None, X | {"z": TENS}), (None, {"x": np.int32([1, 2])})):
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feed)
    stopped = ort.RunOptions()
    stopped.terminate = True
    with pytest.raises(errors.Fail):
        session.run(None, X, stopped)


def test_every_exception_class_exists():
    for name, value in vars(errors_of(onnxruntime)).items():
        if isinstance(value, type) and issubclass(value, Exception):
            ours = getattr(errors_of(pliant), name)
            assert issubclass(ours, pliant.Error)
            assert ours is getattr(pliant.capi._pybind_state, name)
            assert type(pickle.loads(pickle.dumps(ours("message")))) is ours


def test_the_global_thread_pool(monkeypatch):
    monkeypatch.setattr(_session_options.process, "thread_pool", None)
    pliant.set_global_thread_pool_sizes(1, 1)
    contents = affine().SerializeToString()
    shared = pliant.SessionOptions(use_per_session_threads=False)
    assert pliant.InferenceSession(contents, shared).model.threads == 1
    assert pliant.InferenceSession(contents).model.threads == pliant.ThreadPool().size


def test_set_seed(monkeypatch):
    monkeypatch.setattr(_session_options.process, "seed", None)
    model = graphs.unary("RandomUniformLike", [2])
    draws = []
    for seed in (1, 2, 1):
        pliant.set_seed(seed)
        draws.append(run(pliant, model, None))
    assert draws[0] == draws[2] != draws[1]
