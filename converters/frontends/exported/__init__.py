"""The front end for torch.export's programs, and our lowerings as a table for `torch.onnx.export`."""
