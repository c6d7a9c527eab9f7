"""TensorRT, through its own ONNX parser or ONNX Runtime's provider."""
