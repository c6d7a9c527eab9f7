"""Runs samples and judges them.

`driver` takes an op's samples (`selection`) and hands each to `judge`. That makes a model of it (`trials`, `dynamic`),
runs the model on the device (`device_process`), and holds the outcome against what the metadata expects.
"""
