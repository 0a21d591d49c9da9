"""Pliant for PyTorch, by way of ONNX. docs/reference/pytorch.md is the manual."""

from pliant._torch.dynamo import backend
from pliant._torch.exported import compile_exported

__all__ = ["backend", "compile_exported"]
