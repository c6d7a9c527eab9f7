"""Pointwise arithmetic, logic and elementary functions, real and complex."""
