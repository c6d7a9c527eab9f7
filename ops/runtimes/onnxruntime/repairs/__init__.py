"""Ways round the kernels and fusions of ONNX Runtime that fail or give other values."""
