"""Another name for onnxruntime_pybind11_state, as in ONNX Runtime."""

from pliant.capi.onnxruntime_pybind11_state import *  # noqa: F403
