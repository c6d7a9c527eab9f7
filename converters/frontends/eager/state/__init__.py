"""Leaves a model as it was found, and refuses one whose next call would depend on this one."""
