"""Sparse and jagged tensors, in time and memory that grow with the stored elements alone."""
