"""ONNX ops in terms of commoner ones, for any device that lacks them."""
