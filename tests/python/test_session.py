"""pliant.InferenceSession, compared with ONNX Runtime's."""

import json
import pickle
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphs
import pliant

CPU = "CPUExecutionProvider"
MIXED = graphs.mixed().SerializeToString()
FEED = {"x": np.ones((3, 4, 2), np.float32), "number": np.array(5)}

both = pytest.mark.parametrize("ort", [onnxruntime, pliant], ids=lambda module: module.__name__)


def signature(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape) for arg in args] for args in lists]


@pytest.fixture(scope="module")
def sessions():
    return onnxruntime.InferenceSession(MIXED), pliant.InferenceSession(MIXED)


def test_the_same_program_runs_on_both():
    def program(ort):
        ort.set_default_logger_severity(3)
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
        assert CPU in ort.get_available_providers()
        assert ort.get_device() == "CPU"
        session = ort.InferenceSession(graphs.ENCODER, sess_options=options, providers=[CPU])
        assert session.get_session_options().intra_op_num_threads == 1
        assert session.get_provider_options() == {CPU: {}}
        feed = graphs.tokens(2, 9)
        return session, session.run(
            None, {arg.name: feed[arg.name] for arg in session.get_inputs()}
        )

    (theirs, expected), (ours, actual) = program(onnxruntime), program(pliant)
    assert signature(ours) == signature(theirs)
    assert_allclose(actual, expected, atol=1e-5)
    assert ours.model.threads == 1


def test_signature(sessions):
    assert signature(sessions[1]) == signature(sessions[0])


@pytest.mark.parametrize("dtype", ["float16", "float64", "bool", "uint8", "int32"])
def test_type_names(dtype):
    model = graphs.unary("Identity", dtype=dtype).SerializeToString()
    assert signature(pliant.InferenceSession(model)) == signature(
        onnxruntime.InferenceSession(model)
    )


@pytest.mark.parametrize("names", [None, [], ["negated"], ("negated", "sum", "negated")])
@pytest.mark.parametrize(
    "extra", [{}, {"bias": np.float32([-1, 7])}, {"bias": None}, {"x": [[[1, 2.5]]]}]
)
def test_run(sessions, names, extra):
    expected, actual = (session.run(names, FEED | extra) for session in sessions)
    assert type(actual) is list
    for ours, theirs in zip(actual, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["z"], FEED), "no output 'z'"),
        (("sum", FEED), "list of names"),
        ((None, {"x": FEED["x"]}), "'number'"),
        ((None, FEED | {"number": np.array(5, np.int32)}), "dtype int32"),
        ((None, FEED, onnxruntime.RunOptions()), "pliant.RunOptions"),
    ],
)
def test_bad_calls(sessions, arguments, message):
    with pytest.raises(ValueError, match=message):
        sessions[1].run(*arguments)


@both
def test_a_provider_that_cannot_be_used_warns_and_the_cpu_runs(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            MIXED, None, [("CUDAExecutionProvider", {"device_id": 999}), CPU]
        )
    assert session.get_providers() == [CPU]
    session.set_providers([CPU], [{}])
    assert session.run(["negated"], FEED) == [-5]


def test_metadata():
    model = graphs.unary("Neg")
    model.producer_name, model.domain, model.doc_string = "producer", "domain", "about ☃"
    model.model_version, model.graph.doc_string = -7, "about the graph"
    onnx.helper.set_model_props(model, {"labels": "a,b", "empty": ""})
    for contents in (MIXED, model.SerializeToString()):
        theirs = onnxruntime.InferenceSession(contents).get_modelmeta()
        ours = vars(pliant.InferenceSession(contents).get_modelmeta())
        assert ours == {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}


@both
def test_free_dimension_overrides(ort):
    model = graphs.unary("Neg", ["rows", None, "depth"])
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", 3)
    options.add_free_dimension_override_by_name("absent", 1)
    options.add_free_dimension_override_by_denotation("data_channel", 4)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 4, "depth"]
    assert session.run(None, {"x": FEED["x"]})[0].shape == (3, 4, 2)
    with pytest.raises(Exception, match="x"):
        session.run(None, {"x": FEED["x"][:2]})


def test_terminate():
    session = pliant.InferenceSession(graphs.counting_loop().SerializeToString())
    options = pliant.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for _ in range(2):
        with pytest.raises(pliant.CancelledError):
            session.run(None, graphs.FOREVER, options)
    options.terminate = False
    assert session.run(None, {"trips": 2, "x": [0]}, options) == [2]


@both
def test_profiling(ort, tmp_path):
    assert ort.InferenceSession(MIXED).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort.InferenceSession(MIXED, options)
    session.run(None, FEED)
    path = Path(session.end_profiling())
    assert list(tmp_path.glob("profile*.json")) == [path]
    assert any("dur" in event for event in json.loads(path.read_text()))

    path.unlink()
    session = ort.InferenceSession(MIXED, options)
    del session
    assert len(list(tmp_path.glob("profile*.json"))) == 1


def test_options_have_the_same_names_and_defaults():
    for name in ("SessionOptions", "RunOptions"):
        theirs, ours = getattr(onnxruntime, name)(), getattr(pliant, name)()
        for option in dir(theirs):
            default = getattr(theirs, option)
            if option[0] != "_" and not callable(default):
                assert getattr(ours, option) == getattr(default, "value", default)
        with pytest.raises(AttributeError):
            ours.intra_op_threads = 1
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        members = getattr(onnxruntime, name).__members__
        assert getattr(pliant, name).__members__ == {key: int(members[key]) for key in members}
    assert pickle.loads(pickle.dumps(pliant.SessionOptions(logid="a"))).logid == "a"


def test_pliants_own_options_and_files(tmp_path):
    session = pliant.InferenceSession(MIXED, threads=1, freeze_initializers=True)
    session.model.save(tmp_path / "mixed.pliant")
    session = pliant.InferenceSession(tmp_path / "mixed.pliant")
    assert signature(session)[0][0] == ("x", "tensor(float)", ["n", None, 2])
    assert session.get_overridable_initializers() == []
    with pytest.raises(pliant.UnimplementedError, match="metadata"):
        session.get_modelmeta()


def test_what_is_not_offered_says_so():
    for attempt in (
        pliant.SessionOptions().register_custom_ops_library,
        lambda: pliant.InferenceSession(MIXED, pliant.SessionOptions(optimized_model_filepath="a")),
    ):
        with pytest.raises(pliant.UnimplementedError, match="does not offer"):
            attempt()
    with pytest.raises(TypeError, match=r"pliant\.SessionOptions"):
        pliant.InferenceSession(MIXED, onnxruntime.SessionOptions())


def test_a_subclass_may_have_its_own_attribute_named_model():
    class Wrapper(pliant.InferenceSession):
        def __init__(self, path):
            self.model = "before"
            super().__init__(path, read_config_from_model=False)

    session = Wrapper(Path(__file__).parents[2] / "examples/tiny_encoder/model.onnx")
    assert session.model == "before"
    assert len(session.get_inputs()) == 3
