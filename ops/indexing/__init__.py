"""Reads and writes at positions that tensors give."""
