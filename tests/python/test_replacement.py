"""pliant.replace_onnxruntime. It lasts for the process, so each test runs in one of its own."""

import importlib.metadata
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphs
import pliant

PRELUDE = """
import importlib.metadata, importlib.util, sys, warnings
import numpy as np
import pliant
X = {"x": np.ones((1, 8), np.float32)}
def real_is_loaded():
    return "onnxruntime_pybind11_state" in open("/proc/self/maps").read()
"""


@pytest.fixture
def python(tmp_path):
    """Runs code in a folder that has model.onnx. With installed=False it sees only NumPy."""
    nodes = [graphs.node("Neg", ["w"], ["folded"]), graphs.node("MatMul", ["x", "v"], ["t"])]
    nodes.append(graphs.node("Add", ["t", "folded"], ["y"]))
    ends = [graphs.value("x", ["n", 8])], [graphs.value("y", ["n", 8])]
    weights = {"v": np.eye(8, dtype=np.float32), "w": np.full(8, 3, np.float32)}
    onnx.save(graphs.model(nodes, *ends, **weights), tmp_path / "model.onnx")

    def run(code, installed=True):
        folders = [Path(pliant.__file__).parents[1]]
        if not installed:
            folders.append(tmp_path / "packages")
            folders[-1].mkdir()
            for part in Path(np.__file__).parents[1].glob("numpy*"):
                (folders[-1] / part.name).symlink_to(part)
        (tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, *([] if installed else ["-S"]), "program.py"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.mark.parametrize("installed", [True, False])
def test_imports_give_pliant(python, installed):
    code = f"""
        assert (importlib.util.find_spec("onnxruntime") is not None) == {installed}
        pliant.replace_onnxruntime()
        import onnxruntime
        import onnxruntime.capi.onnxruntime_pybind11_state as native
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession, IOBinding
        pliant.replace_onnxruntime()
        assert sys.modules["onnxruntime"] is onnxruntime
        assert onnxruntime.InferenceSession is InferenceSession is pliant.InferenceSession
        assert onnxruntime.IOBinding is IOBinding is pliant.IOBinding
        assert native.InvalidArgument is _pybind_state.InvalidArgument
        assert onnxruntime.capi._pybind_state.InvalidArgument is pliant.InvalidArgumentError
        assert InferenceSession("model.onnx").run(None, X)[0].tolist() == [[-2] * 8]

        assert importlib.util.find_spec("onnxruntime") is not None
        assert importlib.util.find_spec("onnxruntime.training") is None
        assert (importlib.util.find_spec("onnxruntime.quantization") is not None) == {installed}
        assert importlib.metadata.packages_distributions()["onnxruntime"] == ["onnxruntime"]
        assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
        assert not hasattr(onnxruntime, "SparseTensor") and not hasattr(native, "SparseTensor")
        assert not real_is_loaded()
        print(onnxruntime.get_version_string())
    """
    assert python(code, installed) == importlib.metadata.version("onnxruntime")


def test_what_optimum_needs_without_onnxruntime(python):
    code = """
        pliant.replace_onnxruntime()
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert TypeHelper.ort_type_to_numpy_type("tensor(double)") is np.float64
        assert TypeHelper.ort_type_to_onnx_type("tensor(int64)") == 7
        options = pliant.SessionOptions(optimized_model_filepath="optimized.onnx")
        try:
            pliant.InferenceSession("model.onnx", options)
        except pliant.UnimplementedError as error:
            print(error)
        import onnxruntime
        assert onnxruntime.InferenceSession is pliant.InferenceSession
    """
    assert "install onnxruntime" in python(code, installed=False)


def test_a_late_call_moves_what_was_imported(python, tmp_path):
    (tmp_path / "library.py").write_text(
        "import onnxruntime as ort\n"
        "from onnxruntime import InferenceSession, SessionOptions\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile\n"
        "class Derived(InferenceSession): pass\n"
    )
    code = """
        import library, onnxruntime.datasets
        earlier = library.InferenceSession("model.onnx")
        with warnings.catch_warnings(record=True) as caught:
            pliant.replace_onnxruntime()
        assert library.ort.InferenceSession is library.InferenceSession is pliant.InferenceSession
        assert library.SessionOptions is pliant.SessionOptions
        assert library.NoSuchFile is pliant.NotFoundError
        assert onnxruntime is sys.modules["onnxruntime"] and onnxruntime.datasets.get_example
        assert not isinstance(earlier, pliant.InferenceSession)
        assert earlier.run(None, X)[0].tolist() == [[-2] * 8]
        print(*(warning.message for warning in caught))
    """
    assert python(code).startswith("library.Derived derives from ONNX Runtime's session")


def test_onnx_runtimes_tools_still_work(python, tmp_path):
    code = """
        pliant.replace_onnxruntime()
        from onnxruntime.quantization import quant_pre_process, quantize_dynamic
        quantize_dynamic("model.onnx", "quantized.onnx")
        assert not real_is_loaded()
        quant_pre_process("model.onnx", "optimized.onnx", skip_symbolic_shape=True)
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        import onnxruntime
        for name in ("quantized.onnx", "optimized.onnx"):
            session = onnxruntime.InferenceSession(name)
            assert isinstance(session, pliant.InferenceSession)
            np.testing.assert_allclose(session.run(None, X)[0], -2, atol=0.02)
    """
    python(code)
    for name, op, present in (("quantized", "MatMulInteger", True), ("optimized", "Neg", False)):
        ops = {node.op_type for node in onnx.load(tmp_path / f"{name}.onnx").graph.node}
        assert (op in ops) == present


def test_options_apply_to_every_session(python, tmp_path):
    code = """
        pliant.replace_onnxruntime(memory_limit="1M", cache_dir="kept", threads=1)
        import onnxruntime
        options = onnxruntime.SessionOptions(intra_op_num_threads=2)
        with warnings.catch_warnings(record=True) as caught:
            model = onnxruntime.InferenceSession("model.onnx", options, provider="CPU").model
        assert (model.memory_limit, model.threads) == (2**20, 1)
        model.save("model.pliant")
        assert onnxruntime.InferenceSession("model.pliant", memory_limit=7).model.memory_limit == 7
        print(*(warning.message for warning in caught))
    """
    assert python(code) == "the unknown keyword 'provider' has no effect"
    assert list((tmp_path / "kept").rglob("*.pliant"))


def test_a_bad_option_replaces_nothing():
    with pytest.raises(pliant.InvalidTypeError, match="unknown option"):
        pliant.replace_onnxruntime(thread=1)
    assert importlib.import_module("onnxruntime").InferenceSession is not pliant.InferenceSession
