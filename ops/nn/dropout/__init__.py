"""Dropout of every kind."""
