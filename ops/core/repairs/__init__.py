"""Ways round kernels that ONNX Runtime lists, but that fail or lose exactness."""
