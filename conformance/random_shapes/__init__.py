"""Layers at random, realistic sizes: a device against PyTorch on the CPU."""
