"""ONNX Runtime's Core ML provider, in the MLProgram format."""
