"""What scripts that were written for `torch.onnx.export` need, kept apart from our own interface."""
