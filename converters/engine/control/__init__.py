"""ONNX's If and Loop over mutable variables, for any front end that has branches and loops."""
