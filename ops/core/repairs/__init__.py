"""Ways round kernels that ONNX Runtime lists, but that fail, lose exactness or are slow."""
