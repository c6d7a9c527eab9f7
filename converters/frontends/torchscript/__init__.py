"""The front end for TorchScript: scripted and traced code, saved archives and IR text."""
