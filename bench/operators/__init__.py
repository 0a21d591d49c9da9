"""Times each operator alone, beside ONNX Runtime."""
