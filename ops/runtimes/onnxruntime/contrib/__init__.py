"""Passes that write ONNX Runtime's own fused ops, for `contrib_ops=True`."""
