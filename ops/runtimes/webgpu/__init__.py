"""ONNX Runtime's WebGPU provider, which browsers run too."""
