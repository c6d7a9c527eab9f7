"""Fake quantization: float tensors rounded to the grid of an integer dtype, as quantization-aware training does."""
