"""Whole models with quantized, sparse and jagged tensors, as their own tools make them."""
