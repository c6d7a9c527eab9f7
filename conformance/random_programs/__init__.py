"""Seeded random programs of several ops, each exported once and compared with PyTorch at many sizes."""
