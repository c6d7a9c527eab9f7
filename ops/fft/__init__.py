"""Fourier transforms, short-time ones and their windows."""
