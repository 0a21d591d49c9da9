"""How a session's providers choose between CUDA and the CPU."""

import gc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant
import standin
from graphs import node, value
from pliant import InferenceSession

pytestmark = [
    pytest.mark.usefixtures("leaves_the_device_clean"),
    pytest.mark.filterwarnings("error"),
]

X = np.arange(6, dtype=np.float32).reshape(2, 3)
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
NEGATION = graphs.unary("Neg").SerializeToString()


def runs_on(session, x=X):
    """The provider that a call really uses, which must be the one that the session names."""
    with standin.counting("launches") as call:
        assert_array_equal(session.run(None, {"x": x})[0], -X)
    assert session.get_providers() == ([CUDA, CPU] if call["launches"] else [CPU])
    assert session.model.code_level.startswith("sm_") == bool(call["launches"])
    return session.get_providers()[0]


@pytest.mark.parametrize(
    ("providers", "keywords", "used"),
    [
        ([CUDA, CPU], {}, CUDA),
        ([CUDA], {}, CUDA),
        ([(CUDA, {}), CPU], {}, CUDA),
        ([CPU, CUDA], {}, CPU),
        (None, {}, CPU),
        (None, {"target": "cuda"}, CUDA),
        ([CPU], {"target": "cuda"}, CUDA),
    ],
)
def test_the_first_provider_runs_the_model_unless_there_is_a_target(providers, keywords, used):
    assert runs_on(InferenceSession(NEGATION, providers=providers, **keywords)) == used


def test_a_provider_that_is_not_used_warns(tmp_path):
    with pytest.warns(UserWarning, match=f"'TensorrtExecutionProvider' .* uses '{CUDA}'"):
        session = InferenceSession(NEGATION, providers=["TensorrtExecutionProvider", CUDA, CPU])
    assert runs_on(session, standin.Tensor(X)) == CUDA
    with pytest.warns(UserWarning, match="`target` is given"):
        session = InferenceSession(NEGATION, providers=[CUDA], target="cpu")
    session.model.save(tmp_path / "cpu.pliant")
    with pytest.warns(UserWarning, match="compiled already"):
        assert runs_on(InferenceSession(tmp_path / "cpu.pliant", providers=[CUDA])) == CPU
    for device in [1, -1, None]:
        providers = [(CUDA, {"device_id": device})]
        with pytest.warns(UserWarning, match="compiled already"):
            assert runs_on(InferenceSession(tmp_path / "cpu.pliant", providers=providers)) == CPU


def test_device_id_chooses_the_device(tmp_path):
    pliant.compile(NEGATION, target="cuda").save(tmp_path / "cuda.pliant")
    with standin.setting("devices", 2):
        for source, number in [(NEGATION, 1), (NEGATION, "1"), (tmp_path / "cuda.pliant", 1)]:
            session = InferenceSession(source, None, [CUDA], [{"device_id": number}])
            assert runs_on(session, standin.Tensor(X, device=1)) == CUDA
            assert session.get_provider_options() == {CUDA: {"device_id": "1"}, CPU: {}}
        del session
        gc.collect()


@pytest.mark.parametrize(("options", "compute_type"), [({}, 68), ({"use_tf32": "1"}, 77)])
def test_use_tf32_allows_it(options, compute_type):
    """The types are CUBLAS_COMPUTE_32F and CUBLAS_COMPUTE_32F_FAST_TF32."""
    w = np.tri(256, dtype=np.float32)
    inputs, outputs = [value("x", ["n", 256])], [value("y", ["n", 256])]
    source = graphs.model([node("MatMul", ["x", "w"], ["y"])], inputs, outputs, w=w)
    InferenceSession(source.SerializeToString(), None, [(CUDA, options)]).run(None, {"x": w})
    assert standin.get("compute_type") == compute_type


def test_other_options_warn_and_bad_ones_rule_out_the_gpu():
    with pytest.warns(UserWarning, match="no effect: .'gpu_mem_limit'.$"):
        InferenceSession(NEGATION, providers=[(CUDA, {"device_id": 0, "gpu_mem_limit": 9})])
    for name in ["device_id", "use_tf32"]:
        with pytest.raises(pliant.InvalidArgumentError, match=f"{name} must be"):
            InferenceSession(NEGATION, providers=[(CUDA, {name: -1})], target="cuda")
        with pytest.warns(UserWarning, match=f"{name} must be"):
            assert runs_on(InferenceSession(NEGATION, providers=[(CUDA, {name: -1})])) == CPU


@pytest.mark.parametrize(
    ("setting", "number", "device", "reason"),
    [
        ("devices", 0, 0, "no CUDA device"),
        ("devices", 1, 3, "no CUDA device 3"),
        ("capability", 75, 0, "lacks: sm_80"),
    ],
)
def test_the_cpu_takes_over_unless_that_is_forbidden(setting, number, device, reason):
    cuda = (CUDA, {"device_id": device})
    strict = pliant.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with standin.setting(setting, number):
        for providers in ([cuda, CPU], [cuda]):
            with pytest.warns(UserWarning, match=f"so Pliant uses '{CPU}': .*{reason}"):
                assert runs_on(InferenceSession(NEGATION, providers=providers)) == CPU
        for keywords in ({"sess_options": strict}, {"enable_fallback": 0}, {"target": "cuda"}):
            with pytest.raises(pliant.Error, match=reason):
                InferenceSession(NEGATION, providers=[cuda], **keywords)


def test_a_bad_model_is_not_blamed_on_the_gpu():
    with pytest.raises(pliant.capi.onnxruntime_pybind11_state.InvalidProtobuf):
        InferenceSession(NEGATION[:-9], providers=[CUDA, CPU])


def test_set_providers_moves_the_model(tmp_path):
    onnx.save(graphs.unary("Neg"), tmp_path / "model.onnx")
    for source, first in [(tmp_path / "model.onnx", CPU), (NEGATION, CUDA)]:
        session = InferenceSession(source, providers=[first])
        for provider in [CUDA, CPU, CUDA]:
            session.set_providers([provider])
            assert runs_on(session) == provider
    session.disable_fallback()
    with pytest.raises(pliant.Error, match="no CUDA device 3"):
        session.set_providers([CUDA], [{"device_id": 3}])
    assert runs_on(session) == CUDA
    session = InferenceSession(NEGATION)
    with pytest.warns(UserWarning, match="does not keep the model's bytes"):
        session.set_providers([CUDA])
    assert runs_on(session) == CPU
