"""Pooling: over fixed, adaptive and fractional windows."""
