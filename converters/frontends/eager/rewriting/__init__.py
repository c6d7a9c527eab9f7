"""Turns the branches and loops of a Python function into calls of the `runtime` package."""
