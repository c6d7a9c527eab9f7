"""Scaled dot-product attention, and the fused layers built on it."""
