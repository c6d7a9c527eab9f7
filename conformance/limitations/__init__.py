"""Why samples fail on each runtime other than ONNX Runtime's CPU provider, as rules that each name a cause."""
