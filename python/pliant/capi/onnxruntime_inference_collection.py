"""The classes that ONNX Runtime defines in a module of this name."""

from pliant._io_binding import IOBinding
from pliant._ort_value import OrtValue
from pliant._session import InferenceSession

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
