"""Tensors made from sizes and scalars."""
