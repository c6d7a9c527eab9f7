"""Front ends, the interpreter that they all feed, and the writing of ONNX files."""
