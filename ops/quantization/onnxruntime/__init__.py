"""The forms in which ONNX Runtime's CPU provider runs quantized layers fast, and still right."""
