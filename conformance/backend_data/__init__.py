"""The cases as ONNX backend test data, for runtimes that have no Python."""
